#include "reconcile/executor.hpp"

#include <algorithm>

#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost {
namespace {

using Verb = Action::Verb;
using Stage = HeadProgress::Stage;

std::map<std::string, int> worker_launches(const Plan& plan) {
  std::map<std::string, int> counts;
  for (const auto& action : plan.actions) {
    if (action.verb == Verb::launch && !action.head) ++counts[action.type];
  }
  return counts;
}

}  // namespace

Executor::Executor(Cluster& cluster, Goal goal, Options options)
    : cluster_(cluster),
      goal_(std::move(goal)),
      options_(std::move(options)),
      launcher_(cluster),
      delivery_(cluster, [this] { gate_.await(Stage::synced); }),
      tags_(cluster, [this] { return updates_; }),
      context_{cluster, goal_, options_.shell, tags_, delivery_, gate_, slots_},
      observer_(cluster, goal_) {
  observer_.on_vanished = [this](const Known& known) { on_vanished(known); };
  observer_.idle_seconds = options_.idle_seconds;
}

// All at once, so that their clean-ups overlap.
Executor::~Executor() {
  launches_.cancel();
  for (auto& [instance, known] : observer_.all()) known.task->cancel();
}

Strings Executor::preview(const Plan& plan) {
  std::vector<sdk::LaunchRequest> requests;
  if (!plan.head && !goal_.workers_only) {
    requests.push_back(launcher_.request(goal_.spec.head_type, true, 1));
  }
  for (const auto& [type, count] : worker_launches(plan)) {
    requests.push_back(launcher_.request(type, false, count));
  }
  return cluster_.provider().preview(requests);
}

void Executor::approve(const Plan& plan) {
  std::set<std::string> replaced_types;
  for (const auto& action : plan.actions) {
    if (action.removes()) approved_.insert(action.node);
    if (action.verb == Verb::replace && !action.head) replaced_types.insert(action.type);
  }
  for (const auto& type : replaced_types) {
    goal_.counts.try_emplace(type, Goal::Count{plan.workers.at(type), {}, "some were replaced"});
  }
}

void Executor::converge() {
  if (!goal_.workers_only) prepare();
  while (!round()) pause(10s);
  leave_notes();
  report();
}

void Executor::prepare() {
  // If we stop halfway and the edit is undone, the next `up` must prepare again.
  const auto head = cluster_.head();
  const Known* known = head && goal_.can.prepare ? observer_.find(head->id) : nullptr;
  if (known && known->probe && known->probe->record &&
      known->probe->record->prepared != preparation_hash(goal_.spec)) {
    record_as_unprepared(cluster_, *head);
  }
  launcher_.prepare(false);
}

bool Executor::round() {
  woken_ = waiting_ = false;
  if (!locking_.running()) locking_.join();
  if (!launches_.running()) launches_.join();
  if (lock_ && lock_->wanted()) throw Yielded{};
  if (has_lost_lock()) {
    throw Error("lost the lock on the head: " + lock_->lost(), "run the command again");
  }
  if (std::exchange(lock_is_new_, false)) observer_.distrust_probes();

  // What finishes while we look is not in what we see, so it is judged in the next round.
  const auto launching = launching_;
  const bool was_quiet = !is_busy();
  const Plan plan = observer_.plan();
  if (!head_loss_.empty()) withdraw(head_loss_);
  check_rivals(plan);

  short_types_.clear();
  if (!plan.actions.empty() && take_head(plan)) {
    if (!cluster_.provider().safe_to_scale()) {
      waiting_ = true;
    } else if (remove(plan) && !goal_.can.desired_state) {
      wake();
    } else {
      start(plan);
      launch(plan, launching);
      commit();
    }
    if (!woken_) update(plan);
  }
  for (const auto& [instance, known] : observer_.all()) waiting_ = waiting_ || known.removed;

  if (!waiting_ || updates_ > 0) waiting_since_.reset();
  if (waiting_ && !waiting_since_) waiting_since_ = Clock::now();
  if (waiting_ && Clock::now() - *waiting_since_ > goal_.spec.boot_timeout + 1min) {
    waiting_since_.reset();
    throw Error("the provider has not finished what it was asked to do",
                "see `clusterhost status`, and run the command again");
  }
  return was_quiet && !waiting_ && !woken_ && !is_busy();
}

void Executor::pause(Duration most) {
  if (!woken_)
    wake_.wait_for(waiting_ ? std::min(most, back_off(++idle_rounds_, 100ms, 3s)) : most);
  if (woken_) idle_rounds_ = 0;
}

void Executor::wake() {
  woken_ = true;
  wake_.notify();
}

bool Executor::remove(const Plan& plan) {
  std::vector<Removal> removals;
  std::vector<Action> unapproved;
  std::map<std::string, int> replaced;
  for (const auto& action : plan.actions) {
    if (!action.removes()) continue;
    Known& known = *observer_.find(action.node);
    const bool is_rival = action.head && action.verb == Verb::terminate;
    if (known.removal_refused) continue;
    if (is_rival && !approved_.contains(action.node)) {
      waiting_ = true;  // Another client launched it, and will withdraw it.
      continue;
    }
    // Below its minimum, a manager makes the replacement whether we ask for it or not.
    if (goal_.can.desired_state && action.verb == Verb::replace &&
        goal_.spec.node_types.at(action.type).min_workers > 0) {
      if (launcher_.standing(action.type).error) {
        if (!known.failure) fail(known, Error(action.reason));
        continue;
      }
      observer_.expect(action.type, ++replaced[action.type]);
    }
    if (known.launched && known.node.host_index == 0 && action.verb == Verb::replace) {
      log::warning("{}", action.reason);
      if (options_.on_loss) options_.on_loss(known.node);
      if (action.head) withdraw("the new head is lost: " + action.reason);
      launcher_.note_loss(action.type, action.reason, plan.workers.at(action.type));
    }
    if (!known.launched && !approved_.contains(action.node)) unapproved.push_back(action);
    if (options_.in_background) log::info("removing {}: {}", label_of(known.node), action.reason);
    removals.push_back({known.node, action.keeps_disk});
  }
  if (removals.empty()) return false;
  // What looks like a surplus may be a new type's nodes, or within a new maximum.
  if (cluster_.has_stale_types()) {
    throw Error("the manager's node types have changed", "run the command again");
  }
  if (!unapproved.empty() && options_.confirm) options_.confirm(unapproved);

  for (const auto& removal : removals)
    observer_.find(removal.node.id)->task = std::make_unique<Tasks>();
  // The head may be the way to the workers, so it goes last.
  const auto heads = std::stable_partition(removals.begin(), removals.end(),
                                           [](const Removal& it) { return !is_head(it.node); });
  for (const auto& batch :
       {std::vector(removals.begin(), heads), std::vector(heads, removals.end())}) {
    if (batch.empty()) continue;
    const RemovalResult result = remove_nodes(cluster_, batch);
    for (const auto& problem : result.problems) log::write(log::Level::error, problem);
    problems_.insert(problems_.end(), result.problems.begin(), result.problems.end());
    for (const auto& removal : batch) {
      Known& known = *observer_.find(removal.node.id);
      known.removal_refused = result.refused.contains(removal.node.id);
      known.removed = !known.removal_refused;
      known.started = false;
      known.failure.reset();
      if (known.removal_refused && removal.node.id == plan.head)
        throw Error("the head is unchanged");
      if (instance_of(removal.node) == locked_head_) unlock();
    }
  }
  return true;
}

void Executor::start(const Plan& plan) {
  NodeIds ids;
  for (const auto& action : plan.actions) {
    if (action.verb != Verb::start) continue;
    const Known& known = *observer_.find(action.node);
    if (known.failure) continue;
    waiting_ = true;
    if (known.node.state == State::stopped) ids.push_back(action.node);
  }
  const sdk::Failures failures = cluster_.provider().start(ids);
  for (const auto& id : ids) {
    Known& known = *observer_.find(id);
    if (const auto failure = failures.find(id); failure == failures.end()) {
      known.started = true;
      known.updated = false;
      known.booting_since = Clock::now();
      log::progress(label_of(known.node), "starting");
    } else if (failure->second.code == sdk::Code::capacity && is_worker(known.node) &&
               known.node.group.empty()) {
      log::warning("{} stays stopped, and another is launched: {}", label_of(known.node),
                   failure->second.message);
      known.lacks_capacity = true;
    } else {
      fail(known, Error("cannot start it: " + failure->second.message, failure->second.hint));
    }
  }
}

void Executor::launch(const Plan& plan, const std::set<std::string>& launching) {
  for (const auto& [type, count] : worker_launches(plan)) {
    const Launcher::Standing& standing = launcher_.standing(type);
    if (standing.error || gate_.stage == Stage::failed) {
      short_types_.insert(type);
      continue;
    }
    if (launching.contains(type)) continue;
    // Nodes that were accepted without ids are not asked for again until they have had time to
    // show.
    const auto promise = promised_.find(type);
    const bool is_promised = promise != promised_.end() && !goal_.can.desired_state &&
                             plan.workers.at(type) <= promise->second.first &&
                             Clock::now() < promise->second.second;
    if (is_promised || Clock::now() < standing.rests_until ||
        launcher_.must_wait(type, false, count)) {
      waiting_ = true;
      continue;
    }
    launcher_.prepare(options_.in_background);
    const auto send = [this, type = type, count = count, wanted = plan.workers.at(type)] {
      const bool is_repeat = promised_.contains(type) && promised_[type].first == wanted;
      if (!is_repeat) log::info("launching {} of type {}", counted(count, "worker"), type);
      const sdk::Launched launched = launcher_.launch(type, false, count);
      for (const auto& node : launched.nodes) observer_.add_launched(node);
      if (goal_.can.desired_state) {
        observer_.expect(type, launched.accepted * cluster_.group_size(type));
      }
      if (!goal_.can.ids_at_launch && launched.accepted > 0) {
        promised_[type] = {wanted - count + launched.accepted,
                           Clock::now() + goal_.spec.boot_timeout};
      }
    };
    if (goal_.can.desired_state) {
      send();  // It has to be part of this round's request.
      waiting_ = true;
      continue;
    }
    launching_.insert(type);
    launches_.spawn([this, send, type = type] {
      send();
      launching_.erase(type);
      wake();
    });
  }
}

void Executor::commit() {
  try {
    cluster_.provider().commit();
    commit_retries_ = {};
  } catch (const Error& error) {
    for (auto& [instance, known] : observer_.all()) known.removed = false;
    const auto* refusal = dynamic_cast<const ProviderError*>(&error);
    if (!refusal || !commit_retries_.after(refusal->failure())) throw;
    waiting_ = true;
  }
}

void Executor::update(const Plan& plan) {
  for (const auto& action : plan.actions) {
    if (action.verb != Verb::update) continue;
    Known& known = *observer_.find(action.node);
    if (known.updating || known.failure) continue;
    if (!action.head && (options_.head_only || gate_.stage == Stage::failed)) continue;
    if (is_booting(known)) continue;
    // Workers need the head's address from their first command on.
    const auto head = cluster_.head();
    if (!lock_ && (action.head || !head || head->internal_ip.empty())) continue;
    run_update(known);
  }
}

/// True if there is nothing to do for the node but wait, or give up.
bool Executor::is_booting(Known& known) {
  const Node& node = known.node;
  const bool has_address = !node.internal_ip.empty() || goal_.can.connect;
  if (node.state == State::running && has_address && !goal_.can.self_setup) return false;
  const std::string detail = node.reason.empty() ? "" : ": " + node.reason;
  if (goal_.can.self_setup && tag_of(node, tag::status) == status::update_failed) {
    fail(known, Error("it failed to set itself up" + detail));
  } else if (Clock::now() > known.booting_since + goal_.spec.boot_timeout) {
    fail(known,
         Error(fmt::format("it is not up after {} s{}", goal_.spec.boot_timeout.count(), detail),
               "raise boot_timeout_s if it needs longer"));
  } else {
    log::progress(label_of(node), "booting" + detail);
    waiting_ = true;
  }
  return true;
}

Clock::time_point Executor::boot_deadline(const Known& known) const {
  const std::string& status = tag_of(known.node, tag::status);
  const bool was_up =
      goal_.can.reuses_machines ||
      (!known.started && status != status::uninitialized && status != status::waiting_for_ssh);
  return was_up ? Clock::now() : known.booting_since + goal_.spec.boot_timeout;
}

void Executor::run_update(Known& known) {
  const bool head = is_head(known.node);
  if (head) gate_.advance(Stage::equipped);
  // It ends with the task, also if that is cancelled before it begins.
  const auto under_way = std::make_shared<OnExit>([this, &known] {
    known.updating = false;
    if (--updates_ == 0) wake();
  });
  known.updating = true;
  ++updates_;
  known.task->spawn([this, &known, under_way] {
    try {
      known.probe =
          update_node(context_, {known.node, known.probe, known.updated}, boot_deadline(known));
      known.updated = true;
    } catch (const HeadFailed&) {
      log::finish(label_of(known.node), "not started, since the head is not ready");
    } catch (const Error& error) {
      fail(known, error);
    } catch (const std::exception& error) {
      fail(known, Error(error.what()));
    }
  });
}

void Executor::fail(Known& known, const Error& error) {
  known.failure = error;
  known.out_of_reach = dynamic_cast<const ConnectionError*>(&error) != nullptr;
  known.probe.reset();
  log::finish(label_of(known.node));
  log::write(log::Level::error, label_of(known.node) + ": " + error.describe());
  if (is_head(known.node)) gate_.advance(Stage::failed);
}

void Executor::on_vanished(const Known& known) {
  if (known.node.state == State::terminating || known.node.state == State::unreachable) return;
  log::warning("{} has vanished", label_of(known.node));
  if (!known.launched) return;
  if (options_.on_loss) options_.on_loss(known.node);
  if (is_head(known.node)) {
    head_loss_ = "the new head has vanished; did someone run `down`?";
  } else if (known.node.host_index == 0) {
    const std::string& type = type_of(known.node);
    launcher_.note_loss(type, "it vanished", goal_.spec.node_types.at(type).min_workers);
  }
}

void Executor::report() {
  Strings faults;
  for (const auto& type : short_types_) {
    if (const auto& error = launcher_.standing(type).error) {
      log::write(log::Level::error,
                 fmt::format("cannot launch {} workers: {}", type, error->describe()));
      faults.push_back(fmt::format("workers of type {} are missing", type));
    }
  }
  Strings failed;

  for (const auto& [instance, known] : observer_.all()) {
    const Node& node = known.node;
    const bool is_unreachable = node.state == State::unreachable;
    if (is_unreachable) log::warning("{} is unreachable: {}", label_of(node), node.reason);
    // A static host that has no type may never have been ours.
    if (known.failure || (is_unreachable && !type_of(node).empty())) failed.push_back(node.id);
  }
  if (!failed.empty()) {
    const std::size_t count = failed.size();
    if (count > 5) {
      failed.resize(5);
      failed.push_back("...");
    }
    faults.push_back(fmt::format("{} failed ({})", counted(count, "node"), join(failed, ", ")));
  }
  if (!problems_.empty()) faults.push_back("removing nodes did not go cleanly");
  // A head that failed may have left the listing since.
  if (faults.empty() && gate_.stage == Stage::failed) faults.push_back("the head failed");
  if (faults.empty()) return;
  throw Error(
      "the cluster is not ready: " + join(faults, "; "),
      "its nodes are left running: `logs` has their output, `up` resumes, `down` removes them");
}

}  // namespace clusterhost
