// Whether launches are sure to fail, found out before any node makes way for them.
#pragma once

#include "api.hpp"
#include "common/preview.hpp"

namespace clusterhost::gcp {

/// Looks up what the launches name, as Google has no dry run. Throws `invalid` if one must fail.
void check_launches(Api& api, std::span<const sdk::LaunchRequest> launches, SkippedChecks& skipped);

}  // namespace clusterhost::gcp
