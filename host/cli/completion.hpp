#pragma once

#include <string>

namespace clusterhost::cli {

/// A script that completes commands, flags and file names. Throws for an unknown shell.
std::string completion_for(const std::string& shell);

}  // namespace clusterhost::cli
