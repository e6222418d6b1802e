// Whether launches are sure to fail, found out before any node makes way for them.
#pragma once

#include "launch.hpp"

namespace aws {

/// Returns warnings, or throws `invalid`. Creates nothing.
Strings preview(Api& api, Instances& instances, const Launcher& launcher,
                std::span<const sdk::LaunchRequest> launches);

}  // namespace aws
