#include "node/head.hpp"

#include <clusterhost/wire.hpp>

#include "node/container.hpp"
#include "node/scripts.hpp"
#include "support/digest.hpp"

namespace clusterhost {
namespace {

/// Ray wants every top-level key, and every node type that is in use.
Json readonly_config(Cluster& cluster) {
  const ClusterSpec& spec = cluster.spec();
  // Even read-only, Ray drains nodes that are idle or above a maximum. That is ours to do.
  constexpr int unlimited = 1'000'000;
  Json config{{"cluster_name", spec.name},
              {"max_workers", unlimited},
              {"upscaling_speed", spec.upscaling_speed},
              {"idle_timeout_minutes", unlimited},
              {"provider",
               {{"type", "readonly"},
                {"use_node_id_as_ip", true},
                {"disable_node_updaters", true},
                {"disable_launch_config_check", true}}},
              {"head_node_type", spec.head_type},
              {"file_mounts_sync_continuously", false}};
  for (const char* key : {"auth", "docker", "file_mounts"}) config[key] = Json::object();
  for (const char* key :
       {"cluster_synced_files", "rsync_exclude", "rsync_filter", "initialization_commands",
        "setup_commands", "head_setup_commands", "worker_setup_commands", "head_start_ray_commands",
        "worker_start_ray_commands"}) {
    config[key] = Json::array();
  }

  for (const auto& [name, type] : spec.node_types) {
    Json resources = Json::object();
    for (const auto& [resource, amount] : cluster.resources(name, 0, false)) {
      resources[resource] = static_cast<long long>(amount);
    }
    config["available_node_types"][name] = {{"node_config", Json::object()},
                                            {"resources", resources},
                                            {"min_workers", 0},
                                            {"max_workers", unlimited}};
  }
  return config;
}

/// Runs `script` where Ray runs. A container that is not running has no Ray.
std::string beside_ray(const ClusterSpec& spec, const ScriptCall& call) {
  const auto& container = spec.head.container;
  if (!container) return call.text();
  return fmt::format("if {}; then printf %s {} | {}; fi", container_runs_script(*container),
                     shell_quote(sized(call.text())), in_container(*container, run_input));
}

}  // namespace

void end_ray_autoscaler(Cluster& cluster, const Node& head) {
  cluster.reach(head).host->check("end Ray's own autoscaler",
                                  beside_ray(cluster.spec(), {scripts::end_ray_autoscaler}));
}

std::string equip_head(Cluster& cluster, const Node& head) {
  const std::string config =
      "# Written by clusterhost (version 1), which scales this cluster. Ray only reports.\n" +
      sdk::to_text(readonly_config(cluster));
  const ClusterSpec& spec = cluster.spec();
  const std::string dir = cluster.relative_node_dir(head);
  const std::string name_entry = "\"cluster_name\":" + sdk::to_text(spec.name);
  const Route route = cluster.reach(head);
  const bool has_ssh = route.ssh || (spec.on_head && !spec.auth.private_key.empty());
  const ScriptCall call{scripts::equip_head,
                        {dir, beside_ray(spec, {scripts::configure_ray, {dir, config, name_entry}}),
                         has_ssh ? instance_of(head) : "", "clusterhost:" + slug(spec.name)}};
  const Strings lines = split(route.host->check("equip the head", call), '\n');
  return has_ssh && !lines.empty() ? lines.back() : "";
}

std::string with_own_ray_config(const Cluster& cluster, const Node& head, std::string command) {
  const std::string name = "/ray_bootstrap_config.yaml";
  const std::string dir = "/" + cluster.relative_node_dir(head);
  for (const std::string home : {"~", "$HOME", "${HOME}"}) {
    for (std::size_t at = 0; (at = command.find(home + name, at)) != std::string::npos; ++at) {
      const bool has_suffix = command[at + home.size() + name.size()] == '.';
      if (!has_suffix) command.insert(at + home.size(), dir);
    }
  }
  return command;
}

void trust_key(Transport& node, const std::string& key) {
  node.check("authorise the cluster key", ScriptCall{scripts::trust_key, {key}});
}

}  // namespace clusterhost
