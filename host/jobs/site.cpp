#include "jobs/site.hpp"

#include <cmath>

#include "fleet/recorder.hpp"
#include "plugin/discovery.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost::jobs {
namespace {

constexpr double gib = 1024.0 * 1024 * 1024;

/// Short, unique and without a dash, so that one owner's prefix never covers another's jobs.
std::string owner(const ControllerSettings& settings) {
  const std::string name = settings.name.empty() ? user_name() : settings.name;
  std::string plain;
  for (const unsigned char c : name) {
    if (std::isalnum(c) && plain.size() < 16) plain += static_cast<char>(std::tolower(c));
  }
  return plain == name ? name : plain + sha256(name).substr(0, 8);
}

/// The user's file, if it is of the provider `type`.
const ClusterSpec* model_of(const Preferences& preferences, const std::string& type) {
  return preferences.file && preferences.file->spec.provider_type == type ? &preferences.file->spec
                                                                          : nullptr;
}

/// The `node_config` of the head in the user's file, if that is of the site's provider.
Json neighbor_of(const Preferences& preferences, const Site& site) {
  const ClusterSpec* model = model_of(preferences, site.provider.at("type"));
  return model && model->node_types.contains(model->head_type)
             ? model->node_types.at(model->head_type).node_config
             : Json::object();
}

ProviderClient open_site(const Preferences& preferences, const Site& site) {
  const std::string type = site.provider.at("type");
  const Manifest plugin = find_plugin(site.provider, preferences.plugins);
  return {
      plugin,
      {preferences.name(), type, site.provider, site.auth, state_dir() / "plugins" / plugin.name},
      nullptr};
}

/// Of a provider that cannot translate resources, the controller is a machine like the job's head.
sdk::Configuration configure(const Preferences& preferences, const Site& site, const Size& size) {
  const ControllerSettings& settings = preferences.settings.controller;
  ProviderClient provider = open_site(preferences, site);
  const std::string& type = provider.type();
  if (provider.can().configure) {
    return provider.configure({.region = settings.region,
                               .zone = settings.zone,
                               .host = site.host,
                               .machine_type = size.instance_type,
                               .disk_size = size.disk_size,
                               .neighbor = neighbor_of(preferences, site),
                               .manages = preferences.job_prefix()});
  }
  if (provider.can().desired_state) {
    throw UsageError(fmt::format("the {} provider cannot make a controller", type),
                     "name another in jobs.controller.resources.cloud");
  }
  if (!(settings.region + settings.zone + settings.host).empty()) {
    throw UsageError(fmt::format("the {} provider cannot place a controller by region, zone or "
                                 "host",
                                 type),
                     "remove those from " + preferences.settings.path.string());
  }
  return {.provider = site.provider, .node_config = neighbor_of(preferences, site)};
}

/// Allocations expire, and a controller must outlast its jobs. So it goes where the provider's
/// commands run: on the login node, or else on this computer.
std::optional<Site> site_beside_queue(const Preferences& preferences) {
  const ClusterFile& file = *preferences.file;
  const Site of_job{file.spec.provider, file.resolved.at("auth")};
  const sdk::Capabilities can = open_site(preferences, of_job).can();
  if (!can.queues || !can.shares_hosts) return std::nullopt;
  const auto cluster = open_plain(preferences, plain_file(preferences.name(), of_job));
  if (cluster->list(); cluster->head()) return std::nullopt;  // An earlier setting put it there.
  Site site{.provider = {{"type", controller_host_type(discover_plugins(preferences.plugins))}}};
  if (const auto hop = cluster->ssh().hop()) {
    site.host = hop->target.host;
    site.auth = of_job.auth;
    if (!hop->target.user.empty()) site.auth["ssh_user"] = hop->target.user;
    if (hop->target.port != 0) site.auth["ssh_port"] = hop->target.port;
  }
  return site;
}

/// Throws if `site` is this computer for want of a login node, and nothing lasts here.
void require_lasting(const Preferences& preferences, const Site& site) {
  if (!preferences.file || !site.host.empty() || !preferences.settings.controller.cloud.empty() ||
      model_of(preferences, site.provider.at("type"))) {
    return;
  }
  open_site(preferences, {preferences.file->spec.provider, preferences.file->resolved.at("auth")})
      .configure({.host = "localhost"});
}

Size size_of(const sdk::MachineType& offer, int disk_size) {
  const auto amount = [&](const char* name) {
    return offer.resources.contains(name) ? offer.resources.at(name) : 0;
  };
  return {amount("CPU"), amount("memory") / gib, disk_size, offer.name};
}

bool fits(const ControllerSettings& settings, const Size& size) {
  return (!settings.cpus || settings.cpus->admits(size.cpus)) &&
         (!settings.memory || settings.memory->admits(size.memory));
}

double distance(const std::optional<Amount>& wanted, double offered) {
  return !wanted || wanted->admits(offered) ? 0 : std::abs(std::log(offered / wanted->value));
}

std::string with_details(const std::string& type,
                         const std::vector<std::pair<const char*, std::string>>& details) {
  Strings given;
  for (const auto& [key, value] : details) {
    if (!value.empty()) given.push_back(fmt::format("{}={}", key, value));
  }
  return given.empty() ? type : fmt::format("{} ({})", type, join(given, ", "));
}

std::string describe(const ControllerSettings& settings, const Site& site) {
  const auto text = [](const std::optional<Amount>& it) { return it ? it->text() : ""; };
  return with_details(settings.cloud.empty() ? site.provider.value("type", "") : settings.cloud,
                      {{"host", settings.host},
                       {"region", settings.region},
                       {"zone", settings.zone},
                       {"instance_type", settings.instance_type},
                       {"cpus", text(settings.cpus)},
                       {"memory", text(settings.memory)},
                       {"disk_size", std::to_string(settings.disk_size)}});
}

}  // namespace

std::string Preferences::name() const { return "jobs-controller-" + owner(settings.controller); }
std::string Preferences::job_prefix() const { return "job-" + owner(settings.controller) + "-"; }

Preferences read_preferences(const Strings& plugins) {
  Preferences preferences{read_settings(), plugins};
  ControllerSettings& settings = preferences.settings.controller;
  if (!settings.host.empty() && settings.cloud.empty()) {
    settings.cloud = controller_host_type(discover_plugins(plugins));
  }
  return preferences;
}

std::optional<Site> wanted_site(const Preferences& preferences) {
  const ControllerSettings& settings = preferences.settings.controller;
  if (settings.cloud.empty() && !preferences.file) return std::nullopt;
  const std::string type =
      settings.cloud.empty() ? preferences.file->spec.provider_type : settings.cloud;
  Site site{.provider = {{"type", type}}, .host = settings.host};
  const ClusterSpec* model = model_of(preferences, type);
  if (model) site.provider = model->provider;
  if (model || (preferences.file && !site.host.empty()))
    site.auth = preferences.file->resolved.at("auth");
  if (settings.cloud.empty()) site = site_beside_queue(preferences).value_or(site);
  sdk::Configuration configuration = configure(preferences, site, {});
  site.provider = std::move(configuration.provider);
  site.auth.merge_patch(configuration.auth);
  site.auth.erase("authorized_keys");  // Colleagues are let in to one cluster, not to all jobs.
  site.region = configuration.region;
  return site;
}

Size choose_size(const Preferences& preferences, const Site& site) {
  const ControllerSettings& settings = preferences.settings.controller;
  require_lasting(preferences, site);
  std::vector<Size> sizes;
  for (const auto& offer : open_site(preferences, site).offers(settings.instance_type)) {
    sizes.push_back(size_of(offer, settings.disk_size));
  }
  if (sizes.empty()) {
    if (!settings.has_size) return {};
    if (!settings.instance_type.empty()) {
      throw UsageError(
          fmt::format("{} has no instance_type {}", describe(site, {}), settings.instance_type),
          "change it in " + preferences.settings.path.string());
    }
    throw UsageError(fmt::format("{} has no machine sizes to choose from", describe(site, {})),
                     "remove cpus, memory, disk_size and instance_type from " +
                         preferences.settings.path.string());
  }
  const Size best = std::ranges::min(sizes, {}, [&](const Size& size) {
    return std::tuple(distance(settings.cpus, size.cpus) + distance(settings.memory, size.memory),
                      size.cpus, size.memory);
  });
  if (fits(settings, best)) return best;
  throw UsageError(
      fmt::format("no machine fits the controller's settings\nRequested: {}\nClosest: {}",
                  describe(settings, site), describe(site, best)),
      "change jobs.controller.resources in " + preferences.settings.path.string());
}

Json node_config_for(const Preferences& preferences, const Site& site, const Size& size) {
  return configure(preferences, site, size).node_config;
}

Json plain_file(const std::string& name, const Site& site, const Size& size,
                const Json& node_config) {
  Json file{{"cluster_name", name}, {"provider", site.provider},
            {"auth", site.auth},    {"docker", Json::object()},
            {"max_workers", 0},     {"head_node_type", size.type_name()}};
  file["available_node_types"][size.type_name()]["node_config"] = node_config;
  for (const char* key :
       {"initialization_commands", "setup_commands", "head_setup_commands",
        "head_start_ray_commands", "worker_start_ray_commands", "stop_commands"}) {
    file[key] = Json::array();
  }
  return file;
}

std::unique_ptr<Cluster> open_plain(const Preferences& preferences, const Json& file) {
  ClusterFile parsed = parse_cluster_file(file.dump(), "the controller's cluster file",
                                          rules_from(preferences.plugins));
  for (auto& [name, type] : parsed.spec.node_types) type.written_config = Json::object();
  auto cluster = open_file(parsed, preferences.plugins);
  parsed.plugins = preferences.plugins;
  if (parsed.spec.name == preferences.name()) {
    Recorder::attach(*cluster, parsed, {.is_controller = true});
  }
  cluster->ssh().keep_hops(preferences.settings.keep_connections);
  return cluster;
}

void share_login(Cluster& controller, const Site& site) {
  if (!site.host.empty()) controller.ssh().set_hops(SshPool::Hops::all);
}

std::string describe(const Site& site, const Size& size, const std::string& zone) {
  const auto text = [](double amount) { return amount > 0 ? fmt::format("{:g}", amount) : ""; };
  return with_details(site.provider.value("type", ""), {{"host", site.host},
                                                        {"region", site.region},
                                                        {"zone", zone},
                                                        {"instance_type", size.instance_type},
                                                        {"cpus", text(size.cpus)},
                                                        {"memory", text(size.memory)},
                                                        {"disk_size", text(size.disk_size)}});
}

void require_match(const Preferences& preferences, const Site& site, const Node& head) {
  const ControllerSettings& settings = preferences.settings.controller;
  const Size size = Size::of(head);
  const auto agrees = [](const std::string& wanted, const std::string& actual) {
    return wanted.empty() || wanted == actual;
  };
  const bool is_in_place = agrees(settings.cloud, site.provider.value("type", "")) &&
                           agrees(settings.host, site.host) &&
                           (site.region.empty() || agrees(settings.region, site.region)) &&
                           (head.zone.empty() || agrees(settings.zone, head.zone));
  const bool is_big_enough = size.cpus > 0
                                 ? fits(settings, size) && size.disk_size >= settings.disk_size &&
                                       agrees(settings.instance_type, size.instance_type)
                                 : !settings.has_size;
  if (is_in_place && is_big_enough) return;
  throw Error(
      fmt::format("the controller does not satisfy the settings, so nothing was launched\n"
                  "Requested: {}\nExisting: {}",
                  describe(settings, site), describe(site, size, head.zone)),
      fmt::format("remove it, with its history, by `clusterhost controller down`; or change {}",
                  preferences.settings.path.string()));
}

}  // namespace clusterhost::jobs
