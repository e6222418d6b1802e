// Who owns a cluster, and who may change it.
#pragma once

#include "fleet/cluster.hpp"

namespace clusterhost {

/// The `owner` setting, or else the user's name, as a value of tag::owner.
const std::string& own_name();

/// Why `owner` may not change the cluster of the last listing, judged by its head. Empty if nothing
/// speaks against it. A static head that the file names is then recorded as ours.
std::string why_not_ours(Cluster& cluster, const std::string& owner);
/// The stricter check before a removal: if the cluster has another owner, one of their nodes must
/// accept our key. Returns why it is refused, or nothing.
std::string why_not_shared(Cluster& cluster, const std::string& owner);
/// Warns before a removal. On a shared account, a colleague's cluster takes our key whether or not
/// they meant to share it.
void name_other_owner(const Cluster& cluster, const std::string& own);

}  // namespace clusterhost
