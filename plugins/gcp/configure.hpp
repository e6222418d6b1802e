// A portable request for one machine, in Compute Engine's words.
#pragma once

#include "api.hpp"

namespace clusterhost::gcp {

Reply read_region(Api& api, const std::string& region);
/// Of a region's record.
Strings zones_of(const Json& region);
/// Lower for the better buy among the general-purpose series. All others come after those.
std::size_t series_rank(const std::string& machine_type);
/// The parts of a `node_config` that put another node in the same network, with the same logins.
Json surroundings(const Json& neighbor, bool same_region);

sdk::Configuration configure_machine(const sdk::Context& context,
                                     const sdk::ConfigureRequest& request);
std::vector<sdk::MachineType> list_offers(Api& api, const std::string& machine_type);

}  // namespace clusterhost::gcp
