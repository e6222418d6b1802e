#include "jobs/watchdog_service.hpp"

#include "jobs/lease_terms.hpp"
#include "scale/head_bundle.hpp"
#include "support/log.hpp"

namespace clusterhost::jobs {

void start_watchdog(Cluster& cluster, const Node& head, WatchdogStart start) {
  if (start.anew) {
    // Only a new login has the groups and the variables that setup has added.
    cluster.ssh().retire(cluster.reach(head).ssh);
    Service(cluster, head, watchdog_name).stop();
  } else if (Service(cluster, head, watchdog_name).status().alive) {
    return;
  }
  const Bundle bundle = ship_bundle(cluster, head);
  const std::string file =
      scale::HeadBundle::put_access(cluster, head, watchdog_name, start.keeps_report);
  Service(cluster, head, watchdog_name)
      .start(bundle, {.arguments = {watchdog_command, file}, .at_boot = true});
}

void retire_watchdog(Cluster& cluster) {
  const auto head = cluster.head();
  if (!head || !cluster.can().reuses_machines) return;
  try {
    Service(cluster, *head, watchdog_name).skip_boot();
  } catch (const Error& error) {
    log::warning("{}: {}", label_of(*head), error.describe());
  }
}

}  // namespace clusterhost::jobs
