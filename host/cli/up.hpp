#pragma once

#include "cli/cluster_access.hpp"

namespace clusterhost::cli {

/// For --start: does as `up -y` with this command line's flags, unless the last listing has a head
/// that is ready. The cluster keeps the variables that are not `given`.
void start_if_need_be(const Invocation& call, Cluster& cluster, const Variables& given,
                      bool always = false);
/// For --stop, before the command.
void warn_of_stop(const Invocation& call, const Cluster& cluster);
/// For --stop. `node` is one that the command ran on.
void stop_after_command(Cluster& cluster, const Node& node);

}  // namespace clusterhost::cli
