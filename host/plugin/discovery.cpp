#include "plugin/discovery.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "plugin/abi_1_0.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

/// `place` is a directory of plugins, or one plugin.
std::vector<fs::path> plugins_in(const fs::path& place) {
  std::error_code unreadable;
  if (fs::is_regular_file(place, unreadable) || is_plugin_directory(place)) return {place};
  std::set<fs::path> shared_objects;
  std::set<fs::path> programs;
  for (const fs::path& path : fs::directory_iterator(place, unreadable)) {
    const std::string name = path.filename();
    if (path.extension() == ".so") {
      shared_objects.insert(path);
    } else if (!name.starts_with('.') && !name.starts_with('#') &&
               !name.ends_with('~') &&  // Editors' copies.
               (is_plugin_directory(path) || is_plugin_script(path))) {
      programs.insert(path);
    }
  }
  std::vector<fs::path> found(shared_objects.begin(), shared_objects.end());
  found.insert(found.end(), programs.begin(), programs.end());
  return found;
}

/// What was found, by the paths that were given and the type that was wanted.
auto& searches() {
  static std::map<std::pair<Strings, std::string>, std::vector<Plugin>> found;
  return found;
}

}  // namespace

fs::path user_plugin_dir() { return data_dir() / "plugins"; }

std::vector<Plugin> discover_plugins(const Strings& given, const std::string& wanted_type) {
  std::vector<Plugin> plugins;
  std::set<fs::path> seen;
  const auto add = [&](const fs::path& file, const char* origin, const std::string& type) {
    if (seen.insert(plain_path(file)).second) {
      plugins.push_back({read_manifest(file, type), origin});
    }
  };
  const auto search = [&](const fs::path& place, const char* origin) {
    for (const auto& file : plugins_in(place)) {
      try {
        add(file, origin, wanted_type);
      } catch (const Error& error) {
        static std::set<std::string> told;  // A command may search several times.
        if (told.insert(error.what()).second) log::warning("{}", error.describe());
      }
    }
  };

  for (const auto& file : given) {
    if (file.empty()) throw UsageError("--plugin needs a path");
    add(file, "--plugin", {});
  }
  for (const auto& place : split(environment("CLUSTERHOST_PLUGIN_PATH"), ':')) {
    search(place, "CLUSTERHOST_PLUGIN_PATH");
  }
  search(user_plugin_dir(), "user");
  search(installation_dir() / "lib/clusterhost/plugins", "installation");
  return plugins;
}

const Plugin* plugin_serving(const std::vector<Plugin>& plugins, const Json& provider) {
  const auto rank = [&](const Plugin& plugin) {
    return std::pair(plugin.origin == "--plugin",
                     rules_for(plugin.manifest.file_rules, provider).priority);
  };
  const Plugin* best = nullptr;
  for (const auto& plugin : plugins) {
    if (std::ranges::count(plugin.manifest.types, provider.value("type", "")) == 0) continue;
    if (!best || rank(plugin) > rank(*best)) best = &plugin;
  }
  return best;
}

const Plugin* plugin_for(const std::vector<Plugin>& plugins, const std::string& type) {
  return plugin_serving(plugins, {{"type", type}});
}

FileRules rules_of(const Manifest* plugin, const Json& provider) {
  const bool has_own = plugin && !plugin->file_rules.is_null();
  return rules_for(has_own ? plugin->file_rules : abi_1_0::file_rules(), provider);
}

RuleSource rules_from(const Strings& given) {
  return [given](const Json& provider) {
    const auto plugins = discover_plugins(given, provider.value("type", ""));
    const Plugin* plugin = plugin_serving(plugins, provider);
    return rules_of(plugin ? &plugin->manifest : nullptr, provider);
  };
}

RuleSource remembered_rules(const Strings& given) {
  return [given](const Json& provider) {
    const Plugin* plugin = remembered_plugin(given, provider);
    return rules_of(plugin ? &plugin->manifest : nullptr, provider);
  };
}

const Plugin* remembered_plugin(const Strings& given, const Json& provider) {
  const std::string type = provider.value("type", "");
  auto found = searches().find({given, type});
  if (found == searches().end()) {
    found = searches().insert({{given, type}, discover_plugins(given, type)}).first;
  }
  return plugin_serving(found->second, provider);
}

void forget_plugins() { searches().clear(); }

std::string controller_host_type(const std::vector<Plugin>& plugins) {
  for (const Plugin& plugin : plugins) {
    for (const auto& type : plugin.manifest.types) {
      if (rules_of(&plugin.manifest, {{"type", type}}).takes_controller_host) return type;
    }
  }
  throw UsageError("no plugin offers to put the controller on jobs.controller.host",
                   "name a provider in jobs.controller.resources.cloud");
}

Strings served_types(const std::vector<Plugin>& plugins) {
  std::set<std::string> types;
  for (const auto& plugin : plugins) {
    types.insert(plugin.manifest.types.begin(), plugin.manifest.types.end());
  }
  return {types.begin(), types.end()};
}

}  // namespace clusterhost
