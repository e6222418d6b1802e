// Takes a plan's removals to the gate, and notes what became of each.
#include <algorithm>

#include "fleet/schedule.hpp"
#include "reconcile/reconciler.hpp"
#include "support/log.hpp"

namespace clusterhost {

/// False if the plan has nothing for the gate.
bool Reconciler::remove(const Plan& plan) {
  Removals removals;
  std::map<std::string, int> replaced;
  std::set<NodeId> passed_over;
  for (const auto& action : plan.actions) {
    if (!action.removes()) continue;
    NodeState& state = *observer_.find(action.node);
    if (state.phase == Phase::stuck) continue;
    const bool is_rival = action.head && action.verb == Action::Verb::terminate && !goal_.down;
    if (is_rival && !gate_.is_approved(action)) {
      pace_.poll();  // Another client launched it, and will withdraw it.
      continue;
    }
    if (action.verb == Action::Verb::replace &&
        !backend_->will_replace(action, ++replaced[action.type])) {
      if (state.phase != Phase::failed) updater_.fail(state, Error(action.reason));
      continue;
    }
    if (state.phase == Phase::no_room && state.node.queued) passed_over.insert(action.node);
    if (action.verb == Action::Verb::replace && action.head) {
      if (state.launched && !passed_over.contains(action.node)) {
        history_.lost.push_back(state.node);
        withdraw("the new head is lost: " + action.reason);
      }
      launcher_.succeed(state.node);
    }
    removals.push_back({state.node, action, state.launched});
  }
  if (removals.empty()) return false;
  // A surplus that counts nodes which no listing shows may be none.
  if (plan.chose_surplus && cluster_.inventory().has_unlisted()) {
    pace_.poll();
    return true;
  }
  backend_->check_removals();

  for (const auto& removal : removals) observer_.find(removal.node.id)->task->cancel();
  for (const auto& [node, action, is_own, result] : removals) {
    observer_.find(node.id)->task = std::make_unique<Tasks>();
    if (options_.yields) log::info("removing {}: {}", label_of(node), action.reason);
  }
  const Strings problems = gate_.remove(removals);
  note_removals(removals, problems);

  for (const auto& [node, action, is_own, result] : removals) {
    using Result = RemovalGate::Removal::Result;
    if (result == Result::failed && node.id == plan.head) {
      throw Error("the head could not be removed, so it was not replaced",
                  "fix what kept it from being removed, and run `up` again");
    }
    if (result == Result::held_back || result == Result::failed || goal_.down) continue;
    if (instance_of(node) == hold_.instance()) unlock();
    if (!is_own || action.verb != Action::Verb::replace || node.host_index > 0) continue;
    if (passed_over.contains(node.id)) {
      note_passed_over(node, action.reason);
      continue;
    }
    log::warning("{}", action.reason);
    history_.lost.push_back(node);
    policy_.note_loss(action.type, action.reason, plan.workers.at(action.type));
  }
  return true;
}

void Reconciler::note_removals(const Removals& removals, const Strings& problems) {
  using Result = RemovalGate::Removal::Result;
  for (const auto& problem : problems) {
    log::write(log::Level::error, problem);
    options_.on_problem ? options_.on_problem(problem) : history_.problems.push_back(problem);
  }
  for (const auto& [node, action, is_own, result] : removals) {
    NodeState& state = observer_.all().at(instance_of(node));
    const bool has_news = result == Result::failed || state.phase != Phase::leaving;
    if (result != Result::held_back && has_news && !backend_->batches()) {
      pace_.wake();
    } else {
      pace_.poll();
    }
    if (result == Result::held_back) continue;
    if (result == Result::failed) {
      state.phase = Phase::stuck;
      state.trouble.retry_at = Clock::now() + back_off(++state.trouble.failures, 10s, 5min);
      continue;
    }
    if (history_.awaited_head && history_.awaited_head->id == node.id)
      history_.awaited_head.reset();
    if (has_news && is_head(node)) history_.quiet_since.reset();  // It may have been launching.
    state.phase = Phase::leaving;
    state.since = Clock::now();
    state.departure = {action, result == Result::accepted};
    NodeIds& terminated = history_.terminated;
    if (goal_.down && result == Result::accepted && !action.keeps_disk &&
        !std::ranges::count(terminated, node.id)) {
      terminated.push_back(node.id);
    }
  }
}

}  // namespace clusterhost
