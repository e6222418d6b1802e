#include "worker_group.hpp"

#include "pod.hpp"
#include "resources.hpp"

namespace clusterhost::k8s {
namespace {

using namespace sdk;

/// The most pods that Kubernetes supports. An absent maxReplicas is 2^31 - 1, which sums badly.
constexpr int most_replicas = 150'000;
constexpr int unnumbered = -1;
constexpr const char* replica_label = "ray.io/worker-group-replica-name";

int number(const Json& value, int otherwise) {
  return static_cast<int>(
      std::clamp<double>(quantity(value).value_or(otherwise), 0, most_replicas));
}

std::string label(const Json& pod, const char* name) {
  return text_of(pod, "metadata", "labels", name);
}

const Json& named_for_deletion(const Json& group) {
  return field(group, "scaleStrategy", "workersToDelete");
}

ManagedNodeType with_machine(ManagedNodeType type, const Json& group) {
  MachineType machine = group_machine(group);
  type.resources = std::move(machine.resources);
  type.first_host_resources = std::move(machine.first_host_resources);
  type.labels = std::move(machine.labels);
  type.first_host_labels = std::move(machine.first_host_labels);
  return type;
}

ManagedNodeType type_of(const Json& group) {
  const bool suspended = field(group, "suspend") == true;
  const int most = suspended ? 0 : number(field(group, "maxReplicas"), most_replicas);
  return with_machine({.name = text_of(group, "groupName"),
                       .min_workers = std::min(number(field(group, "minReplicas"), 0), most),
                       .max_workers = most,
                       .group_size = std::max(number(field(group, "numOfHosts"), 1), 1)},
                      group);
}

/// Whether the operator will delete and replace the pod unasked.
bool has_ended(const Json& pod, State state) {
  const std::string phase = text_of(pod, "status", "phase");
  return state == State::failed && phase != "Pending" &&
         (phase != "Running" || text_of(pod, "spec", "restartPolicy") == "Never");
}

ManagedNode node_of(const Json& pod, const Json& cluster) {
  const bool head = label(pod, "ray.io/node-type") == "head";
  const std::string type = head ? head_group : label(pod, "ray.io/group");
  const Json& group = head ? field(cluster, "spec", "headGroupSpec")
                           : item_with(groups_of(cluster), "groupName", type);
  Node read = read_pod(pod, {.variable = "RAY_NODE_TYPE_NAME",
                             .name = text_of(main_container(field(group, "template")), "name")});
  read.details["has_ended"] = has_ended(pod, read.state);
  ManagedNode node{.id = std::move(read.id),
                   .type = type,
                   .head = head,
                   .state = read.state,
                   .reason = std::move(read.reason),
                   .internal_ip = std::move(read.internal_ip),
                   .details = std::move(read.details)};
  // The operator's readiness probe asks Ray itself.
  const Json& ready = item_with(field(pod, "status", "conditions"), "type", "Ready");
  node.ready = text_of(ready, "status") == "True";
  if (node.state == State::running && !node.ready) node.reason = explain(ready);
  if (number(field(group, "numOfHosts"), 1) > 1) {
    node.replica = label(pod, replica_label);
    if (node.replica.empty()) node.replica = label(pod, "replicaIndex");  // By GKE's TPU webhook.
    const std::string index = label(pod, "ray.io/replica-host-index");
    node.host_index = index.empty() ? unnumbered : number(index, 0);
  }
  return node;
}

/// The pods that the operator has been told to delete. One host of a replica takes the others
/// along.
std::set<NodeId> doomed_pods(const Json& cluster, const std::vector<Json>& pods) {
  std::set<NodeId> doomed;
  for (const Json& group : groups_of(cluster)) {
    for (const Json& name : named_for_deletion(group)) doomed.insert(name.get<NodeId>());
  }
  std::set<std::string> replicas;
  for (const Json& pod : pods) {
    if (doomed.contains(name_of(pod))) replicas.insert(label(pod, replica_label));
  }
  replicas.erase("");
  for (const Json& pod : pods) {
    if (replicas.contains(label(pod, replica_label))) doomed.insert(name_of(pod));
  }
  return doomed;
}

/// Older operators keep replicas x numOfHosts pods that they do not tell apart. Those are taken
/// numOfHosts at a time, oldest first, and hosts without an index are numbered in that order.
void complete_replicas(std::vector<ManagedNode>& nodes, const ManagedNodeType& type) {
  std::map<std::string, int> hosts;
  std::string filling;
  for (ManagedNode& node : nodes) {
    if (node.head || node.type != type.name) continue;
    if (node.replica.empty() && node.state == State::terminating) {
      node.replica = node.id;
    } else if (node.replica.empty()) {
      if (filling.empty() || hosts[filling] == type.group_size) filling = node.id;
      node.replica = filling;
    }
    const int position = hosts[node.replica]++;
    if (node.host_index == unnumbered) node.host_index = position;
  }
}

bool is_live(const ManagedNode* pod) { return pod->state != State::terminating; }

}  // namespace

Snapshot snapshot_of(Json cluster, std::vector<Json> pods) {
  std::ranges::stable_sort(
      pods, {}, [](const Json& pod) { return text_of(pod, "metadata", "creationTimestamp"); });
  const std::set<NodeId> doomed = doomed_pods(cluster, pods);
  Snapshot snapshot;
  for (const Json& pod : pods) {
    ManagedNode& node = snapshot.nodes.emplace_back(node_of(pod, cluster));
    if (is_live(&node) && doomed.contains(node.id)) {
      node.state = State::terminating;
      node.reason = "the operator has yet to delete it";
    }
  }
  snapshot.types.push_back(
      with_machine({.name = head_group, .head = true}, field(cluster, "spec", "headGroupSpec")));
  for (const Json& group : groups_of(cluster)) {
    const ManagedNodeType& type = snapshot.types.emplace_back(type_of(group));
    if (type.group_size > 1) complete_replicas(snapshot.nodes, type);
  }
  snapshot.details = std::move(cluster);
  return snapshot;
}

WorkerGroup::WorkerGroup(const Json& spec, const Snapshot& snapshot)
    : spec_(spec), type_(type_of(spec)) {
  for (const ManagedNode& node : snapshot.nodes) {
    if (!node.head && node.type == type_.name) pods_.push_back(&node);
  }
}

int WorkerGroup::desired() const {
  return std::clamp(number(field(spec_, "replicas"), 0), type_.min_workers, type_.max_workers);
}

int WorkerGroup::live_replicas() const {
  return (static_cast<int>(std::ranges::count_if(pods_, is_live)) + type_.group_size - 1) /
         type_.group_size;
}

std::string WorkerGroup::membership() const {
  std::string membership = std::to_string(desired());
  for (const ManagedNode* pod : pods_) {
    membership += (is_live(pod) && pod->details.at("has_ended") == false ? " +" : " -") + pod->id;
  }
  return membership;
}

int WorkerGroup::sound_replicas_among(const std::set<NodeId>& ids) const {
  std::map<std::string, int> hosts;
  int whole = 0;
  for (const ManagedNode* pod : pods_) {
    if (!ids.contains(pod->id) || !is_live(pod) || pod->details.at("has_ended") == true) continue;
    whole += ++hosts[pod->replica.empty() ? pod->id : pod->replica] == type_.group_size;
  }
  return whole;
}

WorkerGroup::Change WorkerGroup::change(const ScaleRequest& request, bool is_at_rest) const {
  Change change;
  bool withdraws_vacancies = false;
  if (request.changed.contains(type_.name) && type_.max_workers > 0) {
    const int wanted =
        std::clamp(request.workers.at(type_.name), type_.min_workers, type_.max_workers);
    const int safe = desired() - sound_replicas_among(request.to_delete);
    const bool keeps_pods = std::ranges::any_of(pods_, [&](const ManagedNode* pod) {
      return is_live(pod) && !request.to_delete.contains(pod->id);
    });
    const int replicas = keeps_pods && !is_at_rest ? std::max(wanted, safe) : wanted;
    if (replicas != number(field(spec_, "replicas"), 0)) change.fields["replicas"] = replicas;
    change.falls_short = replicas > wanted;
    change.risks_surplus = keeps_pods && replicas < desired();
    withdraws_vacancies = replicas < safe;
  }

  // The operator counts a pod until it is quite gone, unless it is named. It never clears a name.
  const Json& earlier = named_for_deletion(spec_);
  const std::set<NodeId> before(earlier.begin(), earlier.end());
  std::set<NodeId> names;
  for (const ManagedNode* pod : pods_) {
    if (before.contains(pod->id) || request.to_delete.contains(pod->id) ||
        (withdraws_vacancies && !is_live(pod))) {
      names.insert(pod->id);
    }
  }
  if (names != before) change.fields["scaleStrategy"]["workersToDelete"] = names;
  return change;
}

}  // namespace clusterhost::k8s
