// A cluster that takes itself down: the workers first, since nothing would see to one that outlived
// the head. Both functions throw if a node stays, and are false if the removal was called off.
#pragma once

#include "fleet/cluster.hpp"
#include "plan/goal.hpp"

namespace clusterhost::scale {

struct OwnRemoval {
  std::string purpose = "down";  ///< For the lock.
  Goal::Down down;
  // Which cluster is meant. See RemovalGate::Authority.
  std::optional<std::string> life;
  std::string head;
  /// Static hosts that keep the head while they are silent, so that it can release them later. Any
  /// other silent host may never have been the cluster's, and would keep the head for ever.
  std::set<NodeId> awaited;
  /// Asked first, and again under the lock: a client may have taken the cluster back in between.
  std::function<bool()> is_wanted = [] { return true; };
  /// Asked about workers just before their turn, which may come minutes after the others'.
  std::function<bool(const std::vector<Node>&)> may_go = [](const auto&) { return true; };
};

bool remove_own_workers(Cluster& cluster, OwnRemoval removal);

/// Ends this process if it runs on the head. `service` is not to come back if that machine boots.
bool remove_own_head(Cluster& cluster, const OwnRemoval& removal, const std::string& service);

}  // namespace clusterhost::scale
