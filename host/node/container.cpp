#include "node/container.hpp"

#include <set>

#include "node/scripts.hpp"
#include "support/digest.hpp"
#include "support/files.hpp"
#include "sync/rsync.hpp"

namespace clusterhost {

Strings mount_targets(const ClusterSpec& spec) {
  Strings targets;
  for (const auto& mount : spec.mounts) targets.push_back(mount.target);
  for (const auto& mount : spec.bucket_mounts) targets.push_back(mount.target);
  return targets;
}

Json describe_container(const ClusterSpec& spec, const Recipe& recipe) {
  if (!recipe.container) return {};
  const Strings targets = mount_targets(spec);
  const std::set<std::string> mounts(targets.begin(), targets.end());
  return {{"engine", recipe.container->engine},
          {"container_name", recipe.container->name},
          {"image", recipe.container->image},
          {"run_options", recipe.container->run_options},
          {"file_mounts", mounts}};
}

std::optional<Container> described_container(const Json& description) {
  if (!description.is_object()) return std::nullopt;
  return Container{.engine = description.value("engine", ""),
                   .name = description.value("container_name", "")};
}

std::string host_path(const ClusterSpec& spec, const Recipe& recipe, const Mount& mount) {
  if (!recipe.container) return mount.target;
  const bool is_file_name = !contains(spec.name, "/") && !spec.name.starts_with('.');
  return fs::path(fmt::format("/tmp/ray_tmp_mount/{}/{}",
                              is_file_name ? spec.name : slug(spec.name), mount.target))
      .lexically_normal();
}

std::string make_way_script(const ClusterSpec& spec, const Recipe& recipe, const Json& previous) {
  const Container old = described_container(previous).value_or(Container{.engine = ""});
  ScriptCall call{scripts::make_way, {old.engine, old.name}};
  if (const auto& next = recipe.container) {
    call.arguments.insert(call.arguments.end(), {next->engine, next->name, spec.name, next->image,
                                                 next->pull_before_run ? "yes" : ""});
  }
  return call.text();
}

std::string start_container_script(const ClusterSpec& spec, const Recipe& recipe) {
  const Container& container = recipe.container.value();
  ScriptCall call{scripts::start_container,
                  {container.engine, container.name, spec.name, container.image,
                   container.detect_shm_size ? "yes" : "", container.detect_runtime ? "yes" : "",
                   join(container.run_options, " ")}};
  for (const auto& target : mount_targets(spec)) {
    call.arguments.insert(call.arguments.end(),
                          {host_path(spec, recipe, {target}), plain_remote_path(target)});
  }
  return call.text();
}

std::string container_runs_script(const Container& container) {
  return fmt::format("[[ $({} 2>/dev/null) == true ]]",
                     shell_join({container.engine, "container", "inspect", "-f",
                                 "{{.State.Running}}", container.name}));
}

std::string in_container(const Container& container, const std::string& script, bool on_terminal) {
  return shell_join({container.engine, "exec", on_terminal ? "-it" : "-i", container.name}) + " " +
         shell_join(bash_argv(script));
}

TransportPtr workplace(Cluster& cluster, const Node& node) {
  return workplace(cluster, node, cluster.reach(node).host);
}

TransportPtr workplace(const Cluster& cluster, const Node& node, TransportPtr host) {
  const auto& container = recipe_of(cluster.spec(), node).container;
  if (!container) return host;
  return wrapped_transport(std::move(host), [container](const auto& script, bool on_terminal) {
    return "exec " + in_container(*container, script, on_terminal);
  });
}

}  // namespace clusterhost
