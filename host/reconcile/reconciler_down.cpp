// What the goal `down` needs beside its removals.
#include <algorithm>

#include "node/head.hpp"
#include "reconcile/reconciler.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

/// A provider without tokens may list nothing of a launch until it has delivered.
void warn_of_unseen_launches(const Goal& goal) {
  if (goal.can.launch_tokens || goal.can.self_setup) return;
  log::warning(
      "could not stop the head's autoscaler, so a node that it is launching may appear later\n"
      "look at `clusterhost status` again in a few minutes, and run `down` if it shows one");
}

}  // namespace

/// Stops whatever could launch more nodes. True if the plan may be acted on in this round.
bool Reconciler::clear_the_way(Plan& plan) {
  if (!gate_.approves_all()) {
    if (plan.actions.empty()) return false;
    gate_.require_ours();
    gate_.ask(plan.actions);
  }
  const auto require_same_cluster = [&] {
    for (const auto& action : plan.actions)
      gate_.require_same_cluster(observer_.find(action.node)->node);
  };
  require_same_cluster();
  if (history_.repeats.empty()) gate_.ask_for_new_head(plan.actions);  // Or else it may be ours.
  // Where listings lag, a node that is shown as stopped may have been started since.
  for (const auto& [instance, state] : nodes()) {
    const Node& node = state.node;
    if (goal_.can.find && node.state == State::stopped && keeps_disk(goal_, node) &&
        state.departure.action.node.empty() && !(is_head(node) && goal_.workers_only)) {
      plan.actions.push_back(
          {Action::Verb::terminate, is_head(node), type_of(node), node.id, "", false, true});
    }
  }
  require_same_cluster();
  if (lock_for_removal()) return false;
  // A head that is still booting cannot be stopped yet, and the lock must outlast it.
  const auto is_booting_head = [&](const Node& node) {
    const NodeState* state = observer_.find(node.id);
    return is_head(node) && node.state == State::pending && keeps_disk(goal_, node) &&
           !goal_.workers_only && state && state->phase != Phase::stuck;
  };
  if (std::ranges::any_of(cluster_.nodes(), is_booting_head)) {
    pace_.poll();
    std::erase_if(plan.actions, [&](const Action& action) {
      const Node& node = observer_.find(action.node)->node;
      return node.state == State::running && instance_of(node) == hold_.instance();
    });
  }

  const bool withdraws_key =
      !goal_.workers_only && !goal_.down->nodes_only && !history_.has_withdrawn_key;
  const auto head = cluster_.head();
  const bool quiets_head =
      head && !history_.has_quieted_head && hold_.confirm() == HeadHold::State::held;
  if (withdraws_key && !quiets_head && !gate_.is_clear()) {
    pace_.poll();
    return false;
  }
  try {
    history_.has_quieted_head = history_.has_quieted_head || quiets_head;
    if (quiets_head && !goal_.can.self_setup && !has_launch_hash(*head)) {
      end_ray_autoscaler(cluster_, *head);
      pace_.wake();  // It took no lock, so it may have launched since we looked.
    }
    if (quiets_head && options_.on_locked && !options_.on_locked()) {
      history_.has_yielded = true;
      return false;
    }
  } catch (const Error& error) {
    const std::string problem = label_of(*head) + ": " + error.describe();
    if (goal_.workers_only && !goal_.can.self_setup) {
      note_removals(
          {},
          {"the autoscaler may bring the workers back, since it cannot be stopped on " + problem});
    } else {
      log::warning("{}", problem);
      warn_of_unseen_launches(goal_);
    }
    // Ray's autoscaler heeds no lock, so a head that may still run it goes first.
    if (!has_launch_hash(*head) && !backend_->batches())
      hold_.release(HeadHold::State::out_of_reach);
  }
  try {
    history_.has_withdrawn_key = true;
    if (withdraws_key) cluster_.provider().authorize("");
  } catch (const ProviderError& error) {
    note_removals({}, {error.describe()});
  }
  return !resolve_launches() && !plan.actions.empty();
}

/// True if it tried, and the last listing is therefore out of date.
bool Reconciler::lock_for_removal() {
  const auto head = cluster_.head();
  if (hold_.state() != HeadHold::State::none || !head || head->state != State::running ||
      gate_.has_removed(*head)) {
    return false;
  }
  lock_head(observer_.find(head->id), true);
  hold_.join();
  history_.quiet_since.reset();
  if (hold_.state() == HeadHold::State::out_of_reach) warn_of_unseen_launches(goal_);
  return true;
}

/// A launch that had no answer may have made nodes that no listing shows yet. Its token finds them.
/// True if any may have come to light.
bool Reconciler::resolve_launches() {
  bool has_news = false;
  for (const auto& [request, is_recent] : cluster_.inventory().unanswered()) {
    if (goal_.workers_only && is_for_head(request)) continue;
    if (is_recent) pace_.poll();
    const auto [repeat, is_first] = history_.repeats.try_emplace(request.token);
    if (!is_first) continue;
    log::info("asking what became of a launch with no answer");
    try {
      for (const auto& node : launcher_.repeat(request).nodes) {
        gate_.add_life(tag_of(node, tag::life));
        if (!observer_.find(node.id)) observer_.add_launched(node);
      }
    } catch (const Error& error) {
      repeat->second = error.what();
    }
    has_news = true;
    pace_.wake();
  }
  return has_news;
}

Duration Reconciler::listing_lag() const {
  return std::chrono::seconds(std::max(cluster_.provider().description().listing_lag_s, 0));
}

/// Only a listing that was asked for after the lag shows all that anybody has launched.
void Reconciler::wait_out_lag(const Plan& plan) {
  if (listing_lag() == 0s) return;
  gate_.admit_no_other_life();  // A cluster that turns up meanwhile may be a new one.
  if (!history_.quiet_since) history_.quiet_since = Clock::now();
  const auto left = *history_.quiet_since + listing_lag() - cluster_.listed_at();
  if (left <= 0s) return;
  pace_.poll();
  if (plan.actions.empty() && !std::exchange(history_.has_told_of_lag, true)) {
    log::info("looking for another {} s, since the provider may list a new node late",
              std::chrono::round<std::chrono::seconds>(left).count());
  }
}

/// Whether the cluster's files are to go too. A command on the head needs them to its end.
bool Reconciler::sweeps() const {
  return goal_.down && !goal_.workers_only && !goal_.down->nodes_only &&
         !goal_.down->keep_min_workers && !goal_.spec.on_head && !goal_.can.self_setup &&
         !goal_.can.shares_computer && !backend_->batches();
}

void Reconciler::sweep_from(const Node& head) {
  const auto stays = [this](const Node& node) {
    return keeps_disk(goal_, node) || !sweeper_.knows(node);
  };
  if (!sweeps() || !history_.problems.empty() || std::ranges::any_of(cluster_.nodes(), stays))
    return;
  // Without the lock, the files may be those of a cluster that somebody has made since.
  const HeadHold::State hold = hold_.confirm();
  if (hold == HeadHold::State::held || hold == HeadHold::State::wanted) sweeper_.sweep_from(head);
}

void Reconciler::conclude_down() {
  Strings remains;
  std::set<NodeId> overdue;
  for (const auto& action : observer_.plan().actions) overdue.insert(action.node);
  for (const Node& listed : cluster_.nodes()) {
    const NodeState* state = observer_.find(listed.id);
    if ((state && state->phase == Phase::stuck) || (is_head(listed) && goal_.workers_only))
      continue;
    if (listed.state == State::unreachable) {
      remains.push_back(fmt::format("{} is unreachable, and may still be running: {}",
                                    label_of(listed), listed.reason));
    } else if (!state || state->node.state == State::terminating || overdue.contains(listed.id)) {
      remains.push_back(
          fmt::format("{} is still {}", label_of(listed), sdk::to_string(listed.state)));
    }
  }
  for (const auto& [request, is_recent] : cluster_.inventory().unanswered()) {
    if (goal_.workers_only && is_for_head(request)) continue;
    const std::string& why = history_.repeats[request.token];
    remains.push_back(fmt::format(
        "a launch of {} of type {} had no answer{}{}\nif it succeeded, they will have the tag "
        "{}={}",
        counted(request.count, "node"), request.node_type,
        why.empty() ? "" : ", and cannot be looked up: ", why, tag::token, request.token));
  }
  for (const auto& request : cluster_.inventory().abandoned()) {
    remains.push_back(fmt::format(
        "the autoscaler was cut off while it launched {} of type {}, which may still come\n"
        "run `down` again when `status` shows that, or in five minutes",
        counted(request.count, "node"), request.node_type));
  }
  try {
    const bool is_clean = remains.empty() && history_.problems.empty();
    if (is_clean && gate_.approves_all() && !goal_.down->nodes_only) backend_->clean_up();
  } catch (const Error& error) {
    remains.push_back(error.describe());
  }
  note_removals({}, remains);
  if (!sweeps()) return;
  hold_.release();
  // We may have been suspended while somebody made the cluster anew.
  if (goal_.can.shares_hosts && Clock::now() - cluster_.listed_at() > 5s) cluster_.list();
  if (std::ranges::all_of(cluster_.nodes(), is_unknown_host)) sweeper_.sweep_afterwards();
}

}  // namespace clusterhost
