// Where the controller is, and on what machine.
#pragma once

#include "config/settings.hpp"
#include "jobs/order.hpp"
#include "jobs/size.hpp"

namespace clusterhost::jobs {

/// The inputs from which a command finds or makes the controller.
struct Preferences {
  Settings settings;
  Strings plugins;  ///< From --plugin.
  /// A job's file, or that of --provider. Its provider and `auth` are the controller's defaults.
  std::optional<ClusterFile> file;

  /// The controller's cluster name.
  std::string name() const;
  /// How the names of its jobs' clusters begin.
  std::string job_prefix() const;
};

/// From the user's settings. `plugins` are the paths from --plugin.
Preferences read_preferences(const Strings& plugins);

/// Enough to find the controller.
struct Site {
  Json provider = Json::object();
  Json auth = Json::object();
  std::string region;
  std::string host;
};

/// Where the settings and the file put the controller. Nothing if neither names a provider.
std::optional<Site> wanted_site(const Preferences& preferences);
/// The smallest machine that satisfies the settings. Throws, with the closest, if none does.
Size choose_size(const Preferences& preferences, const Site& site);
Json node_config_for(const Preferences& preferences, const Site& site, const Size& size);

/// A cluster file, in JSON, for the one node `name` that has nothing to set up.
Json plain_file(const std::string& name, const Site& site, const Size& size = {},
                const Json& node_config = Json::object());
/// Opens such a file. No difference in `node_config` makes a plan replace its node.
std::unique_ptr<Cluster> open_plain(const Preferences& preferences, const Json& file);
/// A host of the user's is often the login node, whose one login then serves the controller too.
void share_login(Cluster& controller, const Site& site);

/// "aws (region=us-west-2, cpus=4, ...)".
std::string describe(const Site& site, const Size& size, const std::string& zone = {});
/// Throws, showing both, unless the controller `head` satisfies the settings.
void require_match(const Preferences& preferences, const Site& site, const Node& head);

}  // namespace clusterhost::jobs
