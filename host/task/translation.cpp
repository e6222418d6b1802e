#include "task/translation.hpp"

#include <algorithm>
#include <cctype>
#include <ctime>
#include <utility>

#include "config/writer.hpp"
#include "fleet/guards.hpp"
#include "support/digest.hpp"
#include "task/assignment.hpp"
#include "task/node_mounts.hpp"
#include "task/scripts.hpp"
#include "task/task_file.hpp"
#include "transport/transport.hpp"

namespace clusterhost::task {
namespace {

constexpr const char* head_type = "head";
constexpr const char* worker_type = "worker";

double gpus_of(const Candidate& candidate) {
  const auto& asked = candidate.request.accelerator;
  return asked ? asked->count : candidate.offer.accelerator_count;
}

Json node_type_for(const Candidate& candidate, int workers) {
  Json type{
      {"node_config", candidate.node_config}, {"min_workers", workers}, {"max_workers", workers}};
  if (gpus_of(candidate) > 0) type["resources"]["GPU"] = gpus_of(candidate);
  const auto& own_types = candidate.file->spec.node_types;
  if (const auto own = own_types.find(candidate.node_type); own != own_types.end()) {
    if (const auto price = own->second.price_per_hour) type["price_per_hour"] = *price;
  }
  return type;
}

Json docker_for(const Candidate& candidate) {
  if (candidate.docker_image.empty()) return Json::object();
  // An image's entry point would be given our shell as its argument.
  Strings options{"--entrypoint="};
  if (gpus_of(candidate) > 0) options.emplace_back("--gpus=all");
  return {{"image", candidate.docker_image},
          {"container_name", "clusterhost-task"},
          {"run_options", options}};
}

/// Removes each host's `node_type`, since the task's cluster has other types than the place's file.
/// Drops the hosts whose type is too small for the task.
Json unpinned(const Json& hosts, const Candidate& candidate) {
  const auto& types = candidate.file->spec.node_types;
  Json kept = Json::array();
  for (Json host : hosts) {
    if (host.is_object()) {
      const auto type = types.find(host.value("node_type", ""));
      if (type != types.end() && !shortfall(candidate.request, type->second.resources).empty())
        continue;
      host.erase("node_type");
    }
    kept.push_back(std::move(host));
  }
  return kept;
}

}  // namespace

Execution execution_of(const Task& task) {
  // The name goes into SKYPILOT_TASK_ID, which scripts use in paths.
  std::string name = task.name.empty() ? "task" : task.name.substr(0, 60);
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0; }, '-');
  return {.setup = task.setup,
          .directory = std::string(usual_directory),
          .id = fmt::format("sky-{}-{}_{}", std::time(nullptr), random_token().substr(0, 6), name),
          .user = user_name()};
}

ClusterFile translate(const Task& task, const Candidate& candidate, const std::string& cluster_name,
                      const std::string& directory, const RuleSource& rules) {
  const int workers = task.num_nodes - 1;
  const bool uses_docker = !candidate.docker_image.empty();
  const NodeMounts placed = mounts_on_nodes(task, directory, candidate.can, uses_docker);
  Json root{{"cluster_name", cluster_name},
            {"provider", candidate.provider},
            {"auth", candidate.auth},
            {"docker", docker_for(candidate)},
            {"max_workers", workers},
            {"head_node_type", head_type},
            {"available_node_types", {{head_type, node_type_for(candidate, 0)}}},
            {"setup_commands", placed.commands},
            {"file_mounts_filters", file_mounts_filters(placed.rules)}};
  if (workers > 0) root["available_node_types"][worker_type] = node_type_for(candidate, workers);
  // Empty lists turn off the provider's defaults, such as installing and starting Ray.
  for (const char* key : {"initialization_commands", "head_setup_commands", "worker_setup_commands",
                          "head_start_ray_commands", "worker_start_ray_commands", "stop_commands",
                          "rsync_exclude", "rsync_filter"}) {
    root[key] = Json::array();
  }
  const bool has_login = task.variables.contains(registry_password);
  if (uses_docker && has_login)
    root["initialization_commands"].push_back(ScriptCall{scripts::log_in_to_registry}.text());
  for (const auto& [target, url] : placed.bucket_mounts) root["file_mounts"][target] = url;
  const std::string hosts_key = rules(candidate.provider).worker_hosts;
  const Json hosts = unpinned(candidate.provider.value(hosts_key, Json::array()), candidate);
  if (candidate.provider.contains(hosts_key)) root["provider"][hosts_key] = hosts;

  ClusterFile file = parse_cluster_file(
      write_cluster_file(std::move(root), placed.mounts), candidate.label(), rules,
      {.cluster_name = cluster_name, .directory = candidate.file->overrides.directory});
  if (!hosts_key.empty() && std::cmp_less(hosts.size(), workers)) {
    file.report({{"num_nodes"},
                 fmt::format("the task needs {} nodes, and {} has {} for it", task.num_nodes,
                             candidate.file->name, counted(hosts.size() + 1, "host")),
                 "add hosts there, or lower num_nodes"});
  }
  guard_scripts(task, candidate.can, file);
  if (candidate.can.self_setup) {
    file.report({{"provider"},
                 "this provider's nodes set themselves up, so they cannot run a task file",
                 "use `clusterhost jobs launch FILE -- CMD`"});
  }
  if (has_login && !uses_docker && !candidate.request.container_image.empty()) {
    file.report({{"envs", registry_password},
                 "this provider pulls the image itself, without the SKYPILOT_DOCKER_ variables",
                 "give it the registry's credentials in the place's node_config",
                 true});
  }
  return file;
}

Strings origin_of(const Strings& path, const Candidate& candidate) {
  const std::string key = path.empty() ? "" : path.front();
  if (key == "provider" || key == "auth") return {};
  if (key == "docker") return candidate.request.path_of("image_id");
  const Strings shared{"file_mounts", "envs", "num_nodes", "setup", "run"};
  return std::ranges::count(shared, key) > 0 ? path : candidate.request.path;
}

void guard_scripts(const Task& task, const sdk::Capabilities& can, ClusterFile& file) {
  for (const auto& [key, script] : {std::pair("setup", &task.setup), std::pair("run", &task.run)}) {
    if (can.reuses_machines) warn_of_tmux(file, *script, {key});
    try {
      if (can.shares_computer) guard_command(*script);
    } catch (const Error& error) {
      file.report({{key}, error.what(), error.hint()});
    }
  }
}

}  // namespace clusterhost::task
