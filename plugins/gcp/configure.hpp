// Portable wishes for one machine, in Compute Engine's words.
#pragma once

#include "api.hpp"

namespace clusterhost::gcp {

sdk::Configuration configure_machine(const sdk::Context& context,
                                     const sdk::ConfigureRequest& request);
std::vector<sdk::MachineType> list_offers(Api& api, const std::string& machine_type);

}  // namespace clusterhost::gcp
