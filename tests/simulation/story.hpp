#pragma once

#include <cstdint>

#include "support/files.hpp"

namespace clusterhost::simulation {

/// Plays out one seed: users run commands and edit the file while things go wrong, and then all
/// calms down. Returns the first promise that was broken, or nothing. `dir` is for local state.
std::string play(std::uint64_t seed, const fs::path& dir);

}  // namespace clusterhost::simulation
