#include "node/container.hpp"

#include <set>

#include "support/digest.hpp"
#include "support/files.hpp"
#include "sync/rsync.hpp"

namespace clusterhost {
namespace {

constexpr const char* owner_label = "clusterhost.cluster";

std::string names(const std::string& engine, const std::string& name) {
  return fmt::format("engine={} name={}\n", shell_quote(engine), shell_quote(name));
}

// A container run with --rm lingers for a moment after it is killed, and keeps its name.
constexpr const char* remove_function = R"sh(
exists() { "$engine" container inspect "$name" >/dev/null 2>&1; }
remove() {
  exists || return 0
  "$engine" stop -t 0 "$name" >/dev/null
  "$engine" rm -f "$name" >/dev/null 2>&1
  for _ in {1..100}; do exists || return 0; sleep 0.1; done
  echo "cannot remove the container $name" >&2
  return 1
}
)sh";

std::string is_ours(const std::string& cluster) {
  return fmt::format(
      R"([[ $("$engine" container inspect -f '{{{{index .Config.Labels "{}"}}}}' "$name" 2>/dev/null) == {} ]])",
      owner_label, shell_quote(cluster));
}

/// Adds to the array `added` what Ray would add to the user's options.
std::string detect_options(const Container& container, const std::string& options) {
  std::string script = "added=()\n";
  if (container.detect_shm_size && !contains(options, "--shm-size")) {
    script += R"sh(
while read -r key kb _; do
  [[ $key == MemAvailable: ]] && added+=(--shm-size="$((kb / 3 > 195312500 ? 195312500 : kb / 3))k")
done </proc/meminfo
)sh";
  }
  if (container.detect_runtime && container.engine == "docker" && !contains(options, "--runtime")) {
    script += R"sh(
if nvidia-smi >/dev/null 2>&1 && [[ $(docker info -f '{{.Runtimes}}') == *nvidia-container-runtime* ]]; then
  added+=(--runtime=nvidia)
fi
)sh";
  }
  return script;
}

std::string bind_mounts(const ClusterSpec& spec, const Recipe& recipe, const std::string& options) {
  std::string script;
  bool knows_home = false;
  for (const auto& mount : spec.mounts) {
    const std::string target = plain_remote_path(mount.target);
    if (!target.starts_with('/') && !std::exchange(knows_home, true)) {
      script += fmt::format(
          "home=$(\"$engine\" run --rm {} --net=host --detach=false --tty=false --entrypoint bash "
          "\"$image\" -c 'echo ~' </dev/null) || exit\n",
          options);
    }
    script += fmt::format("added+=(-v {}:{}{})\n", shell_quote(host_path(spec, recipe, mount)),
                          target.starts_with('/') ? "" : "\"$home\"/", shell_quote(target));
  }
  return script;
}

}  // namespace

Json describe_container(const ClusterSpec& spec, const Recipe& recipe) {
  if (!recipe.container) return {};
  std::set<std::string> mounts;
  for (const auto& mount : spec.mounts) mounts.insert(mount.target);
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
  if (!recipe.container) return remove_container_script(previous);
  const Container& container = *recipe.container;
  // The pull comes first, so that a wrong image leaves the old container running.
  return fmt::format(
      R"sh({names}image={image}
command -v "$engine" >/dev/null || {{
  echo "$engine is not installed on the node; install it in initialization_commands" >&2
  exit 127
}}
{unless_present}"$engine" pull "$image" || exit
({remove_previous}) || exit
{remove_function}
if exists && ! {is_ours}; then
  echo "a container named $name exists, and is not this cluster's; remove it, or change docker.container_name" >&2
  exit 1
fi
remove)sh",
      fmt::arg("names", names(container.engine, container.name)),
      fmt::arg("image", shell_quote(container.image)),
      fmt::arg("unless_present", container.pull_before_run
                                     ? ""
                                     : R"("$engine" image inspect "$image" >/dev/null 2>&1 || )"),
      fmt::arg("remove_previous", remove_container_script(previous)),
      fmt::arg("remove_function", remove_function), fmt::arg("is_ours", is_ours(spec.name)));
}

std::string start_container_script(const ClusterSpec& spec, const Recipe& recipe) {
  const Container& container = recipe.container.value();
  const std::string options = join(container.run_options, " ");
  return fmt::format(
      R"sh({names}image={image}
{detect}{binds}"$engine" run --rm --name "$name" --label {label} -d -it "${{added[@]}}" \
  -e LC_ALL=C.UTF-8 -e LANG=C.UTF-8 {options} --net=host "$image" bash)sh",
      fmt::arg("names", names(container.engine, container.name)),
      fmt::arg("image", shell_quote(container.image)),
      fmt::arg("detect", detect_options(container, options)),
      fmt::arg("binds", bind_mounts(spec, recipe, options)),
      fmt::arg("label", shell_quote(owner_label + ("=" + spec.name))),
      fmt::arg("options", options));
}

std::string remove_container_script(const Json& description) {
  const auto container = described_container(description);
  return container ? names(container->engine, container->name) + remove_function + "remove" : ":";
}

std::string remove_labelled_container_script(const std::string& cluster,
                                             const Container& container) {
  return fmt::format("{}{}if {}; then remove; fi", names(container.engine, container.name),
                     remove_function, is_ours(cluster));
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
  const auto& container = recipe_of(cluster.spec(), node).container;
  TransportPtr host = cluster.reach(node).host;
  if (!container) return host;
  return wrapped_transport(std::move(host), [container](const auto& script, bool on_terminal) {
    return "exec " + in_container(*container, script, on_terminal);
  });
}

}  // namespace clusterhost
