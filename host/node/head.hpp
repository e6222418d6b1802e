// What the head holds for the whole cluster: the cluster key, and Ray's view of it.
#pragma once

#include "fleet/cluster.hpp"

namespace clusterhost {

/// Ends an autoscaler that Ray's launcher left on the head, which would undo our changes, and
/// leaves the rest of Ray running.
void end_ray_autoscaler(Cluster& cluster, const Node& head);

/// Does that, writes ~/ray_bootstrap_config.yaml so that Ray's autoscaler only reports, and makes
/// the cluster key if this head has none. Returns its public line; nothing if the head has no SSH.
std::string equip_head(Cluster& cluster, const Node& head);

/// Heads may share a home, so each has a copy of that file. This makes a start command name it.
std::string with_own_ray_config(const Cluster& cluster, const Node& head, std::string command);

/// Makes `key` the cluster's only line in ~/.ssh/authorized_keys.
void trust_key(Transport& node, const std::string& key);

}  // namespace clusterhost
