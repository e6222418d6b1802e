// The executor's dealings with the head: there is to be one, and one client at a time acts on it.
#include <algorithm>

#include "node/head.hpp"
#include "reconcile/executor.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost {

using Verb = Action::Verb;
using Stage = HeadProgress::Stage;

/// Works towards holding the head. True if the plan may be acted on in this round.
bool Executor::take_head(const Plan& plan) {
  if (goal_.can.desired_state) {
    lock();
    return true;
  }
  Known* head = plan.head ? observer_.find(*plan.head) : nullptr;
  const Action* action =
      plan.actions.front().head && plan.actions.front().node == plan.head.value_or("")
          ? &plan.actions.front()
          : nullptr;
  if (goal_.workers_only && (!head || head->node.state != State::running)) {
    throw Error("the cluster has no running head", "run `clusterhost up`");
  }
  if (!head) {
    // A static host may have to give up its old role before it can be the head.
    remove(plan) ? wake() : launch_head(*action);
    return false;
  }
  if (head->failure && !lock_) return false;
  const bool replacing = action && action->verb == Verb::replace;

  if (lock_ && !lock_is_new_ && !locking_.running()) {
    if (locked_head_ != instance_of(head->node)) withdraw("another head has taken over");
    if (!head->updating && !head->failure) {
      gate_.state = plan.head_state;
      gate_.advance(action ? Stage::equipped : Stage::ready);
    }
    return true;
  }
  // A head that does not run cannot be locked, nor can anyone else hold it.
  if (replacing && (head->node.state != State::running || head_is_out_of_reach_)) return true;
  if (action && action->verb == Verb::start) {
    start({.actions = {*action}});
    return false;
  }
  if (!locking_.running() && !lock_ && (goal_.can.self_setup || !is_booting(*head))) {
    lock_head(*head, replacing);
  }
  // While our own head boots, nobody else can have it, so its workers need not wait. A head that is
  // up at once is worth a second's wait for the lock.
  if (!head->launched || lock_is_contended_ || lock_ || head->failure) return false;
  if (Clock::now() - *head_launched_at_ < 1s) {
    waiting_ = true;
    return false;
  }
  gate_.state = plan.head_state;
  return true;
}

void Executor::launch_head(const Action& action) {
  Launcher::Standing& standing = launcher_.standing(action.type);
  if (head_refusal_) throw Error(*head_refusal_);
  const bool old_one_remains =
      std::any_of(cluster_.nodes().begin(), cluster_.nodes().end(),
                  [](const Node& node) { return is_head(node) && node.state == State::running; });
  const bool is_promised = head_launched_at_ && !goal_.can.ids_at_launch;
  waiting_ = true;
  if (old_one_remains || is_promised || Clock::now() < standing.rests_until ||
      launcher_.must_wait(action.type, true, 1)) {
    return;
  }

  log::info("launching the head, of type {}", action.type);
  const sdk::Launched launched = launcher_.launch(action.type, true, 1);
  for (const auto& node : launched.nodes) observer_.add_launched(node);
  if (!launched.nodes.empty() || launched.accepted > 0) head_launched_at_ = Clock::now();
  // An error stands only if the next listing has no head: another client may have just launched
  // one.
  head_refusal_ = std::exchange(standing.error, std::nullopt);
  wake();
}

void Executor::lock_head(Known& head, bool for_removal) {
  locking_.spawn([this, node = head.node, deadline = boot_deadline(head), for_removal] {
    const OnExit at_end([this] { wake(); });
    try {
      await_login(cluster_, node, for_removal ? Clock::now() : deadline);
      lock_.emplace(cluster_, node,
                    HeadLock::Options{.purpose = options_.purpose,
                                      .patience = options_.lock_patience,
                                      .yields = options_.in_background,
                                      .on_wait = [this] { lock_is_contended_ = true; },
                                      .on_change = [this] { wake(); }});
      lock_is_new_ = true;
      locked_head_ = instance_of(node);
      if (options_.on_locked) options_.on_locked();
      if (goal_.can.self_setup) return;
      gate_.cluster_key = equip_head(cluster_, node);
      if (for_removal || gate_.cluster_key.empty()) return;
      cluster_.provider().authorize(gate_.cluster_key);
      launcher_.add_key(gate_.cluster_key);
    } catch (const ClusterBusy&) {
      throw;
    } catch (Error& error) {
      error.add_context("on " + label_of(node));
      if (!for_removal) throw;
      log::warning("{}", error.describe());
      head_is_out_of_reach_ = true;
    }
  });
}

void Executor::lock() {
  if (goal_.can.desired_state) {
    if (!std::exchange(has_turn_, true) && options_.on_locked) options_.on_locked();
    return;
  }
  if (!lock_ && !locking_.running()) {
    const auto head = cluster_.head();
    Known* known = head && head->state == State::running ? observer_.find(head->id) : nullptr;
    if (!known) throw Error("the cluster has no running head", "run `clusterhost up`");
    lock_head(*known, false);
  }
  locking_.join();
  if (!std::exchange(lock_is_new_, false)) return;
  observer_.distrust_probes();
  if (const auto head = cluster_.head()) leave_journal(cluster_, *head);
}

void Executor::leave_notes() {
  if (!lock_) return;
  cluster_.share_host_keys();
  if (const auto head = cluster_.head()) leave_journal(cluster_, *head);
}

void Executor::unlock() {
  lock_.reset();
  locked_head_.clear();
  has_turn_ = lock_is_contended_ = head_is_out_of_reach_ = false;
  gate_.cluster_key.clear();
  gate_.advance(Stage::unknown);
}

/// Two clients that found no head may each have launched one. Both see both, and the same one wins.
void Executor::check_rivals(const Plan& plan) {
  for (const auto& [instance, known] : observer_.all()) {
    if (known.launched && !known.removed && is_head(known.node) && plan.head &&
        known.node.id != *plan.head && observer_.find(known.node.id)) {
      withdraw(
          fmt::format("another `clusterhost up` holds the cluster: it launched the head {} at "
                      "the same time",
                      *plan.head));
    }
  }
}

/// Removes what this run launched, and nothing else.
void Executor::withdraw(const std::string& reason) {
  locking_.cancel();
  launches_.join();
  std::vector<Removal> own;
  for (auto& [instance, known] : observer_.all()) {
    known.task->cancel();
    if (known.launched && !known.removed) own.push_back({known.node});
  }
  const RemovalResult result = remove_nodes(cluster_, own);
  Error error(reason, result.refused.empty() ? "this run has removed the nodes that it launched"
                                             : "run `clusterhost down` to remove what is left");
  for (const auto& problem : result.problems) error.add_context(problem);
  throw Error(error);
}

std::string Executor::cluster_key() {
  const auto head = cluster_.head();
  const Known* known = head ? observer_.find(head->id) : nullptr;
  return gate_.cluster_key.empty() && known && known->probe ? known->probe->cluster_key
                                                            : gate_.cluster_key;
}

}  // namespace clusterhost
