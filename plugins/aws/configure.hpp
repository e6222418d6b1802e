// Portable wishes for one machine, in EC2's words.
#pragma once

#include "api.hpp"

namespace aws {

sdk::Configuration configure(const sdk::Context& context, const sdk::ConfigureRequest& request);
std::vector<sdk::MachineType> offers(Api& api, const std::string& machine_type);

}  // namespace aws
