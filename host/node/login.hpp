#pragma once

#include "fleet/cluster.hpp"

namespace clusterhost {

/// Connects, and keeps trying until `deadline` while the node may still be booting. If that takes a
/// command, `look` may send one that is needed anyway. It must change nothing.
Route await_login(Cluster& cluster, const Node& node, Clock::time_point deadline,
                  const std::function<void()>& look = {});

}  // namespace clusterhost
