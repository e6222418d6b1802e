#pragma once

#include "cli/cluster_access.hpp"

namespace clusterhost::cli {

/// Plans, asks and applies, as `up` does with this command line's flags.
void bring_up(const Invocation& call, Cluster& cluster);

}  // namespace clusterhost::cli
