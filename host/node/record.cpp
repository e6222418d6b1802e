#include "node/record.hpp"

#include <clusterhost/wire.hpp>

#include "config/variables.hpp"
#include "node/container.hpp"
#include "node/health.hpp"
#include "node/scripts.hpp"
#include "node/shell.hpp"
#include "node/witness.hpp"
#include "support/json.hpp"

namespace clusterhost {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(NodeRecord, instance, node_config, prepared, mounts,
                                                synced_files, container, initialization, setup,
                                                start, run, start_count, boot, head, resources,
                                                restart_due, adopting, cluster_life, cluster_origin,
                                                bucket_mounts, variables_due)

namespace {

constexpr int record_version = 1;

std::string synced_files_script(const ClusterSpec& spec) {
  Strings paths;
  for (const auto& path : spec.cluster_synced_files) paths.push_back(plain_remote_path(path));
  const std::string stamp =
      fmt::format("find -H {} -type f -exec cksum {{}} + 2>/dev/null | LC_ALL=C sort | cksum",
                  shell_join(paths));
  return spec.head.container ? in_container(*spec.head.container, stamp) : stamp;
}

ScriptCall probe_call(const Cluster& cluster, const Node& node, Look look) {
  const ClusterSpec& spec = cluster.spec();
  const Recipe& recipe = recipe_of(spec, node);
  Strings arguments{
      cluster.relative_node_dir(node),
      recipe.container ? container_runs_script(*recipe.container) : "",
      is_head(node) && !spec.cluster_synced_files.empty() ? synced_files_script(spec) : "",
      look == Look::with_health ? health_script(cluster, node) : ""};
  for (const auto& target : mount_targets(spec)) {
    arguments.push_back(plain_remote_path(host_path(spec, recipe, {target})));
  }
  return {scripts::probe, std::move(arguments)};
}

}  // namespace

std::string NodeRecord::to_line() const {
  Json json = *this;
  json["version"] = record_version;
  return sdk::to_text(json);
}

Boxed<NodeRecord> NodeRecord::parse(const Strings& lines) {
  Boxed<NodeRecord> record;
  int version = record_version;
  try {
    if (lines.empty()) return std::nullopt;
    const Json header = parse_object(lines.front(), "the record");
    version = header.at("version");
    record = header.get<NodeRecord>();
    const std::map<std::string, Strings*> lists{{"initialization", &record->initialization},
                                                {"setup", &record->setup},
                                                {"start", &record->start}};
    for (std::size_t i = 1; i < lines.size(); ++i) {
      const Json finished = Json::parse(lines[i]);
      if (finished.at(0) == "prepared") {
        record->prepared = finished.at(1);
      } else if (finished.at(0) != "bucket") {  // The next record has those.
        lists.at(finished.at(0))->push_back(finished.at(1));
      }
    }
  } catch (const std::exception&) {
    // What follows the damage counts as not done, and is done again.
  }
  if (version > record_version) {
    throw Error("a later release of clusterhost set this node up", "upgrade clusterhost");
  }
  return record;
}

void record_as_unprepared(Cluster& cluster, const Node& head) {
  cluster.reach(head).host->check(
      "amend the head's record",
      fmt::format(R"(echo '["prepared",""]' >>{}/record)", cluster.node_dir(head)));
}

Probe probe_node(Cluster& cluster, const Node& node, Look look) {
  const Route route = cluster.reach(node);
  auto said = parse_answers(
      check_and_seek_witness(route, "look at the node", probe_call(cluster, node, look).text()));
  if (!said.contains("end")) throw Error("cannot read the node's state: its answer was cut short");

  Probe probe{.record = NodeRecord::parse(said["record"]),
              .boot = join(said["boot"], ""),
              .container_runs = said.contains("container"),
              .ray_runs = said.contains("ray"),
              .has_autoscaler = said.contains("autoscaler"),
              .awaits_removal = said.contains("removal"),
              .synced_files = join(said["synced"], ""),
              .cluster_key = join(said["key"], ""),
              .failure = join(said["failure"], ""),
              .shares_home = said.contains("home"),
              .ray_access = join(said["ray_access"], ""),
              .variables = from_lines(said["variable"])};
  probe.guest_keys = said["guest"];
  probe.takes_keys = route.ssh != nullptr;
  if (probe.record && probe.record->instance != instance_of(node)) probe.record.reset();
  if (look == Look::with_health) {
    probe.health =
        judge_health(cluster, node, probe, said["health"].empty() ? "" : said["health"].back());
  }
  const Strings mounts = mount_targets(cluster.spec());
  for (const auto& index : said["missing"]) {
    if (const auto i = std::strtoul(index.c_str(), nullptr, 10); i < mounts.size()) {
      probe.missing_mounts.insert(mounts[i]);
    }
  }
  return probe;
}

}  // namespace clusterhost
