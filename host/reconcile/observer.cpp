#include "reconcile/observer.hpp"

#include "fleet/schedule.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

constexpr auto longest_lag = 5min;  // As long as the journal expects a node.
constexpr auto time_to_show_start = 1min;

}  // namespace

Plan Observer::plan() {
  if (goal_.down) return make_plan(goal_, observed());
  if (cluster_.can().find) await_whole_groups();
  probe();
  Plan plan = make_plan(goal_, observed());
  if (!plan.chose_surplus || idle_ || !options_.idle_seconds) return plan;
  idle_ = options_.idle_seconds();
  return make_plan(goal_, observed());
}

void Observer::list() {
  std::set<std::string> expected;  // A node launched during the listing need not be in it.
  for (const auto& [instance, state] : states_) expected.insert(instance);
  cluster_.list();
  if (!goal_.down) cluster_.add_addresses(sdk::AddressKind::internal);

  const auto listed_before = std::exchange(listed_, {});
  for (Node node : cluster_.nodes()) {
    // A static host keeps its tags itself, and is still the same node when it falls silent.
    if (node.state == State::unreachable && listed_before.contains(node.id)) {
      node.tags = states_.at(listed_before.at(node.id)).node.tags;
    }
    const std::string instance = listed_[node.id] = instance_of(node);
    expected.erase(instance);
    NodeState& state = states_[instance];
    if (state.node.id.empty() && is_worker(node) && expected_[type_of(node)] > 0) {
      --expected_[type_of(node)];
      state.launched = true;
    }
    if (state.node.id.empty() && !is_ready(node) &&
        cluster_.inventory().awaits_answer(tag_of(node, tag::token))) {
      state.launched = true;
    }
    correct(state, std::move(node));
  }
  for (const auto& instance : expected) {
    const auto gone = states_.extract(instance);
    Node& node = gone.mapped().node;
    node.reason = why_gone(node, cluster_.inventory().why_ended(node.id), time(nullptr));
    if (gone.mapped().phase != Phase::leaving) options_.on_vanished(gone.mapped());
    log::finish(label_of(node));
  }
}

void Observer::correct(NodeState& state, Node listed) const {
  const bool was_ready = is_ready(state.node);
  Node& node = state.node = std::move(listed);
  // Its boot begins when it leaves the queue.
  const bool waits = is_queued(goal_.can, node);
  if ((waits || state.queued_since) && state.phase != Phase::leaving) state.since = Clock::now();
  if (waits != state.queued_since.has_value()) {
    state.queued_since = waits ? std::optional(Clock::now()) : std::nullopt;
  }
  // One that is sent back to the queue will start on another machine.
  if (waits && (state.phase == Phase::updated || state.phase == Phase::failed)) {
    state.phase = Phase::observed;
  }
  // It may turn unready for a moment, long after its boot, and long after we last looked.
  if (goal_.can.self_setup && (was_ready || is_ready(node)) && state.phase != Phase::leaving) {
    state.since = Clock::now();
  }
  const std::chrono::seconds lag(cluster_.provider().description().listing_lag_s);
  state.stays_off = state.phase == Phase::starting && is_off(node) &&
                    cluster_.listed_at() - state.since > time_to_show_start + lag;
  if (state.phase == Phase::updated) {
    node.tags[tag::status] = status::up_to_date;
    if (!has_launch_hash(node)) {
      node.tags[tag::launch_hash] = launch_hash(goal_.spec.node_types.at(type_of(node)));
    }
  } else if (state.phase == Phase::starting || state.phase == Phase::updating) {
    if (is_off(node)) node.state = State::pending;
  } else if (state.phase == Phase::leaving && state.departure.action.keeps_disk && is_off(node)) {
    state.phase = Phase::observed;
    state.launched = false;
  } else if (state.phase == Phase::leaving) {
    state.departure.is_seen = node.state == State::terminating;
    // A static host that has fallen silent may not have been cleared.
    if (node.state != State::unreachable || !goal_.can.reuses_machines) {
      node.state = State::terminating;
    }
  }
  if (node.state != State::running) state.probe.reset();
}

/// Where new nodes come and go in listings, a group that lacks a host may yet be whole.
void Observer::await_whole_groups() {
  std::map<std::string, std::vector<Node*>> groups;
  for (const auto& [id, instance] : listed_) {
    if (Node& node = states_.at(instance).node; !node.group.empty())
      groups[node.group].push_back(&node);
  }
  const auto before = std::exchange(incomplete_since_, {});
  for (const auto& [group, hosts] : groups) {
    if (std::ssize(hosts) >= hosts.front()->group_size) continue;
    const auto since = incomplete_since_[group] =
        before.contains(group) ? before.at(group) : Clock::now();
    for (Node* host : hosts) {
      if (host->state != State::running || Clock::now() - since > longest_lag) continue;
      host->state = State::pending;
      host->reason = "some hosts of its group are not listed";
    }
  }
}

void Observer::probe() {
  if (cluster_.can().self_setup) return;
  std::vector<NodeState*> due;
  for (auto& [instance, state] : states_) {
    // What we launched is blank, unless a client that had the lock before us has set it up.
    const bool is_blank = state.launched && !is_ready(state.node);
    const bool is_still = state.phase != Phase::starting && state.phase != Phase::updating &&
                          state.phase != Phase::failed;
    if (state.node.state == State::running && !state.probe && is_still && !is_blank) {
      due.push_back(&state);
    }
  }
  run_concurrently(due.size(), concurrency_limit(), [&](std::size_t i) {
    try {
      due[i]->probe = probe_node(cluster_, due[i]->node,
                                 goal_.mounts_only ? Look::record_only : Look::with_health);
    } catch (const Error& error) {
      due[i]->probe = Probe{.error = error.what()};
    }
    due[i]->probed_at = Clock::now();
  });
}

std::vector<ObservedNode> Observer::observed() {
  std::vector<ObservedNode> nodes;
  nodes.reserve(listed_.size());
  for (const auto& [id, instance] : listed_) {
    const NodeState& state = states_.at(instance);
    nodes.push_back({.node = state.node,
                     .probe = state.probe,
                     .updated = state.phase == Phase::updated,
                     .idle_seconds = idle_ ? (*idle_)[id] : 0,
                     .lacks_capacity = state.phase == Phase::no_room,
                     .is_blank = state.launched && (goal_.down || !is_ready(state.node)) &&
                                 state.phase == Phase::observed});
  }
  return nodes;
}

void Observer::distrust_probes() {
  for (auto& [instance, state] : states_) state.probe.reset();
  idle_.reset();
}

bool Observer::distrust_probes_older_than(Duration age) {
  bool has_any = false;
  for (auto& [instance, state] : states_) {
    if (!state.probe || Clock::now() - state.probed_at <= age) continue;
    state.probe.reset();
    has_any = true;
  }
  return has_any;
}

void Observer::add_launched(const Node& node) {
  NodeState& state = states_[instance_of(node)];
  if (state.node.id.empty()) {
    state.node = node;
    state.node.state = State::pending;
  }
  state.launched = true;
}

NodeState* Observer::find(const NodeId& id) {
  const auto listed = listed_.find(id);
  return listed == listed_.end() ? nullptr : &states_.at(listed->second);
}

}  // namespace clusterhost
