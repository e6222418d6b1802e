// A portable request for one machine, in EC2's words.
#pragma once

#include "api.hpp"

namespace aws {

/// `region`, or else that of `zone`, of the section or of the user's settings. It may be empty.
std::string implied_region(const Json& provider, const std::string& region,
                           const std::string& zone);
/// Lower for the better buy among the general-purpose families. All others come after those.
std::size_t family_rank(const std::string& instance_type);
/// What places a node in the user's network, and what the user may lack the rights to make.
Json surroundings(const Json& neighbor);

sdk::Configuration configure(const sdk::Context& context, const sdk::ConfigureRequest& request);
std::vector<sdk::MachineType> offers(Api& api, const std::string& machine_type);

}  // namespace aws
