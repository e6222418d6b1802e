#include "ops/up.hpp"

#include "config/type_names.hpp"
#include "fleet/recorder.hpp"
#include "fleet/schedule.hpp"
#include "ops/listing.hpp"
#include "scale/autostop.hpp"
#include "scale/control.hpp"
#include "scale/source.hpp"
#include "scale/users.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost::ops {
namespace {

Reconciler::Options options_of(Cluster& cluster, const Up& request, const char* purpose,
                               std::function<bool()> on_locked) {
  const auto confirm = [&request](const std::vector<Action>& actions) {
    request.confirm_plan("The cluster has changed, and now also needs:", actions, {});
  };
  return {
      .purpose = purpose,
      .lock_timeout = request.lock_timeout,
      .head_only = !request.waits,
      .shell = request.shell,
      .authority = {.owner = request.owner, .takes_over = request.takes_over, .confirm = confirm},
      .on_locked = std::move(on_locked),
      .idle_seconds = [&cluster] { return scale::idle_seconds(cluster); }};
}

Goal goal_of_up(const Cluster& cluster, const Up& request) {
  Goal goal = request.goal;
  goal.leaves_queued_surplus = request.wants_autoscaler && scale::needs_autoscaler(cluster);
  return goal;
}

/// `scale` leaves the head as it is, and workers are of no use to one whose services are not
/// running.
std::string why_unready(const std::optional<Probe>& head) {
  if (!head || !head->error.empty() || !head->record || head->record->start_count == 0) return {};
  return why_unstarted(*head->record, head->boot);
}

void require_started(const std::optional<Probe>& head) {
  if (const std::string why = why_unready(head); !why.empty()) {
    throw Error("the head is not ready: " + why, "run `clusterhost up`, and then `scale` again");
  }
}

/// The provider's, and one for the nodes that were stopped with the cluster and stay so.
Strings warnings_of(const Cluster& cluster, const Goal& goal, Reconciler& reconciler,
                    const Plan& plan) {
  Strings warnings = reconciler.preview(plan);
  // Where the file keeps stopped nodes, `up` is expected to leave some.
  if (goal.workers_only || (goal.can.keep_stopped && !goal.resume)) return warnings;
  Strings ids;
  for (const Node& node : cluster.nodes()) {
    if (awaits_resume(node) && !std::ranges::count(plan.actions, node.id, &Action::node)) {
      ids.push_back(node.id);
    }
  }
  if (ids.empty()) return warnings;
  warnings.push_back(fmt::format(
      "left stopped: {}\ntheir disks still cost money; {}", join(ids, ", "),
      goal.resume ? "the file has no room for them" : "to start all, run `start` instead"));
  return warnings;
}

/// Of what the file asks for and these nodes cannot do.
void warn_of_vain_settings(const Cluster& cluster, const Reconciler& reconciler) {
  const ClusterSpec& spec = cluster.spec();
  if (spec.on_head) return;
  if (const std::string why = scale::why_never_stopped(cluster); !why.empty()) {
    log::warning("autoscaler.idle_stop_minutes will never stop the cluster: {}", why);
  }
  if (spec.autoscaler.idle_down_minutes && spec.autoscaler.enabled == false) {
    log::warning("autoscaler.enabled is false, so there is no autostop unless `autoscale` runs");
  }
  const auto head = reconciler.head_probe();
  if (!spec.auth.authorized_keys.empty() &&
      (cluster.can().self_setup || (head && head->error.empty() && !head->takes_keys))) {
    log::warning(
        "auth.authorized_keys lets nobody in here, since the nodes are not reached by SSH\n"
        "give your colleagues access at the provider");
  }
}

/// Asks about the plan. False if there is nothing to do.
bool agree(Cluster& cluster, const Up& request, Reconciler& reconciler, const Plan& plan) {
  if (!plan.actions.empty()) {
    request.confirm_plan(fmt::format("Plan for the cluster {}:", cluster.spec().name), plan.actions,
                         warnings_of(cluster, request.goal, reconciler, plan));
  }
  reconciler.approve(plan);
  return !plan.actions.empty();
}

Outcome carry_out(Reconciler& reconciler) {
  try {
    return reconciler.converge();
  } catch (const Cancelled&) {
    log::clear_progress();
    Strings ids;
    for (const auto& [instance, state] : reconciler.nodes()) {
      if (state.phase != Phase::leaving && !is_off(state.node)) ids.push_back(state.node.id);
    }
    log::warning(
        "stopping the commands in progress. Left running: {}\n"
        "`up` resumes, and `down` removes the cluster",
        ids.empty() ? "whatever was being launched" : abbreviate(join(ids, ", "), 300));
    throw;
  }
}

/// For a run that found nothing to do, and has taken the lock since. Until then, an autoscaler or
/// another client may have been at work.
void look_again(Cluster& cluster, const Up& request, Reconciler& reconciler) {
  if (agree(cluster, request, reconciler, reconciler.propose())) carry_out(reconciler).require();
}

/// A run with nothing to do takes no lock, yet must not vouch for a cluster that is about to go.
/// False if an autostop has begun to remove the head, which only new orders call off.
bool check_that_it_stays(Cluster& cluster, const Up& request, Reconciler& reconciler) {
  if (const auto probe = reconciler.head_probe(); probe && probe->awaits_removal) {
    reconciler.hold();
    look_again(cluster, request, reconciler);
  }
  const auto head = cluster.head();
  if (!head || !cluster.spec().autoscaler.idle_down_minutes) return true;
  return !scale::KeepAwake(cluster, {*head}).is_any_going();  // It also restarts the countdown.
}

/// The nodes' records name the mounts as they were when the plan was made.
void warn_of_edits(const Goal& goal) {
  try {
    for (const auto& [target, digest] : mount_digests(goal.spec)) {
      if (digest == goal.digests.at(target)) continue;
      log::warning(
          "the source of the mount {} changed during `up`, so the nodes may differ\n"
          "run `up` again",
          target);
    }
  } catch (const Error& error) {
    log::warning("{}", error.describe());
  }
}

/// Warns of the nodes whose check cannot tell. Returns those whose service is dead, and that
/// `plan` leaves so.
Strings dead_services(const Reconciler& reconciler, const Plan& plan = {}) {
  Strings dead;
  for (const auto& [instance, state] : reconciler.nodes()) {
    if (!state.probe || !is_ready(state.node) ||
        std::ranges::count(plan.actions, state.node.id, &Action::node)) {
      continue;
    }
    const auto& [verdict, reason] = state.probe->health;
    if (verdict == Health::failing) {
      dead.push_back(fmt::format("the service of {} is dead: {}", label_of(state.node), reason));
    } else if (!reason.empty()) {
      log::warning("cannot tell whether {} works: {}", label_of(state.node), reason);
    }
  }
  return dead;
}

void require_health(const Reconciler& reconciler, const Goal& goal) {
  const Strings dead = dead_services(reconciler);
  if (dead.empty()) return;
  throw Error("the cluster is not ready: " + abbreviate(join(dead, "; "), 1000),
              goal.no_restart ? "without --no-restart, `up` runs the start commands there again"
                              : "give start commands that start it, on the head first");
}

scale::Deployment deployment_of(const Up& request, bool is_approved) {
  return {.wanted = request.wants_autoscaler,
          .login_shells = request.shell.login,
          .keeps_floors = request.goal.resume.has_value(),
          .confirm = is_approved ? [](const std::string&) {} : request.confirm};
}

/// Some failed workers must not leave all the others without their autoscaler. False if they do.
bool deploy_despite(const Outcome& outcome, Cluster& cluster, Reconciler& reconciler,
                    const scale::Deployment& deployment) {
  try {
    if (outcome.head_is_ready) scale::deploy_autoscaler(cluster, reconciler, deployment);
    return outcome.head_is_ready;
  } catch (const Error& error) {
    log::write(log::Level::error, error.describe());
    return false;
  }
}

void require_room(Cluster& cluster, const std::map<std::string, int>& counts) {
  std::map<std::string, std::set<std::string>> units;
  for (const auto& node : cluster.nodes()) {
    if (is_worker(node) && is_live(node)) units[type_of(node)].insert(unit_of(node));
  }
  long total = 0;
  for (const auto& [name, type] : cluster.spec().node_types) {
    total += counts.contains(name) ? counts.at(name)
                                   : std::max<long>(std::ssize(units[name]), type.min_workers);
    units.erase(name);
  }
  for (const auto& [name, of_deleted_type] : units) total += std::ssize(of_deleted_type);
  if (const int most = cluster.spec().max_workers; total > most) {
    throw UsageError(fmt::format("that would make {} workers, and max_workers is {}", total, most),
                     "lower another type's number, or raise max_workers in the file");
  }
}

}  // namespace

Plan plan(Cluster& cluster, const Up& request) {
  Reconciler reconciler(cluster, goal_of_up(cluster, request),
                        options_of(cluster, request, "plan", {}));
  Plan plan = reconciler.propose();
  warn_of_left_behind(cluster);
  for (const auto& warning : warnings_of(cluster, request.goal, reconciler, plan))
    log::warning("{}", warning);
  for (const auto& node : cluster.nodes()) {
    if (node.state == State::unreachable)
      log::warning("{} is unreachable: {}", label_of(node), node.reason);
  }
  for (const auto& dead : dead_services(reconciler, plan)) log::warning("{}", dead);
  return plan;
}

Result up(Cluster& cluster, const Up& request) {
  // An autoscaler would launch and remove nodes too.
  const bool leaves_autoscaler = request.goal.resume && !request.goal.resume->launches;
  const bool has_autostop = cluster.spec().autoscaler.idle_down_minutes &&
                            !cluster.spec().on_head && request.wants_autoscaler;
  // One was stopped, or a cluster that is left behind is to remove itself.
  bool owes_autoscaler = false;
  std::string doomed_head;
  scale::EarlyBundle early;
  const auto send_early = [&] {
    const auto head = cluster.head();
    if (request.wants_autoscaler && request.waits && head && instance_of(*head) != doomed_head) {
      early.begin(cluster);
    }
  };
  std::string claim;
  Reconciler::Options options =
      options_of(cluster, request, request.goal.resume ? "start" : "up", [&] {
        if (leaves_autoscaler) return true;
        scale::require_wait_token(cluster, claim);
        if (!claim.empty()) return true;  // The autoscaler has this file already.
        owes_autoscaler = scale::suspend_autoscaler(cluster, request.goal.resume.has_value()) ||
                          owes_autoscaler || (has_autostop && scale::needs_autoscaler(cluster));
        send_early();
        return true;
      });
  scale::Deployment deployment;
  // The nodes that are ready must not go without their autoscaler for hours.
  options.before_waiting = [&](Reconciler& run) {
    if (leaves_autoscaler) return;
    if (claim.empty()) scale::deploy_autoscaler(cluster, run, deployment);
    owes_autoscaler = false;
    claim = scale::leave_wait_token(cluster);
  };
  Reconciler reconciler(cluster, goal_of_up(cluster, request), options);
  const OnExit at_end([&] {
    if (!owes_autoscaler) return;
    log::warning("the autoscaler stays stopped until an `up` finishes{}",
                 has_autostop ? ", so there is no autostop" : "");
  });
  const Plan plan = reconciler.propose();
  warn_of_left_behind(cluster);
  const bool changed = agree(cluster, request, reconciler, plan);
  if (cluster.recorder) cluster.recorder->note_applied();
  for (const auto& action : plan.actions) {
    const Node* node = cluster.find(action.node);
    if (node && action.head && action.node == plan.head && action.removes())
      doomed_head = instance_of(*node);
  }
  deployment = deployment_of(request, changed);
  deployment.early = &early;
  if (const Outcome outcome = carry_out(reconciler); outcome.error) {
    const bool is_due = owes_autoscaler || (request.goal.resume && !leaves_autoscaler);
    if (is_due && deploy_despite(outcome, cluster, reconciler, deployment)) owes_autoscaler = false;
    outcome.require();
  }
  if (changed && !leaves_autoscaler) warn_of_edits(request.goal);
  if (changed && !request.waits) {
    reconciler.hold();
    const std::string finisher = scale::issue_finisher_token(cluster);
    owes_autoscaler = false;
    return {.changed = true, .finisher = finisher};
  }
  deployment.is_head_leaving = !changed && !check_that_it_stays(cluster, request, reconciler);
  if (deployment.is_head_leaving && leaves_autoscaler) {
    throw Error("the cluster was idle, so its head is shutting down",
                "run `clusterhost up` to have it back");
  }
  // A host that was added as a spare needs no action, but has to trust the head.
  if (const auto head = reconciler.head_probe();
      !changed && request.is_attended && head && !head->cluster_key.empty()) {
    cluster.provider().authorize(head->cluster_key);
  }
  const bool deployed = claim.empty() && !leaves_autoscaler &&
                        scale::deploy_autoscaler(cluster, reconciler, deployment);
  owes_autoscaler = false;
  if (deployed && !changed) look_again(cluster, request, reconciler);
  warn_of_vain_settings(cluster, reconciler);
  require_health(reconciler, request.goal);
  const std::string warning = expiry_warning(cluster.head().value_or(Node{}), time(nullptr));
  if (!warning.empty()) log::warning("{}", warning);
  return {changed || deployed};
}

void finish(Cluster& cluster, Up request, std::string finisher) {
  request.goal.workers_only = true;
  Reconciler::Options options =
      options_of(cluster, request, "up", [&] { return scale::is_finisher(cluster, finisher); });
  options.yields = options.launches.is_prepared = true;
  options.lock_timeout = 24h;
  scale::Deployment deployment = deployment_of(request, true);
  deployment.keeps_floors = true;
  bool has_waited = false;
  options.before_waiting = [&](Reconciler& run) {
    if (!std::exchange(has_waited, true)) scale::deploy_autoscaler(cluster, run, deployment);
    finisher = scale::leave_wait_token(cluster);
  };
  do {
    Reconciler reconciler(cluster, goal_of_up(cluster, request), options);
    agree(cluster, request, reconciler, reconciler.propose());
    const Outcome outcome = carry_out(reconciler);
    if (outcome.kind == Outcome::Kind::yielded) {
      log::info("making way for another client");
      continue;
    }
    if (outcome.error && !has_waited) deploy_despite(outcome, cluster, reconciler, deployment);
    outcome.require();
    if (!reconciler.hold()) break;
    if (!has_waited) scale::deploy_autoscaler(cluster, reconciler, deployment);
    return log::info("the cluster {} is ready", cluster.spec().name);
  } while (!finisher.empty() && scale::is_finisher(cluster, finisher));
  log::info("another client has taken over");
}

Result set_counts(Cluster& cluster, Up request, const std::map<std::string, int>& counts) {
  Goal& goal = request.goal;
  goal.workers_only = true;
  for (const auto& [type, count] : counts) {
    goal.counts[type] = {
        count, count,
        fmt::format("you asked for {}{}", shown_type(type).empty() ? "" : type + "=", count)};
    goal.only_types.insert(type);
  }
  std::string claim;
  bool seemed_unready = false;
  Reconciler::Options options = options_of(cluster, request, "scale", [&] {
    scale::require_wait_token(cluster, claim, counts);
    // The lock's last holder may have added workers of other types.
    cluster.list();
    require_room(cluster, counts);
    // It may also have been an `up` that was starting the head.
    if (const auto head = cluster.head(); head && seemed_unready) {
      require_started(probe_node(cluster, *head, Look::record_only));
    }
    scale::set_floors(cluster, counts);
    return true;
  });
  options.before_waiting = [&](Reconciler&) { claim = scale::leave_wait_token(cluster, counts); };
  options.launches.is_prepared = cluster.spec().on_head.has_value();
  Reconciler reconciler(cluster, goal, options);
  const Plan plan = reconciler.propose();
  require_room(cluster, counts);
  if (!cluster.head()) throw Error("the cluster has no head", "start it with `clusterhost up`");
  if (is_off(*cluster.head())) throw Error("the cluster is stopped", "run `clusterhost start`");
  scale::require_same_fleet(cluster);
  seemed_unready = !why_unready(reconciler.head_probe()).empty();
  if (cluster.spec().autoscaler.idle_down_minutes && is_live(*cluster.head()) &&
      !scale::is_autoscaler_active(cluster)) {
    log::warning("the autoscaler is not running, so there will be no autostop\n`{}` starts it",
                 scale::needs_autoscaler(cluster) ? "up" : "autoscale");
  }

  Result result{agree(cluster, request, reconciler, plan)};
  carry_out(reconciler).require();
  if (!result.changed &&
      (!check_that_it_stays(cluster, request, reconciler) || scale::takes_floors(cluster))) {
    reconciler.hold();
    look_again(cluster, request, reconciler);
  }
  require_started(reconciler.head_probe());
  for (const auto& [instance, state] : reconciler.nodes()) {
    const bool is_wanted = is_live(state.node) || state.node.state == State::failed;
    result.unready += is_wanted && !is_ready(state.node);
  }
  return result;
}

}  // namespace clusterhost::ops
