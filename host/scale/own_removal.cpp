#include "scale/own_removal.hpp"

#include "bundle/service.hpp"
#include "reconcile/reconciler.hpp"
#include "support/log.hpp"

namespace clusterhost::scale {
namespace {

void stay_down_after_boot(Cluster& cluster, const std::string& service) {
  try {
    if (const auto head = cluster.head()) Service(cluster, *head, service).skip_boot();
  } catch (const Error& error) {
    log::warning("{}", error.describe());  // It is no reason to keep the head running.
  }
}

void take_down(Cluster& cluster, const Goal::Down& down, bool workers_only,
               const std::optional<std::string>& life) {
  const bool is_on_head = cluster.spec().on_head.has_value();
  const Goal goal{
      .spec = cluster.spec(), .can = cluster.can(), .workers_only = workers_only, .down = down};
  const Outcome outcome =
      Reconciler(cluster, goal,
                 {.purpose = "down",
                  .authority = {.takes_over = is_on_head, .is_standing = true, .life = life}})
          .converge();
  const auto stayed = [&](const Node& node) {
    if (!is_worker(node) && workers_only) return false;
    // A silent static host would keep the head for ever, which is worse than its claim.
    return down.purge ? !is_unknown_host(node) : !is_off(node);
  };
  if (outcome.kind != Outcome::Kind::incomplete) {
    outcome.require();
  } else if (std::ranges::any_of(cluster.nodes(), stayed)) {
    throw Error("cannot take the cluster down: " + outcome.cause);
  }
}

}  // namespace

void remove_own_workers(Cluster& cluster, Goal::Down down, const std::optional<std::string>& life) {
  // The head's own rights may be among the things that a purge removes.
  if (down.purge) down.nodes_only = true;
  take_down(cluster, down, true, life);
}

void remove_own_head(Cluster& cluster, const Goal::Down& down,
                     const std::optional<std::string>& life, const std::string& service) {
  if (cluster.spec().on_head) stay_down_after_boot(cluster, service);
  take_down(cluster, down, false, life);
}

}  // namespace clusterhost::scale
