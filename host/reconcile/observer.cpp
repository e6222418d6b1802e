#include "reconcile/observer.hpp"

#include "support/log.hpp"

namespace clusterhost {

Plan Observer::plan() {
  list();
  if (cluster_.can().find) await_whole_groups();
  probe();
  Plan plan = make_plan(goal_, observed());
  if (!plan.chose_surplus || idle_ || !idle_seconds) return plan;
  idle_ = idle_seconds();
  return make_plan(goal_, observed());
}

void Observer::list() {
  std::set<std::string> expected;  // A node launched during the listing need not be in it.
  for (const auto& [instance, known] : known_) expected.insert(instance);
  cluster_.list();
  cluster_.add_addresses(sdk::AddressKind::internal);

  const auto listed_before = std::exchange(listed_, {});
  for (Node node : cluster_.nodes()) {
    // A static host keeps its tags itself, and is still the same node when it falls silent.
    if (node.state == State::unreachable && listed_before.contains(node.id)) {
      node.tags = known_.at(listed_before.at(node.id)).node.tags;
    }
    const std::string instance = listed_[node.id] = instance_of(node);
    expected.erase(instance);
    Known& known = known_[instance];
    if (known.node.id.empty() && is_worker(node) && expected_[type_of(node)] > 0) {
      --expected_[type_of(node)];
      known.launched = true;
    }
    known.node = node;
    // It may turn unready for a moment, long after its boot.
    if (goal_.can.self_setup && is_ready(node)) known.booting_since = Clock::now();
    if (known.updated) {
      known.node.tags[tag::status] = status::up_to_date;
      if (!has_launch_hash(node)) {
        known.node.tags[tag::launch_hash] = launch_hash(goal_.spec.node_types.at(type_of(node)));
      }
    }
    if (known.started && is_off(node) && !known.updated) known.node.state = State::pending;
    if (known.removed && is_off(node)) known.removed = known.launched = known.updated = false;
    if (known.removed) known.node.state = State::terminating;
    if (known.node.state != State::running) known.probe.reset();
  }
  for (const auto& instance : expected) {
    const auto gone = known_.extract(instance);
    if (!gone.mapped().removed && on_vanished) on_vanished(gone.mapped());
    log::finish(label_of(gone.mapped().node));
  }
}

/// Where new nodes come and go in listings, a group that lacks a host may yet be whole.
void Observer::await_whole_groups() {
  std::map<std::string, std::vector<Node*>> groups;
  for (const auto& [id, instance] : listed_) {
    if (Node& node = known_.at(instance).node; !node.group.empty())
      groups[node.group].push_back(&node);
  }
  const auto before = std::exchange(incomplete_since_, {});
  for (const auto& [group, hosts] : groups) {
    if (std::ssize(hosts) >= hosts.front()->group_size) continue;
    const auto since = incomplete_since_[group] =
        before.contains(group) ? before.at(group) : Clock::now();
    for (Node* host : hosts) {
      if (host->state != State::running || Clock::now() - since > 30s) continue;
      host->state = State::pending;
      host->reason = "some hosts of its group are not listed";
    }
  }
}

void Observer::probe() {
  if (cluster_.can().self_setup) return;
  std::vector<Known*> due;
  for (auto& [instance, known] : known_) {
    // What we launched is blank, unless a client that had the lock before us has set it up.
    const bool is_new =
        ((known.launched && !is_ready(known.node)) || known.started) && !known.updated;
    if (known.node.state == State::running && !known.probe && !known.updating && !is_new &&
        !known.failure) {
      due.push_back(&known);
    }
  }
  run_concurrently(due.size(), concurrency_limit(), [&](std::size_t i) {
    try {
      due[i]->probe = probe_node(cluster_, due[i]->node);
    } catch (const Error& error) {
      due[i]->probe = Probe{.error = error.what()};
    }
  });
}

std::vector<ObservedNode> Observer::observed() {
  std::vector<ObservedNode> nodes;
  for (const auto& [id, instance] : listed_) {
    const Known& known = known_.at(instance);
    nodes.push_back(
        {known.node, known.probe, known.updated, idle_ ? (*idle_)[id] : 0, known.lacks_capacity});
  }
  return nodes;
}

void Observer::distrust_probes() {
  for (auto& [instance, known] : known_) known.probe.reset();
  idle_.reset();
}

void Observer::add_launched(const Node& node) {
  Known& known = known_[instance_of(node)];
  if (known.node.id.empty()) {
    known.node = node;
    known.node.state = State::pending;
  }
  known.launched = true;
}

Observer::Known* Observer::find(const NodeId& id) {
  const auto listed = listed_.find(id);
  return listed == listed_.end() ? nullptr : &known_.at(listed->second);
}

}  // namespace clusterhost
