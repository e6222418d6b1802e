#include "scale/shrinker.hpp"

#include <algorithm>

#include "fleet/schedule.hpp"
#include "support/log.hpp"

namespace clusterhost::scale {
namespace {

std::string expiry_of(const Unit& unit) {
  return "it expires in " + span_text(unit.expires_at - time(nullptr));
}

Strings ray_ids(const Matching& matching, const std::vector<Node>& hosts) {
  Strings ids;
  for (const auto& node : hosts) {
    if (const RayNode* in_ray = matching.ray_node(node)) ids.push_back(in_ray->id);
  }
  return ids;
}

}  // namespace

WorkerPool::View Shrinker::survey() const {
  return autoscaler_.pool.view(autoscaler_.load, autoscaler_.reconciler.resting());
}

bool Shrinker::shrink(bool idle_too) {
  WorkerPool& pool = autoscaler_.pool;
  pool.forget_departed();
  WorkerPool::View view;
  std::vector<std::size_t> idle;
  std::vector<std::size_t> spare;
  const auto look = [&] {
    view = survey();
    if (idle_too) {
      const Decision decision = decide(view.situation, autoscaler_.load);
      idle = decision.idle;
      spare = pool.overdue(view, decision, !autoscaler_.runs_once);
    }
    return autoscaler_.goal.knows_load &&
           !(view.casualties.empty() && idle.empty() && spare.empty() &&
             view.expiry.drain.empty() && view.expiry.remove.empty());
  };
  if (!look()) return true;
  // A client may be restarting the nodes or raising a floor, so only what we see after it counts.
  if (!autoscaler_.reconciler.hold()) return false;
  autoscaler_.reconciler.propose();
  autoscaler_.read_load();
  if (!look()) return true;
  const std::set<NodeId> unused = find_unused(view, idle);
  if (!look()) return true;
  std::erase_if(idle,
                [&](std::size_t unit) { return !unused.contains(view.members[unit].front().id); });
  for (const auto& [unit, reason] : view.casualties) {
    pool.give_up(view.members[unit], reason, !set_aside_if_locked_out(view.members[unit]));
  }
  for (const std::size_t unit : spare) {
    pool.give_up(view.members[unit], "it is still queued, and no longer needed", false);
  }
  wind_down(view);
  drain(view, idle);
  view = survey();
  for (const std::size_t unit : view.expiry.remove) {
    pool.give_up(view.members[unit], expiry_of(view.situation.units[unit]), false);
  }
  autoscaler_.reconciler.aim(autoscaler_.goal);
  return true;
}

/// Of the idle units, the first hosts of those where no user's command is running. The pool learns
/// when each last ran one.
std::set<NodeId> Shrinker::find_unused(const WorkerPool::View& view,
                                       const std::vector<std::size_t>& idle) {
  std::set<NodeId> unused;
  run_concurrently(idle.size(), concurrency_limit(), [&](std::size_t i) {
    const std::vector<Node>& hosts = view.members[idle[i]];
    const Offer& offer = view.situation.offers.at(view.situation.units[idle[i]].type);
    const WorkerUse use = commands_.ask(hosts, offer.idle_timeout_s);
    if (use.last) autoscaler_.pool.note_use(hosts.front(), *use.last);
    if (use.in_use.empty() && use.silent.empty()) unused.insert(hosts.front().id);
  });
  return unused;
}

void Shrinker::wind_down(const WorkerPool::View& view) {
  for (const std::size_t index : view.expiry.drain) {
    const Unit& unit = view.situation.units[index];
    log::info("draining {}: {}", label_of(view.members[index].front()), expiry_of(unit));
    const Strings ids = ray_ids(Matching(autoscaler_.load, cluster_), view.members[index]);
    const Semaphore::Slot turn(autoscaler_.asking);
    autoscaler_.source.wind_down(autoscaler_.head(), ids, unit.expires_at);
    autoscaler_.pool.note_drained(unit);
  }
}

/// A worker that was stopped under another head may not know our key. Its disk is as good as ever.
bool Shrinker::set_aside_if_locked_out(const std::vector<Node>& hosts) {
  const bool is_locked_out = std::ranges::any_of(hosts, [&](const Node& node) {
    const NodeState& state = autoscaler_.reconciler.nodes().at(instance_of(node));
    return keeps_disk(autoscaler_.goal, node) && !state.launched && state.phase == Phase::failed &&
           !state.trouble.is_cut_off && state.trouble.setup_failures == 0;
  });
  if (!is_locked_out) return false;
  log::warning("{} does not let the head in, so it stays stopped until `up` or `scale` starts it",
               label_of(hosts.front()));
  for (const auto& node : hosts) autoscaler_.goal.locked_out.insert(instance_of(node));
  return true;
}

void Shrinker::drain(const WorkerPool::View& view, const std::vector<std::size_t>& idle) {
  const Load load = autoscaler_.load;
  const Matching matching(load, cluster_);
  std::set<std::string> leaving;
  for (const std::size_t unit : idle) {
    const std::vector<Node>& hosts = view.members[unit];
    const Strings ids = ray_ids(matching, hosts);
    const Semaphore::Slot turn(autoscaler_.asking);
    if (const auto refusal = autoscaler_.source.drain(autoscaler_.head(), ids); !refusal.empty()) {
      log::info("keeping {}, which Ray will not give up: {}", label_of(hosts.front()), refusal);
      continue;
    }
    leaving.insert(ids.begin(), ids.end());
    const double seconds = view.situation.units[unit].idle_seconds.value_or(0);
    autoscaler_.pool.give_up(hosts, fmt::format("it has been idle for {:.0f} s", seconds), false);
  }
  // Ray takes a node that vanishes before it has said goodbye for a failure.
  const auto lingers = [&](const RayNode& it) { return it.alive && leaving.contains(it.id); };
  const auto deadline = Clock::now() + 10s;
  while (std::ranges::any_of(autoscaler_.load.ray_nodes, lingers) && Clock::now() < deadline) {
    sleep_for(250ms);
    autoscaler_.read_load();
  }
}

}  // namespace clusterhost::scale
