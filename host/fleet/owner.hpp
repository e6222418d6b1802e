// Whose a cluster is.
#pragma once

#include "fleet/cluster.hpp"

namespace clusterhost {

/// The `owner` setting, or else the user's name, as a value of tag::owner.
const std::string& own_name();

/// Why the last listing's cluster is not `owner`'s to change, naming whose it is. Empty if it is,
/// and then a static head is noted in this computer's records.
std::string why_not_ours(Cluster& cluster, const std::string& owner);
/// The same where no head can answer for it: another owner's nodes have to let us in.
std::string why_not_shared(Cluster& cluster, const std::string& owner);

}  // namespace clusterhost
