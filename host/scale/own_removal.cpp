#include "scale/own_removal.hpp"

#include "bundle/service.hpp"
#include "reconcile/reconciler.hpp"
#include "support/log.hpp"

namespace clusterhost::scale {
namespace {

struct CalledOff {};

void stay_down_after_boot(Cluster& cluster, const std::string& service) {
  try {
    if (const auto head = cluster.head()) Service(cluster, *head, service).skip_boot();
  } catch (const Error& error) {
    log::warning("{}", error.describe());  // It is no reason to keep the head running.
  }
}

bool take_down(Cluster& cluster, const OwnRemoval& removal, bool workers_only) {
  const Goal::Down& down = removal.down;
  std::exception_ptr doubt;
  const auto on_locked = [&] {
    try {
      return removal.is_wanted();
    } catch (const Error&) {
      doubt = std::current_exception();  // A `down` would go on after an error.
      return false;
    }
  };
  const auto before_removal = [&](const std::vector<Node>& nodes) {
    if (workers_only && !removal.may_go(nodes)) throw CalledOff{};
  };
  const bool is_on_head = cluster.spec().on_head.has_value();
  const Goal goal{
      .spec = cluster.spec(), .can = cluster.can(), .workers_only = workers_only, .down = down};
  const Outcome outcome = Reconciler(cluster, goal,
                                     {.purpose = removal.purpose,
                                      .authority = {.takes_over = is_on_head,
                                                    .is_standing = true,
                                                    .life = removal.life,
                                                    .head = removal.head,
                                                    .before_removal = before_removal},
                                      .on_locked = on_locked})
                              .converge();
  if (doubt) std::rethrow_exception(doubt);
  const auto stayed = [&](const Node& node) {
    if (!is_worker(node) && workers_only) return false;
    if (is_unknown_host(node)) return removal.awaited.contains(node.id);
    return down.purge || !is_off(node);
  };
  if (outcome.kind != Outcome::Kind::incomplete) {
    outcome.require();
  } else if (std::ranges::any_of(cluster.nodes(), stayed)) {
    throw Error("cannot take the cluster down: " + outcome.cause);
  }
  return outcome.kind != Outcome::Kind::yielded;
}

}  // namespace

bool remove_own_workers(Cluster& cluster, OwnRemoval removal) {
  // The head's own rights may be among the things that a purge removes.
  if (removal.down.purge) removal.down.nodes_only = true;
  try {
    return removal.is_wanted() && take_down(cluster, removal, true);
  } catch (const CalledOff&) {
    return false;
  }
}

bool remove_own_head(Cluster& cluster, const OwnRemoval& removal, const std::string& service) {
  if (!removal.is_wanted()) return false;
  if (cluster.spec().on_head) stay_down_after_boot(cluster, service);
  return take_down(cluster, removal, false);
}

}  // namespace clusterhost::scale
