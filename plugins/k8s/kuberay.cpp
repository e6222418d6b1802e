// `type: kuberay`: the operator makes and deletes the pods, and we tell it how many and which.
#include <chrono>

#include "doctor.hpp"
#include "labels.hpp"
#include "pod.hpp"
#include "providers.hpp"
#include "worker_group.hpp"

namespace clusterhost::k8s {
namespace {

using namespace sdk;
using Clock = std::chrono::steady_clock;

constexpr const char* pod_kinds = "ray.io/node-type in (head,worker)";
/// An operator that has not changed a group's pods for this long is not in the middle of doing so.
constexpr std::chrono::seconds quiet_time(10);
/// How long after its grace period a pod counts as stuck.
constexpr std::time_t overdue_s = 60;

const Json& replica_failure(const Json& cluster) {
  static const Json null;
  const Json& found = item_with(field(cluster, "status", "conditions"), "type", "ReplicaFailure");
  return text_of(found, "status") == "True" ? found : null;
}

class KubeRay final : public BatchingProvider {
 public:
  explicit KubeRay(const Context& context)
      : BatchingProvider(context),
        context_(context),
        name_(context.cluster().name),
        api_(context) {}

  Description describe() override {
    Description description = BatchingProvider::describe();
    description.capabilities.validate = true;
    description.capabilities.prepare = true;
    description.capabilities.cleanup = true;
    description.capabilities.connect = true;
    description.capabilities.doctor = true;
    description.capabilities.locate = true;
    description.capabilities.discover = true;
    description.config_keys = connection_keys();
    return description;
  }

  std::string locate() override { return api_.place(); }

  std::vector<Problem> validate(const Json& file) override {
    std::vector<Problem> problems = check_connection_keys(field(file, "provider"));
    if (label_safe(name_) != name_) {
      problems.push_back({{"cluster_name"},
                          "\"" + name_ + "\" cannot be a RayCluster's name",
                          "`kubectl get rayclusters` lists them"});
    }
    return problems;
  }

  /// The autoscaler asks first, and would otherwise drain workers that it then cannot remove.
  NodeConfigs prepare(const PrepareRequest& request) override {
    if (request.read_only) require_sole_scaler(read_cluster());
    return request.node_configs;
  }

  std::map<NodeId, Access> connect(std::span<const Node> nodes) override {
    return api_.connect(nodes);
  }

  Discovered discover() override {
    const auto clusters = api_.list(api_.path("ray.io/v1", "rayclusters"), "RayCluster");
    std::map<std::string, std::vector<Json>> pods;
    for (Json& pod : api_.pods(pod_kinds)) {
      const std::string name = text_of(pod, "metadata", "labels", "ray.io/cluster");
      pods[name].push_back(std::move(pod));
    }
    Discovered found;
    for (const Json& cluster : clusters) {
      const std::string name = name_of(cluster);
      found.clusters.push_back({name, nodes_of(name, snapshot_of(cluster, pods[name]))});
    }
    return found;
  }

  std::vector<DoctorCheck> doctor(const DoctorRequest& request) override {
    Checks checks;
    if (!check_login(api_, checks)) return checks.take();
    check_own_permissions(api_,
                          {{"get", "rayclusters", "ray.io", name_},
                           {"patch", "rayclusters", "ray.io", name_},
                           {"get", "pods"},
                           {"list", "pods"},
                           {"create", "pods/exec"}},
                          checks);
    Snapshot observed;
    if (!checks.require("RayCluster", [&] { observed = observe(); })) return checks.take();
    check_operator(observed, checks);
    checks.attempt("scaling", [&] { check_scaling(observed.details, checks); });

    std::vector<PodType> types = pod_types(observed);
    std::vector<DryRun> runs;
    for (const PodType& type : types) {
      Json pod = type.pod;
      pod["kind"] = "Pod";
      pod["apiVersion"] = "v1";
      pod["metadata"]["name"] = "clusterhost-dry-run";
      pod["metadata"]["namespace"] = api_.name_space();
      runs.push_back({type.name, {"POST", api_.path("v1", "pods"), std::move(pod)}});
    }
    send_dry_runs(api_, runs);
    check_pod_types(api_, types, runs, checks);
    check_machines(api_, types, request, checks);
    return checks.take();
  }

  /// Withdraws replicas whose pods were never made, as under a quota, lest they come afterwards.
  void cleanup(const CleanupRequest& wanted) override {
    const Snapshot observed = observe();
    ScaleRequest request;
    for (const Json& spec : groups_of(observed.details)) {
      const WorkerGroup group(spec, observed);
      const std::string& name = group.type().name;
      if (!wanted.node_types.empty() && !has(wanted.node_types, name)) continue;
      if (group.desired() > std::max(group.live_replicas(), group.type().min_workers)) {
        request.workers[name] = group.live_replicas();
        request.changed.insert(name);
      }
    }
    if (request.changed.empty()) return;
    if (const Strings unsettled = scale(request, observed); !unsettled.empty()) {
      throw Error({.code = Code::unavailable,
                   .message = "waiting for the operator to finish with " + listed(unsettled),
                   .retry_after_ms = 1000,
                   .max_tries = 30,
                   .waiting = true});
    }
  }

 protected:
  Snapshot observe() override {
    // In this order, a pod that the RayCluster names and the listing lacks is really gone.
    Json cluster = read_cluster();
    std::vector<Json> pods = api_.pods("ray.io/cluster=" + name_ + "," + pod_kinds);
    warn_of_trouble(cluster, pods);
    Snapshot snapshot = snapshot_of(std::move(cluster), std::move(pods));
    for (const Json& spec : groups_of(snapshot.details)) {
      const WorkerGroup group(spec, snapshot);
      LastChange& last = last_changes_[group.type().name];
      if (last.membership != group.membership()) last = {group.membership(), Clock::now()};
    }
    return snapshot;
  }

  void submit(const ScaleRequest& request, const Snapshot& observed) override {
    scale(request, observed);
  }

 private:
  struct LastChange {
    std::string membership;
    Clock::time_point seen;
  };

  /// Returns the groups whose count could not yet be lowered as far as asked.
  Strings scale(const ScaleRequest& request, const Snapshot& observed) {
    require_scalable(observed.details);
    // The round may have waited for Ray or for the user, and the pods need not have.
    const Snapshot now = observe();
    const Json& cluster = now.details;
    // The generation follows the spec alone, so the operator's status updates cause no conflict.
    Strings guards{"uid", "generation"};
    require_unchanged(observed.details, cluster, guards);

    Json edits = Json::array();
    Strings unsettled;
    bool risks_surplus = false;
    for (std::size_t i = 0; i < groups_of(cluster).size(); ++i) {
      const WorkerGroup group(groups_of(cluster)[i], now);
      const WorkerGroup before(groups_of(observed.details)[i], observed);
      const WorkerGroup::Change change = group.change(
          request, group.membership() == before.membership() && is_at_rest(group, cluster));
      if (change.falls_short) unsettled.push_back(group.type().name);
      risks_surplus = risks_surplus || change.risks_surplus;
      for (const auto& [key, value] : change.fields.items()) {
        edits.push_back({{"op", "add"},  // Unlike "replace", it does not need the field to exist.
                         {"path", "/spec/workerGroupSpecs/" + std::to_string(i) + "/" + key},
                         {"value", value}});
      }
    }
    if (edits.empty()) return unsettled;

    // No patch can depend on pods, but the operator writes the status when they change.
    if (risks_surplus) guards.emplace_back("resourceVersion");
    Json patch = tests_of(cluster, guards);
    patch.insert(patch.end(), edits.begin(), edits.end());
    const Reply reply = api_.send({"PATCH", path(), patch});
    // A failed test and a refused value look alike.
    if (reply.status == 422) require_unchanged(cluster, read_cluster(), guards);
    reply.value();
    return unsettled;
  }

  /// Whether the operator has done all that it can for the group.
  bool is_at_rest(const WorkerGroup& group, const Json& cluster) const {
    const bool has_failed =
        text_of(replica_failure(cluster), "reason") == "FailedCreateWorkerPod" &&
        field(cluster, "status", "observedGeneration") == field(cluster, "metadata", "generation");
    return has_failed || Clock::now() - last_changes_.at(group.type().name).seen >= quiet_time;
  }

  static Json tests_of(const Json& cluster, const Strings& keys) {
    Json tests = Json::array();
    for (const std::string& key : keys) {
      tests.push_back({{"op", "test"},
                       {"path", "/metadata/" + key},
                       {"value", field(cluster, "metadata", key)}});
    }
    return tests;
  }

  void require_unchanged(const Json& before, const Json& now, const Strings& keys) {
    if (tests_of(before, keys) == tests_of(now, keys)) return;
    throw Error(Code::unavailable, title() + " has changed since it was read");
  }

  static void check_operator(const Snapshot& observed, Checks& checks) {
    const std::string name = "operator";
    const auto head = std::ranges::find(observed.nodes, true, &ManagedNode::head);
    if (const Json& failure = replica_failure(observed.details); !failure.is_null()) {
      checks.fail(name, explain(failure),
                  "fix what this names; the operator tries again by itself");
    } else if (head == observed.nodes.end()) {
      checks.fail(name, "the RayCluster has no head pod",
                  "see that KubeRay runs and watches this namespace, and read `kubectl describe "
                  "raycluster`");
    } else if (head->state == State::failed) {
      checks.fail(name, "the head " + head->id + " has failed: " + head->reason,
                  "correct headGroupSpec");
    } else {
      checks.pass(name, "it has made the head " + head->id);
    }
  }

  void check_scaling(const Json& cluster, Checks& checks) {
    if (scales_itself(cluster)) {
      return checks.unknown(
          "scaling", "Ray's autoscaler has the RayCluster, so `scale` and `down` are refused",
          "to use them, set its enableInTreeAutoscaling to false");
    }
    require_scalable(cluster);
    api_.send({"PATCH", path() + "?dryRun=All", tests_of(cluster, {"uid"})}).value();
    checks.pass("scaling", "a dry run of a patch is accepted");
  }

  static std::vector<PodType> pod_types(const Snapshot& observed) {
    const auto existing = [&](const std::string& type) {
      return std::ranges::count(observed.nodes, type, &ManagedNode::type);
    };
    std::vector<PodType> types{{.name = head_group,
                                .pod = field(observed.details, "spec", "headGroupSpec", "template"),
                                .existing = existing(head_group),
                                .wanted = 1,
                                .most = 1}};
    for (const Json& spec : groups_of(observed.details)) {
      const WorkerGroup group(spec, observed);
      const ManagedNodeType& type = group.type();
      types.push_back({.name = type.name,
                       .pod = field(spec, "template"),
                       .existing = existing(type.name),
                       .wanted = long{group.desired()} * type.group_size,
                       .most = long{type.max_workers} * type.group_size});
    }
    return types;
  }

  void require_scalable(const Json& cluster) {
    require_sole_scaler(cluster);
    if (field(cluster, "spec", "suspend") != true) return;
    throw Error(Code::invalid, title() + " is suspended, so it would get no pods",
                "set its spec.suspend to false");
  }

  static bool scales_itself(const Json& cluster) {
    return field(cluster, "spec", "enableInTreeAutoscaling") == true;
  }

  void require_sole_scaler(const Json& cluster) {
    if (!scales_itself(cluster)) return;
    throw Error(Code::invalid,
                title() + " has its own autoscaler, which would undo any scaling from here",
                "set its enableInTreeAutoscaling to false, or change its minReplicas instead");
  }

  std::string title() { return "the RayCluster " + api_.name_space() + "/" + name_; }
  std::string path() { return api_.path("ray.io/v1", "rayclusters", name_); }

  Json read_cluster() {
    const Reply reply = api_.send({.path = path()});
    if (reply.status == 404) {
      throw Error(Code::invalid, title() + " does not exist",
                  "cluster_name must name a RayCluster: `kubectl get rayclusters -A` lists them");
    }
    if (text_of(reply.value(), "kind") != "RayCluster") {
      throw Error(Code::unavailable, "the API server's answer is not a RayCluster");
    }
    return reply.body;
  }

  void warn_of_trouble(const Json& cluster, const std::vector<Json>& pods) {
    const auto warn = [&](const std::string& subject, const std::string& message) {
      if (warned_.insert(subject).second) context_.log(Level::warning, title() + ": " + message);
    };
    // A pod that the operator cannot create is in no listing, so it has no `reason` to show.
    if (const Json& failure = replica_failure(cluster); !failure.is_null()) {
      warn(text_of(failure, "reason"), explain(failure));
    }
    for (const Json& pod : pods) {
      const auto due = parse_time(text_of(pod, "metadata", "deletionTimestamp"));
      if (!due || std::time(nullptr) < *due + overdue_s) continue;
      warn(name_of(pod), "pod " + name_of(pod) +
                             " is stuck terminating, which holds up its group; look at its "
                             "finalizers and at its Kubernetes node");
    }
  }

  const Context& context_;
  std::string name_;
  Api api_;
  std::set<std::string> warned_;
  std::map<std::string, LastChange> last_changes_;  ///< By group. Losing it only prolongs a wait.
};

}  // namespace

std::unique_ptr<Provider> make_kuberay(const Context& context) {
  return std::make_unique<KubeRay>(context);
}

}  // namespace clusterhost::k8s
