#include "node/head.hpp"

#include <clusterhost/wire.hpp>

#include "node/container.hpp"
#include "node/scripts.hpp"
#include "support/digest.hpp"

namespace clusterhost {
namespace {

// Ray's autoscaler rereads the file, and would terminate the workers on reading ours. SIGKILL,
// since on SIGTERM it may take them with it.
constexpr const char* end_autoscaler_script = R"sh(
config=~/ray_bootstrap_config.yaml
if [[ -e $config ]] && ! grep -q '^# Written by clusterhost' "$config"; then
  for file in $(grep -lsE 'autoscaler/(_private|v2)/monitor\.py' /proc/[0-9]*/cmdline); do
    [[ -O $file ]] && grep -qs 'ray_bootstrap_config\.yaml' "$file" || continue
    pid=${file//[^0-9]/}
    kill -KILL "$pid"
    for _ in {1..100}; do grep -qs . "$file" || continue 2; sleep 0.1; done
    echo "Ray's autoscaler (process $pid) does not end" >&2
    exit 1
  done
  cp -p "$config" "$config.before-clusterhost" || exit
fi
)sh";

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
std::string beside_ray(const ClusterSpec& spec, const std::string& script) {
  const auto& container = spec.head.container;
  if (!container) return "(" + script + "\n) || exit\n";
  return fmt::format("if {}; then printf %s {} | {} || exit; fi\n",
                     container_runs_script(*container), shell_quote(sized(script)),
                     in_container(*container, run_input));
}

}  // namespace

void end_ray_autoscaler(Cluster& cluster, const Node& head) {
  cluster.reach(head).host->check("end Ray's own autoscaler",
                                  beside_ray(cluster.spec(), end_autoscaler_script));
}

std::string equip_head(Cluster& cluster, const Node& head) {
  const std::string config =
      "# Written by clusterhost (version 1), which scales this cluster. Ray only reports.\n" +
      sdk::to_text(readonly_config(cluster));
  std::string script =
      beside_ray(cluster.spec(),
                 fmt::format(R"({}printf '%s\n' {} >"$config.$$" && mv "$config.$$" "$config")",
                             end_autoscaler_script, shell_quote(config)));
  const Route route = cluster.reach(head);
  const bool has_ssh =
      route.ssh || (cluster.spec().on_head && !cluster.spec().auth.private_key.empty());
  if (has_ssh) {
    // The key belongs to one life of the head. Its comment is the same for all, to find its line
    // by.
    script += fmt::format(R"sh(cd {} || exit
if [[ ! -s cluster_key.pub || $(<cluster_key.for) != {instance} ]] 2>/dev/null; then
  rm -f cluster_key cluster_key.pub
  ssh-keygen -q -t ed25519 -N '' -C {} -f cluster_key </dev/null >&2 || exit
  echo {instance} >cluster_key.for
fi
echo; cat cluster_key.pub)sh",
                          cluster.node_dir(head), "clusterhost:" + slug(cluster.spec().name),
                          fmt::arg("instance", shell_quote(instance_of(head))));
  }
  const Strings lines = split(route.host->check("equip the head", script), '\n');
  return has_ssh && !lines.empty() ? lines.back() : "";
}

std::string authorize_script(const std::string& key) {
  return sdk::ScriptCall{scripts::trust_key, {key}}.text();
}

}  // namespace clusterhost
