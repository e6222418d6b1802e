#include "plugin/discovery.hpp"

#include <algorithm>
#include <set>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

/// `place` is a directory of plugins, or one plugin.
std::set<fs::path> shared_objects(const fs::path& place) {
  std::error_code unreadable;
  if (fs::is_regular_file(place, unreadable)) return {place};
  std::set<fs::path> files;
  for (const auto& entry : fs::directory_iterator(place, unreadable)) {
    if (entry.path().extension() == ".so") files.insert(entry.path());
  }
  return files;
}

}  // namespace

fs::path user_plugin_dir() { return data_dir() / "plugins"; }

std::vector<Plugin> discover_plugins(const Strings& given) {
  std::vector<Plugin> plugins;
  std::set<fs::path> seen;
  const auto add = [&](const fs::path& file, const char* origin) {
    if (seen.insert(fs::absolute(file).lexically_normal()).second) {
      plugins.push_back({read_manifest(file), origin});
    }
  };
  const auto search = [&](const fs::path& place, const char* origin) {
    for (const auto& file : shared_objects(place)) {
      try {
        add(file, origin);
      } catch (const Error& error) {
        log::warning("{}", error.describe());
      }
    }
  };

  for (const auto& file : given) {
    if (file.empty()) throw UsageError("--plugin needs a path");
    add(file, "--plugin");
  }
  for (const auto& place : split(environment("CLUSTERHOST_PLUGIN_PATH"), ':')) {
    search(place, "CLUSTERHOST_PLUGIN_PATH");
  }
  search(user_plugin_dir(), "user");
  search(installation_dir() / "lib/clusterhost/plugins", "installation");
  return plugins;
}

const Plugin* plugin_for(const std::vector<Plugin>& plugins, const std::string& type) {
  for (const auto& plugin : plugins) {
    const Strings& types = plugin.manifest.types;
    if (std::find(types.begin(), types.end(), type) != types.end()) return &plugin;
  }
  return nullptr;
}

Strings served_types(const std::vector<Plugin>& plugins) {
  std::set<std::string> types;
  for (const auto& plugin : plugins) {
    types.insert(plugin.manifest.types.begin(), plugin.manifest.types.end());
  }
  return {types.begin(), types.end()};
}

}  // namespace clusterhost
