// The reconciler's dealings with the head: there is to be one, and one client at a time acts on it.
#include <algorithm>

#include "config/type_names.hpp"
#include "node/head.hpp"
#include "reconcile/reconciler.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost {
namespace {

using Verb = Action::Verb;
using Hold = HeadHold::State;
using Stage = HeadProgress::Stage;

Error no_running_head() { return Error("the cluster has no running head", "run `clusterhost up`"); }

Error shut_down_meanwhile(const Node& head) {
  return Error(
      label_of(head) + " was shut down while this command waited for it",
      "see `clusterhost status`; `start` starts a stopped cluster, and `up` makes a new one");
}

}  // namespace

/// Works towards holding the head. True if the plan may be acted on in this round.
bool Reconciler::take_head(const Plan& plan) {
  if (backend_->batches()) return hold();
  NodeState* head = plan.head ? observer_.find(*plan.head) : nullptr;
  const Action& first = plan.actions.front();
  const Action* action = first.head && first.node == plan.head.value_or("") ? &first : nullptr;
  if (goal_.workers_only && (!head || head->node.state != State::running)) throw no_running_head();
  if (!head) {
    // A static host may have to give up its old role before it can be the head.
    if (!remove(plan)) launch_head(first.type);
    return false;
  }
  HeadProgress& progress = updater_.head();
  if (hold_.state() == Hold::held) {
    if (hold_.instance() != instance_of(head->node)) withdraw("another head has taken over");
    // We got the lock in the head's last moments. Its loss would end this run with the nodes on.
    if (is_off(head->node) && head->phase == Phase::observed) throw shut_down_meanwhile(head->node);
    if (head->phase != Phase::updating && head->phase != Phase::failed) {
      progress.state = plan.head_state;
      progress.advance(action ? Stage::equipped : Stage::ready);
    }
    return true;
  }
  if (head->phase == Phase::failed) return false;

  // A head that does not run cannot be locked, nor can anyone else hold it.
  const bool replacing = action && action->verb == Verb::replace;
  const bool is_out_of_reach = hold_.state() == Hold::out_of_reach;
  if (replacing && (head->node.state != State::running || is_out_of_reach)) return true;
  if (action && action->verb == Verb::start) {
    start({*action});
    return false;
  }
  // Workers would use up their time while they waited for it. A new head may not show as queued
  // yet.
  if (goal_.can.queues && head->node.state != State::running) {
    updater_.is_booting(*head);
    return false;
  }
  if ((hold_.state() == Hold::none || is_out_of_reach) &&
      (goal_.can.self_setup || !updater_.is_booting(*head))) {
    lock_head(head, replacing);
  }
  // While our own head boots, nobody else can have it, so its workers need not wait. A head that is
  // up at once is worth a second's wait for the lock.
  if (!head->launched || hold_.state() > Hold::taking || head->phase == Phase::failed) return false;
  const auto launched_at = history_.head_launched_at.value_or(Clock::time_point());
  if (const auto left = launched_at + 1s - Clock::now(); left > 0s) {
    pace_.wait_at_most(std::chrono::ceil<Duration>(left));
    return false;
  }
  progress.state = plan.head_state;
  return true;
}

void Reconciler::launch_head(const std::string& type) {
  if (options_.before_new_head) options_.before_new_head();
  // Only now that a listing has no head does the error stand: another client may have launched one.
  if (const auto& error = policy_.standing(LaunchPolicy::head).error) throw Error(*error);
  const bool old_one_remains = std::ranges::any_of(cluster_.nodes(), [](const Node& node) {
    return is_head(node) && node.state == State::running;
  });
  const bool is_promised = history_.head_launched_at && !goal_.can.ids_at_launch;
  pace_.poll();
  allow_alternatives(type, true, 1, 1);
  if (old_one_remains || is_promised || launcher_.must_wait(type, true, 1)) return;

  log::info("launching the head{}", shown_type(type).empty() ? "" : "," + of_type(type));
  const sdk::Launched launched = launcher_.launch(type, true, 1);
  for (const auto& node : launched.nodes) observer_.add_launched(node);
  if (!launched.nodes.empty() || launched.accepted > 0) history_.head_launched_at = Clock::now();
  pace_.wake();
}

/// A manager's cluster may have no `head`.
void Reconciler::lock_head(const NodeState* head, bool for_removal) {
  const Node node = head ? head->node : Node{};
  gate_.require_same_cluster(node);
  try {
    gate_.require_ours();
  } catch (Refused& refusal) {
    if (head && head->phase == Phase::starting) {
      refusal.add_context("the head was started to find that out, and is left running");
    }
    throw;
  }
  const auto deadline = head && !for_removal ? updater_.boot_deadline(*head) : Clock::now();
  // A head that stays, and that we merely cannot reach, may be held by others.
  const auto is_bearable = [this, for_removal](const Error& error) {
    return for_removal && !(goal_.workers_only && is_cut_off(error));
  };
  hold_.take(node, deadline, is_bearable, [this, node, for_removal] {
    if (goal_.down) return;  // Not before a listing has shown that this is still our cluster.
    if (!for_removal && !backend_->batches()) require_not_going(node);
    if (options_.on_locked && !options_.on_locked()) history_.has_yielded = true;
    if (history_.has_yielded || goal_.can.self_setup || backend_->batches()) return;
    const std::string& key = updater_.head().cluster_key = equip_head(cluster_, node);
    if (for_removal || key.empty()) return;
    cluster_.provider().authorize(key);
    launcher_.add_key(key);
  });
}

/// Whether the last listing has this head on its way out, or not at all.
bool Reconciler::is_head_going(const std::string& instance) const {
  return std::ranges::none_of(cluster_.nodes(), [&](const Node& node) {
    const bool may_be_it = instance_of(node) == instance || is_unknown_host(node);
    return may_be_it && node.state != State::failed && node.state != State::terminating &&
           node.state != State::stopping;
  });
}

/// The lock's last holder may have removed the head, whose machine can answer for a while yet.
void Reconciler::require_not_going(const Node& head) {
  if (Clock::now() - cluster_.listed_at() > 1s) cluster_.list();
  if (is_head_going(instance_of(head))) throw shut_down_meanwhile(head);
}

bool Reconciler::hold() {
  if (hold_.state() == Hold::none || hold_.state() == Hold::out_of_reach) {
    const auto head = cluster_.head();
    const NodeState* state =
        head && head->state == State::running ? observer_.find(head->id) : nullptr;
    if (!state && !backend_->batches()) throw no_running_head();
    lock_head(state, false);
  }
  hold_.join();
  if (hold_.state() == Hold::lost) throw hold_.loss();
  if (hold_.settle()) {
    observer_.distrust_probes();
    leave_notes();
  }
  return !history_.has_yielded;
}

// A stop command such as `killall bash` ends the lock, and would at every try. If the lock was ours
// a moment ago and nobody has started the head since, then nobody has come between.
bool Reconciler::regain(const Node& head) {
  if (goal_.spec.stop.empty() || Clock::now() - hold_.confirmed_at() > 5s) return false;
  cluster_.list();
  if (instance_of(cluster_.head().value_or(Node{})) != instance_of(head)) return false;
  hold_.release();
  hold_.take(head, Clock::now(), [](const Error&) { return false; }, {});
  hold_.join();
  hold_.settle();
  const auto record = probe_node(cluster_, head, Look::record_only).record;
  if (record && !record->run.empty()) return false;
  log::warning("{}: its stop_commands were cut short, or ended the lock", label_of(head));
  return true;
}

/// Leaves on the head what the lock's next holder needs to know.
void Reconciler::leave_notes() {
  if (!hold_.is_locked()) return;
  cluster_.share_host_keys();
  if (const auto head = cluster_.head()) leave_journal(cluster_, *head);
}

void Reconciler::release() {
  const OnExit at_end([this] { unlock(); });
  hold_.cancel();
  end_work();
  backend_->settle();
  hold_.join();
  leave_notes();
}

void Reconciler::unlock() {
  hold_.cancel();
  hold_.release();
  updater_.head().cluster_key.clear();
  updater_.head().advance(Stage::unknown);
}

/// Two clients that found no head may each have launched one. Both see both, and the same one wins.
void Reconciler::check_rivals(const Plan& plan) {
  for (const auto& [instance, state] : observer_.all()) {
    if (state.launched && state.phase != Phase::leaving && is_head(state.node) && plan.head &&
        state.node.id != *plan.head && observer_.find(state.node.id)) {
      withdraw(
          fmt::format("another `clusterhost up` holds the cluster: it launched the head {} at "
                      "the same time",
                      *plan.head));
    }
  }
}

/// This run's launches that may have made nodes which no listing has shown.
std::vector<sdk::LaunchRequest> Reconciler::open_launches() const {
  std::vector<sdk::LaunchRequest> launches;
  for (auto& [request, is_recent] : cluster_.inventory().unanswered()) {
    if (cluster_.inventory().awaits_answer(request.token)) launches.push_back(std::move(request));
  }
  return launches;
}

/// A run that is refused must not leave a new head beside another's, even if its own would win. The
/// other's workers may be listed before their head is.
void Reconciler::give_way(const Refused& refusal) {
  std::optional<std::string> own_life;
  for (auto& request : open_launches()) {
    if (is_for_head(request)) own_life = request.tags[tag::life];
  }
  for (const auto& [instance, state] : nodes()) {
    const Node& node = state.node;
    if (state.launched && is_head(node) && is_live(node) && !is_ready(node)) {
      own_life = tag_of(node, tag::life);
    }
  }
  const auto is_rival = [&](const NodeStates::value_type& entry) {
    const Node& node = entry.second.node;
    return !entry.second.launched && !is_unknown_host(node) &&
           ((is_head(node) && is_live(node)) || tag_of(node, tag::life) != own_life);
  };
  if (!goal_.down && own_life && std::ranges::any_of(nodes(), is_rival)) {
    withdraw(fmt::format("a colleague launched a head at the same time, and {}", refusal.what()));
  }
}

/// Removes what this run launched, and nothing else.
void Reconciler::withdraw(const std::string& reason) {
  hold_.cancel();
  end_work();
  backend_->settle();
  Strings left;
  for (const auto& request : open_launches()) {
    try {
      for (const auto& node : launcher_.repeat(request).nodes) observer_.add_launched(node);
    } catch (const Error&) {
      left.push_back(fmt::format("any node with the tag {}={}", tag::token, request.token));
    }
  }
  Removals own;
  for (const auto& [instance, state] : observer_.all()) {
    if (!state.launched || state.phase == Phase::leaving) continue;
    own.push_back({state.node,
                   {.verb = Verb::terminate, .node = state.node.id, .discards_disk = true},
                   true});
  }
  const Strings problems = gate_.withdraw(own, updater_.readied());
  Strings in_use;
  for (const auto& [node, action, is_own, result] : own) {
    using Result = RemovalGate::Removal::Result;
    if (result == Result::accepted) continue;
    (result == Result::held_back ? in_use : left).push_back(node.id);
  }
  std::string hint = "this run has removed the nodes that it launched";
  if (!in_use.empty())
    hint += ", but for those that another client now uses: " + join(in_use, ", ");
  if (!left.empty()) {
    hint = fmt::format(
        "this run could not remove {}; see `clusterhost status`, and `down` if the "
        "cluster is not wanted",
        join(left, ", "));
  }
  Error error(reason, hint);
  for (const auto& problem : problems) error.add_context(problem);
  throw Error(error);
}

std::optional<Probe> Reconciler::head_probe() const {
  const auto head = cluster_.head();
  const auto state = head ? nodes().find(instance_of(*head)) : nodes().end();
  if (state == nodes().end() || !state->second.probe) return std::nullopt;
  return *state->second.probe;
}

}  // namespace clusterhost
