#pragma once

#include "cli/command.hpp"
#include "plugin/manifest.hpp"

namespace clusterhost::cli {

/// The plugin that the first argument names: by its path, its name or a type that it serves.
Manifest plugin_argument(const Invocation& call);

Subcommand plugin_new_command();
Subcommand plugin_check_command();

}  // namespace clusterhost::cli
