#include "providers.hpp"

namespace {

std::unique_ptr<clusterhost::sdk::Provider> make(const clusterhost::sdk::Context& context) {
  return context.cluster().type == "kuberay" ? clusterhost::k8s::make_kuberay(context)
                                             : clusterhost::k8s::make_pods(context);
}

}  // namespace

CLUSTERHOST_PLUGIN(make, "k8s", CLUSTERHOST_VERSION, "kubernetes", "kuberay");
