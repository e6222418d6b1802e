#pragma once

#include "fleet/cluster.hpp"

namespace clusterhost {

/// Readies a running node for its removal: runs `stop_commands`, and clears what the cluster put on
/// a machine that lives on.
void vacate(Cluster& cluster, const Node& node);

}  // namespace clusterhost
