#include <nlohmann/json.hpp>

#include "cli/output.hpp"
#include "plugin/discovery.hpp"

namespace clusterhost::cli {
namespace {

int list(const Invocation& call) {
  nlohmann::json entries = nlohmann::json::array();
  std::vector<Strings> rows{{"NAME", "VERSION", "ABI", "TYPES", "PATH"}};
  for (const auto& [plugin, origin] : discover_plugins(call.all("plugin"))) {
    entries.push_back({{"name", plugin.name},
                       {"version", plugin.version},
                       {"abi", plugin.abi},
                       {"types", plugin.types},
                       {"path", plugin.path.string()}});
    rows.push_back({plugin.name, plugin.version, plugin.abi, join(plugin.types, ","), plugin.path});
  }
  call.has("json") ? print_json({{"plugins", entries}}) : print(table(rows));
  return 0;
}

}  // namespace

Subcommands plugin_commands() {
  return {{.name = "plugin list", .summary = "List the provider plugins", .run = list}};
}

}  // namespace clusterhost::cli
