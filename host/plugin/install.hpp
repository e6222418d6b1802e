// Plugins in the user's own directory.
#pragma once

#include <optional>

#include "plugin/process.hpp"

namespace clusterhost {

/// Loads the plugin, and asks what it offers for a `provider` section that holds only `type`.
sdk::Description describe_plugin(const Manifest& plugin, const std::string& type);

/// Installs a file or an HTTPS URL as NAME.so, in place of any plugin of that name. It is not run
/// until it has matched `sha256`, which a URL needs, and nothing changes unless it then loads.
Manifest install_plugin(const std::string& source, const std::optional<std::string>& sha256);

/// The file that `install_plugin` made for `name`, even if it is damaged. Nothing if there is none.
std::optional<std::filesystem::path> installed_file(const std::string& name);

}  // namespace clusterhost
