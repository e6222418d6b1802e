// Where a node is not a whole machine of the cluster's, ordinary commands could harm other work.
#pragma once

#include "config/cluster_file.hpp"

namespace clusterhost {

/// For nodes on the user's computer: reports `ray stop`, containers, and paths outside a node's
/// home.
void guard_file(ClusterFile& file);
/// The same for a command or a destination on the command line. They throw UsageError.
void guard_command(const std::string& command);
void guard_path(const std::string& path);

/// Where nodes only share hosts with other work, `ray stop` and fixed ports get a warning.
void warn_of_neighbours(ClusterFile& file);

/// On a static host, a plain `tmux new` shares one server with the user's own sessions. A release
/// finds processes by what they inherit, and so cannot tell that server's sessions apart.
void warn_of_tmux(ClusterFile& file);
void warn_of_tmux(ClusterFile& file, const std::string& command, Strings path);
void warn_of_tmux(const std::string& command);

}  // namespace clusterhost
