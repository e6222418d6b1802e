#pragma once

#include "reconcile/removal.hpp"

namespace clusterhost {

struct TeardownOptions {
  bool workers_only = false;
  bool keep_min_workers = false;
  bool purge = false;  ///< Terminate stopped nodes too, and remove what `prepare` made.
  bool stop = false;   ///< Stop nodes, if the provider can, even where the file would not.
  Duration lock_patience = 5s;
};

/// What `down` would do to the last listing's nodes. Unreachable ones are left out.
std::vector<Removal> plan_teardown(Cluster& cluster, const TeardownOptions& options);

struct TeardownResult {
  NodeIds terminated;
  NodeIds stopped;   ///< By this call or before it.
  Strings problems;  ///< Each node that remains against the request, and each failed clean-up.
};

/// Removes nodes, and lists again until none is left. It goes on past a node that it cannot remove.
/// `on_locked` is given the head once nothing else can change the cluster.
TeardownResult tear_down(Cluster& cluster, const TeardownOptions& options,
                         const std::function<void(const Node&)>& on_locked = {});

}  // namespace clusterhost
