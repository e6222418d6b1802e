#include "ops/down.hpp"

#include <algorithm>

#include "fleet/owner.hpp"
#include "fleet/recorder.hpp"
#include "fleet/saved_copy.hpp"
#include "jobs/watchdog_service.hpp"
#include "node/variables.hpp"
#include "scale/control.hpp"
#include "support/log.hpp"
#include "transport/keeper_client.hpp"

namespace clusterhost::ops {
namespace {

void check_saved_copy(const Cluster& cluster) {
  if (cluster.spec().why_saved_copy.empty() || !cluster.recorder) return;
  const ClusterRecord& record = cluster.recorder->draft();
  if (record.is_controller) {
    throw UsageError(record.name + " is a controller, whose jobs may need it",
                     "it stops by itself when it is idle, and `controller down` removes it");
  }
  if (std::ranges::count(record.withheld, Strings{"stop_commands"}) > 0) {
    log::warning(
        "stop_commands will not run: they may hold a secret, so the saved copy lacks them");
  }
}

/// The `provider` section that chose these actions is another cluster's.
void warn_of_lost_disks(const Cluster& cluster, const std::vector<Action>& actions) {
  const Goal keeping{.spec = cluster.spec(), .can = cluster.can(), .down = {{.stop = true}}};
  const auto could_keep = [&](const Action& action) {
    const Node* node = cluster.find(action.node);
    return !action.keeps_disk && node && keeps_disk(keeping, *node);
  };
  if (std::ranges::none_of(actions, could_keep)) return;
  log::warning(
      "this deletes the nodes' disks, which the cluster's own file may ask to keep\n"
      "that file is not known; `clusterhost stop` in place of `down` keeps them");
}

/// A head that `stop` has left cannot be visited.
void warn_of_kept_secrets(const Cluster& cluster, const Plan& plan) {
  for (const Node& node : cluster.nodes()) {
    if (!is_head(node) || tag_of(node, tag::secrets) != secrets::stored ||
        std::ranges::count(plan.actions, node.id, &Action::node) > 0 || !is_off(node)) {
      continue;
    }
    log::warning(
        "{} was stopped already, so its disk still has the secrets\n"
        "`down --purge` removes it",
        label_of(node));
  }
}

}  // namespace

Outcome down(Cluster& cluster, const Down& request) {
  check_saved_copy(cluster);
  const bool is_discovered = cluster.spec().is_discovered;
  if (is_discovered && request.goal.keep_min_workers) require_whole_file(cluster.spec());
  const bool purges = request.goal.purge && !request.workers_only;
  const bool stops = request.goal.resumable;
  const auto ask = [&](const std::vector<Action>& actions) {
    request.show(actions);
    name_other_owner(cluster, request.owner.empty() ? own_name() : request.owner);
    if (is_discovered && !request.goal.purge) warn_of_lost_disks(cluster, actions);
    if (request.is_approved) return;
    const bool loses_disks = stops && !std::ranges::all_of(actions, &Action::keeps_disk);
    request.confirm(purges        ? "Go ahead, and remove what was made for the cluster?"
                    : loses_disks ? "The nodes that are terminated lose their disks. Go ahead?"
                                  : "Go ahead?");
  };
  const auto stop_autoscaler = [&] {
    scale::stop_autoscaler(cluster, cluster.head().value(),
                           {.for_good = !request.workers_only, .keeps_floors = stops});
    if (!request.workers_only && cluster.spec().name.starts_with("job-"))
      jobs::retire_watchdog(cluster);
    return true;
  };
  Reconciler reconciler(cluster,
                        {.spec = cluster.spec(),
                         .can = cluster.can(),
                         .workers_only = request.workers_only,
                         .down = request.goal},
                        {.purpose = stops ? "stop" : "down",
                         .lock_timeout = request.lock_timeout,
                         .authority = {request.owner, request.takes_over, false, ask, request.life},
                         .on_locked = stop_autoscaler});
  const Plan plan = reconciler.propose();
  if (const std::string caveat = reconciler.caveat(); !caveat.empty()) log::info("{}", caveat);
  if (request.is_approved || !plan.actions.empty() || purges ||
      !cluster.inventory().unanswered().empty()) {
    ask(plan.actions);
    reconciler.approve(plan);
  } else if (scale::is_autoscaler_active(cluster)) {
    request.confirm("There is no node to remove. Stop the autoscaler?");
    reconciler.approve(plan);
  } else if (cluster.provider().has_doubted_listing() && !request.workers_only) {
    // Only the provider's clean-up tells whether that doubt keeps the cluster from being down.
    request.confirm("No node is listed, but the provider has warned of that. Go ahead?");
    reconciler.approve(plan);
  }

  Outcome outcome = reconciler.converge();
  if (!outcome.stopped.empty() && !stops) {
    log::warning("left stopped: {}\ntheir disks still cost money; `down --purge` terminates them",
                 join(outcome.stopped, ", "));
  }
  if (!request.goal.stop && !request.workers_only) warn_of_kept_secrets(cluster, plan);
  outcome.require();
  if (!request.workers_only) KeeperClient::end_all(cluster.spec().name);
  return outcome;
}

}  // namespace clusterhost::ops
