#include "cluster/observer.hpp"

#include "support/log.hpp"

namespace clusterhost {

Plan Observer::plan() {
  list();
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

  listed_.clear();
  for (const auto& node : cluster_.nodes()) {
    const std::string instance = listed_[node.id] = instance_of(node);
    expected.erase(instance);
    Known& known = known_[instance];
    known.node = node;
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

void Observer::probe() {
  if (cluster_.can().self_setup) return;
  std::vector<Known*> due;
  for (auto& [instance, known] : known_) {
    const bool is_new = (known.launched || known.started) && !known.updated;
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
    nodes.push_back({known.node, known.probe, known.updated, idle_ ? (*idle_)[id] : 0});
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
