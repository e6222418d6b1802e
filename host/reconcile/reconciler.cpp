// The loop: look, plan, and start what is not yet under way.
#include "reconcile/reconciler.hpp"

#include <algorithm>

#include "config/authorized_keys.hpp"
#include "fleet/saved_copy.hpp"
#include "fleet/schedule.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

using Verb = Action::Verb;
using Hold = HeadHold::State;

constexpr auto probe_interval = 1min;
/// Listings lag, so a node gets this long to go before it is asked again.
constexpr auto time_to_leave = 3s;

/// A refusal of the whole call counts against each of its nodes, so that the round goes on.
sdk::Failures start_each(ProviderClient& provider, const NodeIds& ids) {
  try {
    return provider.start(ids);
  } catch (const ProviderError& error) {
    const sdk::Code code = error.failure().code;
    if (code == sdk::Code::throttled || code == sdk::Code::unavailable) throw;
    sdk::Failures failures;
    for (const auto& id : ids) failures[id] = error.failure();
    return failures;
  }
}

/// Whether a new node may succeed where this stopped one could not start. A quota would refuse a
/// new one of the same kind too.
bool may_be_stood_in_for(const ClusterSpec& spec, const Node& node, const sdk::Failure& failure) {
  return is_shortage(failure) && is_worker(node) && node.group.empty() &&
         (failure.code == sdk::Code::capacity ||
          !spec.node_types.at(type_of(node)).alternatives.empty());
}

}  // namespace

Reconciler::Reconciler(Cluster& cluster, Goal goal, Options options)
    : cluster_(cluster),
      goal_(std::move(goal)),
      options_(std::move(options)),
      policy_(goal_.can.launch_tokens, options_.on_problem),
      gate_(cluster, goal_, options_.authority,
            {.hold = [this] { return hold_.confirm(); },
             .replacements = [this](const auto& actions) { launcher_.check_replacements(actions); },
             .regain = [this](const Node& head) { return regain(head); },
             .confirm = [this] { hold_.confirm(0s); },
             .retry_silent_head = [this] { return hold_.retry_silent_head(); },
             .vacated =
                 [this](const Node& node, bool shares_home) {
                   if (sweeps()) sweeper_.note(node, shares_home);
                 },
             .leave_head = [this](const Node& head) { sweep_from(head); }}),
      launcher_(cluster, policy_, options_.launches, gate_.owner(),
                [this](const std::string& life) {
                  if (hold_.state() == Hold::lost) throw hold_.loss();
                  gate_.add_life(life);
                }),
      updater_(cluster, goal_, options_.shell, pace_, options_.on_problem),
      observer_(cluster, goal_,
                {[this](const NodeState& state) { on_vanished(state); }, options_.idle_seconds}),
      backend_(Backend::make({cluster, goal_, observer_, launcher_, policy_, pace_})),
      hold_(cluster, !backend_->batches(),
            {.purpose = options_.purpose,
             .patience = options_.lock_timeout,
             .yields = options_.yields,
             .on_change = [this] {
               pace_.wake();
               if (hold_.state() == Hold::lost) cancel_work();
             }}) {
  if (!goal_.down && !goal_.resume) require_whole_file(goal_.spec);
}

// The work on nodes ends before the lock that it ran under.
Reconciler::~Reconciler() {
  hold_.cancel();
  cancel_work();
  backend_.reset();
  end_work();
}

// All at once, so that their clean-ups overlap.
void Reconciler::cancel_work() {
  for (auto& [instance, state] : observer_.all()) state.task->cancel();
}

void Reconciler::end_work() {
  cancel_work();
  for (auto& [instance, state] : observer_.all()) state.task = std::make_unique<Tasks>();
}

Plan Reconciler::propose() {
  observer_.list();
  gate_.note_listing();
  if (std::exchange(history_.has_looked, true)) return observer_.plan();
  if (!goal_.down && !goal_.resume && !goal_.mounts_only) config::require_key_files(goal_.spec);
  gate_.require_ours(goal_.resume || (goal_.down && goal_.down->resumable));
  Plan plan = observer_.plan();
  // Another's stopped head may be started, since only it can tell whether it takes our key.
  if (!plan.head || std::ranges::any_of(plan.actions, &Action::removes)) gate_.require_ours(true);
  return plan;
}

void Reconciler::approve(const Plan& plan) {
  gate_.approve(plan.actions);
  history_.needs_nothing = plan.actions.empty() && !goal_.down;
  for (const auto& action : plan.actions) {
    if (action.verb != Verb::replace || action.head) continue;
    goal_.counts.try_emplace(action.type,
                             Goal::Count{plan.workers.at(action.type), {}, "some were replaced"});
  }
}

Outcome Reconciler::converge() {
  try {
    if (goal_.down) {
      if (!history_.has_looked) propose();
      if (gate_.approves_all()) lock_for_removal();
    } else if (!goal_.workers_only && !goal_.mounts_only && !history_.needs_nothing) {
      prepare();
    }
    while (!history_.needs_nothing) {
      Step step{};
      try {
        step = round();
      } catch (const Refused& refusal) {
        give_way(refusal);
        throw;
      }
      if (step == Step::yielded) {
        release();
        return {Outcome::Kind::yielded};
      }
      if (step == Step::under_way) {
        pace_.pause(history_.queue.is_all ? longest_listing_pause : 10s);
      } else if (!needs_last_look()) {
        break;
      }
    }
    if (goal_.down) {
      conclude_down();
    } else {
      leave_notes();
      require_ready();
      backend_->clean_up();
    }
    return outcome(nullptr);
  } catch (const Error&) {
    return outcome(std::current_exception());
  }
}

/// While the slowest node was set up, another may have rebooted or lost its service. They are
/// probed again only once, since services that keep dying would otherwise keep the run going.
bool Reconciler::needs_last_look() {
  if (goal_.down || goal_.mounts_only || std::exchange(history_.has_looked_last, true))
    return false;
  return observer_.distrust_probes_older_than(3s);
}

void Reconciler::prepare() {
  if (goal_.resume && !goal_.resume->launches) return;
  // If we stop halfway and the edit is undone, the next `up` must prepare again.
  const auto probe = goal_.can.prepare ? head_probe() : std::nullopt;
  if (probe && probe->record && probe->record->prepared != preparation_hash(goal_.spec)) {
    record_as_unprepared(cluster_, cluster_.head().value());
  }
  launcher_.prepare();
}

Reconciler::Step Reconciler::round() {
  pace_.begin_round();
  if (!hold_.is_taking()) hold_.join();
  if (!is_launching()) backend_->settle();
  if (history_.has_yielded || hold_.state() == Hold::wanted) return Step::yielded;
  // `down` ends its own lock with the head, so there it is for the gate to judge.
  if (hold_.state() == Hold::lost && !goal_.down) throw hold_.loss();
  if (hold_.settle()) observer_.distrust_probes();

  // What finishes while we look is not in what we see, so it is judged in the next round.
  const auto launching = backend_->launching();
  const bool was_quiet = !is_busy();
  pass_over_queued();
  Plan plan = propose();
  require_awaited_head();
  if (!history_.head_loss.empty()) withdraw(history_.head_loss);
  check_rivals(plan);
  if (hold_.is_taking() && !backend_->batches() && is_head_going(hold_.instance())) {
    hold_.cancel();
    hold_.join();
    unlock();
  }
  if (const auto head = cluster_.head();
      hold_.state() == Hold::out_of_reach &&
      (!head || head->state != State::running || instance_of(*head) != hold_.instance())) {
    hold_.release();  // The next that runs may well answer.
  }

  for (auto& [instance, state] : observer_.all()) {
    const bool is_going = state.node.state == State::terminating && state.phase != Phase::stuck;
    const bool is_leaving = is_going && state.phase == Phase::leaving;
    if (is_leaving || (is_going && goal_.down)) pace_.poll();
    const auto& [action, is_accepted, is_seen] = state.departure;
    if (is_leaving && !is_seen && Clock::now() - state.since > time_to_leave &&
        (goal_.down || !is_accepted)) {
      plan.actions.push_back(action);
    }
    // From here on its loss is no fault of the launch, and nothing may withdraw it.
    const bool has_arrived =
        goal_.can.self_setup ? is_ready(state.node) : state.phase == Phase::updated;
    if (options_.on_problem && has_arrived) state.launched = false;
  }
  history_.short_types.clear();
  const Queue& queue = history_.queue = look_at_queue(plan);
  if (queue.is_all && history_.has_let_go && hold_.state() == Hold::none) {
    for (const auto& id : queue.nodes) updater_.is_booting(*observer_.find(id));
  } else if (goal_.down ? clear_the_way(plan) : !plan.actions.empty() && take_head(plan)) {
    act(plan, launching);
  }
  if (history_.has_yielded) return Step::yielded;
  if (goal_.down) wait_out_lag(plan);
  // Now, so that the first launch of a run without end does not wait for it.
  if (options_.on_problem) launcher_.prepare();

  if (has_waited_too_long()) {
    if (goal_.down) return Step::settled;
    throw Error("the provider has not finished what it was asked to do",
                "see `clusterhost status`, and run the command again");
  }
  const bool is_quiet = was_quiet && !pace_.polls() && !pace_.is_woken() && !is_busy();
  if (is_quiet && queue.is_all) wait_in_queue();
  return is_quiet && !queue.is_all ? Step::settled : Step::under_way;
}

bool Reconciler::has_waited_too_long() {
  auto& since = history_.waiting_since;
  if (!pace_.polls() || updater_.is_busy()) since.reset();
  if (pace_.polls() && !since) since = Clock::now();
  const Duration most = goal_.down ? 10min + listing_lag() : goal_.spec.boot_timeout + 1min;
  if (!since || Clock::now() - *since <= most) return false;
  since.reset();
  return true;
}

void Reconciler::act(const Plan& plan, const std::set<std::string>& launching) {
  if (!backend_->is_open()) {
    pace_.poll();
  } else if (remove(plan) && !backend_->batches()) {
    return;  // The rest may need the room that this makes.
  } else {
    make_spares(plan);
    start(plan.actions);
    launch(plan, launching);
    backend_->commit();
  }
  if (!pace_.is_woken()) update(plan);
}

void Reconciler::start(const std::vector<Action>& actions) {
  NodeIds ids;
  for (const auto& action : actions) {
    if (action.verb != Verb::start) continue;
    const NodeState& state = *observer_.find(action.node);
    if (state.phase == Phase::failed) continue;
    pace_.poll();
    if (state.node.state == State::stopped) ids.push_back(action.node);
  }
  const sdk::Failures failures = start_each(cluster_.provider(), ids);
  for (const auto& id : ids) {
    NodeState& state = *observer_.find(id);
    if (const auto failure = failures.find(id); failure == failures.end()) {
      state.phase = Phase::starting;
      state.since = Clock::now();
      log::progress(label_of(state.node), "starting");
    } else if (may_be_stood_in_for(goal_.spec, state.node, failure->second)) {
      log::warning("{} stays stopped, and another is launched: {}", label_of(state.node),
                   failure->second.message);
      state.phase = Phase::no_room;
    } else {
      const Error error("cannot start it: " + failure->second.message, failure->second.hint);
      updater_.fail(state, error);
      policy_.note_failed_start(type_of(state.node), error);
    }
  }
}

/// The nodes that `up` leaves stopped are not part of the cluster that is next stopped and started.
void Reconciler::make_spares(const Plan& plan) {
  if (goal_.down || goal_.resume || goal_.workers_only || goal_.mounts_only) return;
  if (std::exchange(history_.has_made_spares, true)) return;
  std::vector<sdk::TagChange> changes;
  for (const Node& node : cluster_.nodes()) {
    if (awaits_resume(node) && tag_of(node, tag::status) != status::up_to_date &&
        !std::ranges::count(plan.actions, node.id, &Action::node)) {
      changes.push_back({node.id, {{tag::resume, "0"}}});
    }
  }
  try {
    cluster_.provider().set_tags(changes);
  } catch (const ProviderError& error) {
    log::debug("{}", error.what());  // The plan of `start` shows which nodes it takes.
  }
}

void Reconciler::launch(const Plan& plan, const std::set<std::string>& launching) {
  for (const auto& [type, missing] : worker_launches(plan)) {
    const int present = plan.workers.at(type) - missing;
    const int count = allow_alternatives(type, false, missing, plan.workers.at(type));
    if (policy_.standing(type).error || updater_.head().stage == HeadProgress::Stage::failed) {
      history_.short_types.insert(type);
    } else if (launching.contains(type)) {
      continue;
    } else if (launcher_.must_wait(type, false, count)) {
      pace_.poll();
    } else {
      launcher_.prepare();
      backend_->launch(type, count, present + count);
    }
  }
}

void Reconciler::update(const Plan& plan) {
  const auto head = cluster_.head();
  for (const auto& action : plan.actions) {
    if (action.verb != Verb::update) continue;
    NodeState& state = *observer_.find(action.node);
    if (state.phase == Phase::updating || state.phase == Phase::failed) continue;
    const bool head_failed = updater_.head().stage == HeadProgress::Stage::failed;
    if ((!action.head && (options_.head_only || head_failed)) || updater_.is_booting(state))
      continue;
    // The workers of our own head need not wait for the lock, only for its address.
    const bool may_begin =
        !action.head && hold_.state() <= Hold::taking && head && !head->internal_ip.empty();
    if (hold_.state() == Hold::held || may_begin) updater_.update(state);
  }
}

void Reconciler::on_vanished(const NodeState& state) {
  const Node& node = state.node;
  const bool was_going = node.state == State::terminating;
  // A scheduler may tell why it ended a node only once that is over.
  const bool has_news = goal_.can.queues && !node.reason.empty();
  if (goal_.down || (was_going && !has_news) || node.state == State::unreachable) return;
  const std::string fate = node.reason.empty() ? "vanished" : "ended: " + node.reason;
  if (!node.reason.empty() || options_.warns_of_losses)
    log::warning("{} has {}", label_of(node), fate);
  if (!state.launched || was_going) return;
  history_.lost.push_back(node);
  if (is_head(node)) {
    history_.head_loss =
        "the new head has " + fate + (node.reason.empty() ? "; did someone run `down`?" : "");
  } else if (node.host_index == 0) {
    policy_.note_loss(type_of(node), "it " + fate,
                      goal_.spec.node_types.at(type_of(node)).min_workers);
  }
}

void Reconciler::aim(const Goal& goal) {
  for (const auto& [instance, state] : observer_.all()) {
    if (goal.serving.contains(instance) && !goal_.serving.contains(instance)) {
      policy_.note_took_work(type_of(state.node));
    }
    const auto dismissal = goal.unwanted.find(instance);
    if (dismissal != goal.unwanted.end() && dismissal->second.never_joined &&
        !goal_.unwanted.contains(instance)) {
      policy_.note_never_joined(type_of(state.node), dismissal->second.reason);
    }
  }
  goal_.digests = goal.digests;
  goal_.counts = goal.counts;
  goal_.unwanted = goal.unwanted;
  goal_.serving = goal.serving;
  goal_.locked_out = goal.locked_out;
  goal_.knows_load = goal.knows_load;
}

void Reconciler::refresh() {
  const auto now = Clock::now();
  policy_.end_rests(now);
  if (!is_launching()) policy_.forget_shortages(now);
  history_.lost.clear();
  const bool is_due = !is_busy() && now - history_.probed_at > probe_interval;
  if (is_due) history_.probed_at = now;
  const bool has_news = goal_.spec.sync_continuously && !goal_.spec.cluster_synced_files.empty();
  for (auto& [instance, state] : observer_.all()) {
    const bool has_answered = state.probe && state.probe->error.empty();
    if (state.phase == Phase::failed || state.phase == Phase::stuck) {
      if (now >= state.trouble.retry_at) state.phase = Phase::observed;
    } else if (state.phase != Phase::updating && is_ready(state.node) &&
               (has_answered || goal_.can.self_setup)) {
      state.trouble = {};
    }
    if (is_due || (is_head(state.node) && !is_busy() && (has_news || !has_answered))) {
      state.probe.reset();
    }
  }
}

}  // namespace clusterhost
