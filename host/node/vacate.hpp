#pragma once

#include "fleet/cluster.hpp"

namespace clusterhost {

/// Has a worker refuse users' new commands, which its removal would cut short. It is only a
/// courtesy, so a failure is no error.
void turn_users_away(Cluster& cluster, const Node& worker);

/// Readies a running node for its removal: runs `stop_commands`, and clears what the cluster put on
/// a machine that lives on. `check` is called before each of the two, and throws to prevent it.
/// Returns whether the node was seen to share its home.
bool vacate(Cluster& cluster, const Node& node, bool runs_commands,
            const std::function<void()>& check);

}  // namespace clusterhost
