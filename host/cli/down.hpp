#pragma once

#include "cli/cluster_access.hpp"
#include "reconcile/teardown.hpp"

namespace clusterhost::cli {

/// Tears the cluster down without asking, and says what remains. Throws if that is against the
/// request.
TeardownResult take_down(Cluster& cluster, const TeardownOptions& options);

}  // namespace clusterhost::cli
