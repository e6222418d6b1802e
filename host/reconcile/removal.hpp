#pragma once

#include "node/lock.hpp"

namespace clusterhost {

struct Removal {
  Node node;
  bool keeps_disk = false;
};

/// Whether `down` stops this node rather than terminating it.
bool keeps_disk(const sdk::Capabilities& can, const Node& node);

struct RemovalResult {
  std::set<NodeId> refused;  ///< The provider did not remove these.
  Strings problems;          ///< One for each of those, and for each clean-up that failed.
};

/// Runs the nodes' `stop_commands`, clears what the cluster put on machines that live on, and then
/// stops or terminates them. A node that cannot be cleaned up is removed all the same.
RemovalResult remove_nodes(Cluster& cluster, const std::vector<Removal>& removals);

}  // namespace clusterhost
