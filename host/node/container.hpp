// The `docker` section, as bash for a node's host.
#pragma once

#include "fleet/cluster.hpp"

namespace clusterhost {

/// The targets of all mounts, from this computer and from buckets.
Strings mount_targets(const ClusterSpec& spec);

/// The settings that cannot change without a new container. Null for a recipe without one.
Json describe_container(const ClusterSpec& spec, const Recipe& recipe);

/// The engine and the name in a description, which are enough to reach its container.
std::optional<Container> described_container(const Json& description);

/// Where a mount is copied to on the host. With a container, that directory is bound into it, so
/// there is no second copy to go stale. The path is the one that Ray uses, so containers that Ray
/// made keep working.
std::string host_path(const ClusterSpec& spec, const Recipe& recipe, const Mount& mount);

/// Pulls the recipe's image, if it has one, and removes the container that `previous` describes.
std::string make_way_script(const ClusterSpec& spec, const Recipe& recipe, const Json& previous);
std::string start_container_script(const ClusterSpec& spec, const Recipe& recipe);
/// Succeeds if the container runs.
std::string container_runs_script(const Container& container);

/// A command that runs `script` in the container.
std::string in_container(const Container& container, const std::string& script,
                         bool on_terminal = false);
/// Where the node's commands run: in its container if it has one.
TransportPtr workplace(Cluster& cluster, const Node& node);
TransportPtr workplace(const Cluster& cluster, const Node& node, TransportPtr host);

}  // namespace clusterhost
