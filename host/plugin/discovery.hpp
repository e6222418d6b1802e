#pragma once

#include "config/file_rules.hpp"
#include "plugin/manifest.hpp"

namespace clusterhost {

struct Plugin {
  Manifest manifest;
  std::string origin;  ///< "--plugin", "CLUSTERHOST_PLUGIN_PATH", "user" or "installation".
};

/// Where `plugin install` puts plugins.
std::filesystem::path user_plugin_dir();

/// All plugins, in the order that decides which one serves a type: those `given` with --plugin,
/// then CLUSTERHOST_PLUGIN_PATH, the user's directory and the installation. In each directory,
/// shared objects come before programs, and then file names decide. A damaged file is an error if
/// it was given, and otherwise a warning. For `wanted_type`, see read_manifest.
std::vector<Plugin> discover_plugins(const Strings& given, const std::string& wanted_type = {});

/// The plugin that serves a `provider` section, or null. Of those that list its type, one given
/// with --plugin wins, then the highest priority, and then the first.
const Plugin* plugin_serving(const std::vector<Plugin>& plugins, const sdk::Json& provider);
/// The same for a section that holds only `type`.
const Plugin* plugin_for(const std::vector<Plugin>& plugins, const std::string& type);

/// The rules for a section that `plugin` serves, or that none does.
FileRules rules_of(const Manifest* plugin, const sdk::Json& provider);
/// The rules of whichever plugin serves a section. `given` are the paths from --plugin.
RuleSource rules_from(const Strings& given);

/// The same, and the plugin that serves a section or null, from one search for each type. Searching
/// is much of what a short command costs.
RuleSource remembered_rules(const Strings& given);
const Plugin* remembered_plugin(const Strings& given, const sdk::Json& provider);

/// For a process that lives long enough to see plugins come and go.
void forget_plugins();

/// The provider type of a controller for which the settings name only a host.
std::string controller_host_type(const std::vector<Plugin>& plugins);

/// The provider types that `plugins` serve, sorted.
Strings served_types(const std::vector<Plugin>& plugins);

}  // namespace clusterhost
