// A cluster that takes itself down: the workers first, since nothing would see to one that outlived
// the head. Both functions throw if a node stays.
#pragma once

#include "fleet/cluster.hpp"
#include "plan/goal.hpp"

namespace clusterhost::scale {

/// `life` is that of the cluster that is meant.
void remove_own_workers(Cluster& cluster, Goal::Down down, const std::optional<std::string>& life);

/// Ends this process if it runs on the head. `service` is not to come back if that machine boots.
void remove_own_head(Cluster& cluster, const Goal::Down& down,
                     const std::optional<std::string>& life, const std::string& service);

}  // namespace clusterhost::scale
