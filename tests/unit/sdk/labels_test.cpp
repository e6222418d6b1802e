// How tags are stored where they must be encoded. Another result would lose users' machines.
#include <catch2/catch.hpp>

#include "gcp/labels.hpp"
#include "k8s/labels.hpp"

using namespace clusterhost;
using sdk::Json;

namespace {

const sdk::Tags tags{{"ray-cluster-name", "Team A/ß"}, {"ray-node-type", "head"}};

}  // namespace

TEST_CASE("Kubernetes labels and annotations, format 1") {
  Json pod;
  k8s::write_tags(pod, tags);
  CHECK(pod.dump() == R"(K8S)");
  CHECK(k8s::read_tags(pod) == tags);
}

TEST_CASE("GCP labels, format 1") {
  Json labels = Json::object();
  GCPWRITE
  CHECK(labels.dump() == R"(GCP)");
  CHECK(gcp::read_tags(labels) == tags);
}
