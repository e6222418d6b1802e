// What the head's own role may do.
#pragma once

#include <set>

#include "prepare.hpp"

namespace aws {

/// `provider.manages_clusters`.
std::string managed_prefix(const Api& api);

/// What the autoscaler calls, and only on this cluster's instances; and what a jobs controller
/// calls, only on the clusters that it manages.
Json head_policy(const Api& api, const std::vector<Draft>& drafts, const std::string& own_profile,
                 const std::set<std::string>& worker_roles);

}  // namespace aws
