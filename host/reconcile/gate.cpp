#include "reconcile/gate.hpp"

#include <algorithm>

#include "fleet/owner.hpp"
#include "node/vacate.hpp"
#include "node/variables.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

using Result = RemovalGate::Removal::Result;

/// Ends the tries of one call.
struct HeldBack {};

constexpr const char* look_first =
    "see `clusterhost status`, and run the command again if it is still wanted";

Refused another_life(const Node& node) {
  return Refused(fmt::format("the cluster has been made anew since this command looked at it, so "
                             "{} is left alone",
                             label_of(node)),
                 look_first);
}

Refused started_since() {
  return Refused(
      "the cluster has been started since this command looked at it, so it is left alone",
      look_first);
}

Refused lost_lock() {
  return Refused("lost the lock on the head, so another client may have changed the cluster",
                 look_first);
}

void refuse_if(const std::string& why_not_ours) {
  if (why_not_ours.empty()) return;
  throw Refused(why_not_ours,
                "choose another cluster_name; or, to act on their cluster all the same, give "
                "--take-over to `up`, `down`, `stop` or `start`");
}

bool is_going(const Node& node) { return node.state == State::terminating; }

sdk::Tags tags_for_stop(const Goal& goal, const RemovalGate::Removal& removal) {
  const Node& node = removal.node;
  sdk::Tags tags{{tag::status, status::uninitialized}};
  if (!goal.down || (goal.workers_only && !goal.down->resumable)) {
    if (node.tags.contains(tag::resume)) tags[tag::resume] = "0";
  } else if (removal.is_own) {
    tags[tag::resume] = "1";  // Repeating a launch may have just made it, with a blank disk.
  } else if (!is_off(node) || tag_of(node, tag::status) == status::up_to_date) {
    tags[tag::resume] = std::to_string(std::time(nullptr));
  }
  return tags;
}

/// A static host keeps its id for the next cluster that claims it.
const Node* reclaimed_as(const Cluster& cluster, const Node& node) {
  const Node* now = cluster.find(node.id);
  const bool is_another =
      now && now->state != State::unreachable && instance_of(*now) != instance_of(node);
  return is_another ? now : nullptr;
}

}  // namespace

RemovalGate::RemovalGate(Cluster& cluster, const Goal& goal, Authority authority, Checks checks)
    : cluster_(cluster), goal_(goal), authority_(std::move(authority)), checks_(std::move(checks)) {
  if (authority_.owner.empty()) authority_.owner = own_name();
}

void RemovalGate::note_listing() {
  quickest_listing_ = std::min(quickest_listing_, Clock::now() - cluster_.listed_at());
  for (const Node& node : cluster_.nodes()) {
    if (is_off(node) && has_removed(node) && heads_.at(instance_of(node)) == HeadFate::stopping) {
      heads_[instance_of(node)] = HeadFate::stopped;
    }
  }
  if (has_seen_nodes_ || !admits_lives_) return;
  if (const auto head = cluster_.head();
      head && is_off(*head) && goal_.down && !authority_.is_standing) {
    stopped_head_ = head->id;
  }
  // `up` may join a cluster that another client is just making. `down` has seen what it is for.
  for (const Node& node : cluster_.nodes()) {
    if (is_unknown_host(node)) continue;
    lives_.insert(tag_of(node, tag::life));
    has_seen_nodes_ = has_seen_nodes_ || goal_.down || node.state != State::terminating;
  }
  for (auto& launch : cluster_.inventory().unanswered()) {
    lives_.insert(launch.request.tags[tag::life]);
    has_seen_nodes_ = has_seen_nodes_ || goal_.down;
  }
}

void RemovalGate::require_same_cluster(const Node& node) const {
  require_same_life(node);
  require_not_started_since();
}

void RemovalGate::require_same_life(const Node& node) const {
  const std::string& life = tag_of(node, tag::life);
  if (life.empty() || lives_.contains(life)) return;
  if (!lives_.empty()) throw another_life(node);
  throw Refused(label_of(node) + " has turned up since this command looked, so it is left alone",
                look_first);
}

// A cluster keeps its life when it is started, perhaps while `down` waits for the user's answer.
void RemovalGate::require_not_started_since() const {
  const Node* head = stopped_head_ ? cluster_.find(*stopped_head_) : nullptr;
  if (head && is_live(*head)) throw started_since();
}

void RemovalGate::require_ours(bool for_removal) {
  const auto head = cluster_.head();
  if (head && authority_.life && tag_of(*head, tag::life) != authority_.life &&
      instance_of(*head) != authority_.head) {
    throw another_life(*head);
  }
  if (head && authority_.require_own_head) authority_.require_own_head(*head);
  if (authority_.takes_over) return;
  refuse_if(why_not_ours(cluster_, authority_.owner));
  if (for_removal) require_vouched();
}

// Once for each head, since the nodes that vouch for us may be the first to go. A new head may be
// that of somebody who has taken the cluster over.
void RemovalGate::require_vouched() {
  const auto head = cluster_.head();
  const std::string instance = head ? instance_of(*head) : "";
  if (authority_.takes_over || (head ? vouched_.contains(instance) : !vouched_.empty())) return;
  refuse_if(why_not_shared(cluster_, authority_.owner));
  if (has_seen_nodes_) vouched_.insert(instance);
}

// Leave to stop a node is no leave to terminate it, nor to remove the next on the same host.
std::string RemovalGate::approval_of(const Action& action) const {
  const Node* node = cluster_.find(action.node);
  return fmt::format("{} {}", node ? instance_of(*node) : action.node, action.keeps_disk);
}

void RemovalGate::approve(const std::vector<Action>& actions) {
  approves_all_ = goal_.down.has_value();
  for (const auto& action : actions) {
    if (action.removes()) approved_.insert(approval_of(action));
  }
}

bool RemovalGate::is_approved(const Action& action) const {
  // Whoever asks to stop a cluster has not agreed to lose a disk that the plan did not name.
  const bool is_implied = approves_all_ && (action.keeps_disk || !goal_.down->resumable);
  return is_implied || approved_.contains(approval_of(action));
}

// A head that replaces another keeps the cluster's life, but it may be a colleague's new work.
void RemovalGate::ask_for_new_head(const std::vector<Action>& actions) {
  const auto is_new_head = [&](const Action& action) {
    return action.head && !approved_.contains(approval_of(action));
  };
  if (authority_.confirm && std::ranges::any_of(actions, is_new_head)) ask(actions);
}

void RemovalGate::ask(const std::vector<Action>& actions) {
  if (!authority_.confirm)
    throw Refused("nobody has approved removing " + actions.front().node, "run `up`, which asks");
  authority_.confirm(actions);
  approve(actions);
}

// We may have been suspended at any point, so a listing's age counts from its request. One that
// took far longer than the others may have lain unread.
void RemovalGate::look_again() {
  const auto age = [this] { return Clock::now() - cluster_.listed_at(); };
  for (int tries = 0; tries < 3; ++tries) {
    if (age() <= (tries == 0 ? 1s : 2 * quickest_listing_ + 1s)) return;
    cluster_.list();
    note_listing();
  }
}

bool RemovalGate::is_clear() {
  using Hold = HeadHold::State;
  const Hold hold = checks_.hold();
  if (hold == Hold::fresh || hold == Hold::held || hold == Hold::wanted) return true;

  look_again();
  bool is_clear = true;
  for (const Node& head : cluster_.nodes()) {
    if (!is_head(head) || !is_live(head)) continue;
    require_same_cluster(head);
    const auto fate = heads_.find(instance_of(head));
    const bool is_removed = fate != heads_.end();
    if (is_removed && fate->second == HeadFate::terminated) continue;
    if (is_removed ? fate->second == HeadFate::stopped : hold == Hold::lost) {
      throw lost_lock();
    }
    // One that we stopped is listed late, or somebody has started it again.
    if (is_removed || (head.state == State::running && hold != Hold::out_of_reach)) {
      is_clear = false;
    }
  }
  return is_clear;
}

void RemovalGate::require_clear(const Batch& batch) {
  // The listing and the try of a silent head may each take long enough to outdate the other.
  for (int tries = 0;; ++tries) {
    if (!is_clear()) throw HeldBack{};
    if (tries == 2 || !heads_.empty() || !checks_.retry_silent_head()) break;
  }
  require_not_reclaimed(batch);
  require_vouched();
  // Somebody else has removed it all, and its machines may be another cluster's by now.
  if (checks_.hold() == HeadHold::State::lost && std::ranges::all_of(cluster_.nodes(), is_going)) {
    throw lost_lock();
  }
}

void RemovalGate::require_not_reclaimed(const Batch& batch) const {
  for (const Removal* removal : batch) {
    if (const Node* heir = reclaimed_as(cluster_, removal->node)) throw another_life(*heir);
  }
}

// Our earlier call may have ended the head, and the lock with it. A head that has vanished would
// keep us waiting for its answer, so the provider is asked first.
void RemovalGate::check_before_repeating(const Batch& heads, const std::function<void()>& check) {
  const auto is_headless = [&] {
    cluster_.list();
    note_listing();
    look_again();
    require_not_reclaimed(heads);
    return std::ranges::none_of(cluster_.nodes(),
                                [](const Node& node) { return is_head(node) && is_live(node); });
  };
  if (is_headless()) return;
  try {
    check();
  } catch (const Refused&) {
    for (int looks = 1; !is_headless(); ++looks) {
      if (looks == 4) throw;
      sleep_for(1s);  // Listings lag.
    }
  }
}

Strings RemovalGate::remove(std::vector<Removal>& removals) {
  std::vector<Action> unapproved;
  std::vector<Action> replaced;
  std::vector<Node> nodes;
  for (const auto& [node, action, is_own, result] : removals) {
    require_same_cluster(node);
    nodes.push_back(node);
    if (!is_own && !authority_.is_standing && !is_approved(action)) unapproved.push_back(action);
    if (action.verb == Action::Verb::replace && node.state != State::failed) {
      replaced.push_back(action);
    }
  }
  require_ours(true);
  Strings problems;
  try {
    if (!replaced.empty()) checks_.replacements(replaced);
  } catch (const ProviderError& error) {
    problems.push_back(error.describe());
    for (Removal& removal : removals) {
      if (removal.action.verb == Action::Verb::replace) removal.result = Result::failed;
    }
  }
  if (!unapproved.empty()) ask(unapproved);
  if (authority_.before_removal) authority_.before_removal(nodes);

  // The head holds the lock and may be the way to the workers, so it goes last. One that is out of
  // our control might launch more, so it goes first.
  const bool holds_head = checks_.hold() == HeadHold::State::held;
  for (const bool heads : {!holds_head, holds_head}) {
    Batch batch;
    for (Removal& removal : removals) {
      if (is_head(removal.node) == heads && removal.result != Result::failed) {
        batch.push_back(&removal);
      }
    }
    if (batch.empty()) continue;
    const auto check = [&] {
      checks_.confirm();
      require_clear(batch);
    };
    try {
      require_clear(batch);
      try {
        vacate_all(batch, true, check, problems);
        if (heads && holds_head && !goal_.spec.stop.empty()) check();
      } catch (const Refused&) {
        if (!heads || !holds_head || !checks_.regain(batch.front()->node)) throw;
        vacate_all(batch, false, check, problems);
      }
      if (heads && holds_head && problems.empty()) checks_.leave_head(batch.front()->node);
      send(batch, check, problems);
    } catch (const HeldBack&) {
      break;
    }
  }
  return problems;
}

bool RemovalGate::is_put_to_use(const Node& node, const std::set<std::string>& readied) const {
  if (reclaimed_as(cluster_, node)) return true;
  const Node* listed = cluster_.find(node.id);
  return listed && is_live(*listed) && is_ready(*listed) && !goal_.can.self_setup &&
         !readied.contains(instance_of(node));
}

Strings RemovalGate::withdraw(std::vector<Removal>& removals,
                              const std::set<std::string>& readied) {
  Batch batch;
  for (Removal& removal : removals) {
    if (removal.is_own) batch.push_back(&removal);
  }
  const auto is_in_use = [&](const Removal* it) { return is_put_to_use(it->node, readied); };
  const auto check = [&] {
    look_again();
    if (std::ranges::any_of(batch, is_in_use)) throw HeldBack{};
  };
  Strings problems;
  for (bool is_vacated = false; !batch.empty();) {
    try {
      check();
      if (!std::exchange(is_vacated, true)) {
        vacate_all(
            batch, true, [] {}, problems);
      }
      send(batch, check, problems);
      break;
    } catch (const HeldBack&) {
      std::erase_if(batch, is_in_use);
    } catch (const ProviderError& error) {
      problems.push_back(error.describe());
      for (Removal* removal : batch) removal->result = Result::failed;
      break;
    }
  }
  return problems;
}

void RemovalGate::vacate_all(const Batch& batch, bool runs_commands,
                             const std::function<void()>& check, Strings& problems) {
  // Work on a node must not outlive the lock that it began under.
  Semaphore checking;
  const auto check_if_lost = [&] {
    if (!goal_.spec.stop.empty()) checks_.confirm();
    if (checks_.hold() != HeadHold::State::lost) return;
    const Semaphore::Slot turn(checking);
    check();
  };
  Tasks tasks;
  tasks.spawn([&] {
    run_concurrently(batch.size(), concurrency_limit(), [&](std::size_t i) {
      const Node& node = batch[i]->node;
      // Nobody knows of the autoscaler's removals, and stop_commands may take minutes.
      if (authority_.is_standing && is_worker(node) && !goal_.spec.stop.empty()) {
        turn_users_away(cluster_, node);
      }
      try {
        checks_.vacated(node, vacate(cluster_, node, runs_commands, check_if_lost));
      } catch (const Refused&) {
        throw;
      } catch (const Error& error) {
        problems.push_back(label_of(node) + ": " + error.describe());
      }
      const bool stops = !batch[i]->action.discards_disk && keeps_disk(goal_, node);
      const bool ends_cluster = is_head(node) && goal_.down && !goal_.down->keep_min_workers;
      // A cluster that is only stopped lives on, and `start` finds its secrets on the head.
      if (!(ends_cluster && stops && goal_.down->stop)) {
        erase_secrets(cluster_, node, stops, ends_cluster, [&] {
          checks_.confirm();
          check_if_lost();
        });
      }
    });
    tasks.cancel();
  });
  tasks.spawn([&] {
    for (;; check_if_lost()) sleep_for(1s);
  });
  tasks.join();
}

void RemovalGate::send(const Batch& batch, const std::function<void()>& check, Strings& problems) {
  NodeIds to_stop;
  NodeIds to_terminate;
  std::vector<sdk::TagChange> unready;
  for (Removal* removal : batch) {
    Action& action = removal->action;
    action.keeps_disk = !action.discards_disk && keeps_disk(goal_, removal->node);
    (action.keeps_disk ? to_stop : to_terminate).push_back(action.node);
    if (action.keeps_disk) unready.push_back({action.node, tags_for_stop(goal_, *removal)});
  }
  ProviderClient& provider = cluster_.provider();
  const bool are_heads = std::ranges::all_of(batch, is_head, &Removal::node);
  bool is_repeat = false;
  const RemovalPermit permit([&] {
    std::exchange(is_repeat, are_heads) ? check_before_repeating(batch, check) : check();
  });
  sdk::Failures failures = provider.terminate(to_terminate, permit);
  std::erase_if(to_terminate, [&](const NodeId& id) { return failures.contains(id); });
  cluster_.inventory().forget(to_terminate);
  try {
    if (!unready.empty()) check();
    provider.set_tags(unready);
  } catch (const ProviderError& error) {
    log::debug("{}", error.what());  // A stale tag costs less than a node that runs on.
  }
  failures.merge(provider.stop(to_stop, permit));
  stopped_head_.reset();  // From here on, `heads_` tells a late listing from a new start.

  for (Removal* removal : batch) {
    const Node& node = removal->node;
    const bool keep = removal->action.keeps_disk;
    const auto failure = failures.find(node.id);
    if (failure == failures.end()) {
      removal->result = Result::accepted;
      if (is_head(node))
        heads_[instance_of(node)] = keep ? HeadFate::stopping : HeadFate::terminated;
      const char* outcome = keep ? "stopped" : "terminated";
      // Only `down` asks again for what was accepted.
      const int times = goal_.down ? ++times_accepted_[instance_of(node)] : 1;
      if (goal_.is_managed || times == 1) {
        log::finish(label_of(node), goal_.is_managed ? "asking its manager to remove it" : outcome);
      } else if (times == 2) {
        log::progress(label_of(node), "still listed as it was, so asking again");
      }
      continue;
    }
    const Node* listed = cluster_.find(node.id);
    const bool is_booting =
        listed && listed->state == State::pending && failure->second.code != sdk::Code::auth;
    if (failure->second.code == sdk::Code::not_found || (keep && is_booting)) {
      removal->result = Result::put_off;
      if (keep) log::progress(label_of(node), "waiting until it can be stopped");
      continue;
    }
    log::finish(label_of(node));
    removal->result = Result::failed;
    problems.push_back(Error(fmt::format("cannot {} {}: {}", keep ? "stop" : "terminate",
                                         label_of(node), failure->second.message),
                             failure->second.hint)
                           .describe());
  }
}

}  // namespace clusterhost
