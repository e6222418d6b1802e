// Who may log in to a node, and what the head may do: key pairs and the instance profile.
#pragma once

#include <set>

#include "prepare.hpp"

namespace aws {

/// The private key of each key pair that Ray made from this computer, in Ray's order of preference.
/// None if the file names a key of its own.
std::vector<std::pair<std::string, std::string>> ray_keys(const Api& api);

void provide_key_pair(Api& api, std::vector<Draft>& drafts, const sdk::PrepareRequest& request);
void remove_key_pairs(Api& api);

/// The roles in the instance profiles that the drafts name. Throws if one is missing.
std::set<std::string> given_roles(Api& api, const std::vector<Draft>& drafts);
void provide_instance_profile(Api& api, std::vector<Draft>& drafts,
                              const sdk::PrepareRequest& request);
void remove_instance_profile(Api& api);

}  // namespace aws
