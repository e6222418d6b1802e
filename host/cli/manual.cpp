#include "cli/help.hpp"
namespace clusterhost::cli {
Subcommands manual_commands() { return {}; }
}  // namespace clusterhost::cli
