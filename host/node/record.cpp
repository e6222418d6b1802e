#include "node/record.hpp"

#include <clusterhost/wire.hpp>

#include "node/container.hpp"
#include "node/shell.hpp"
#include "support/json.hpp"

namespace clusterhost {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(NodeRecord, instance, node_config, prepared, mounts,
                                                synced_files, container, initialization, setup,
                                                start, run, start_count, boot, head, resources,
                                                restart_due, adopting)

namespace {

constexpr int record_version = 1;
/// Starts each line of a probe's answer, which a noisy ~/.bashrc may share.
constexpr std::string_view answer = "clusterhost ";

std::string synced_files_script(const ClusterSpec& spec) {
  Strings paths;
  for (const auto& path : spec.cluster_synced_files) paths.push_back(plain_remote_path(path));
  const std::string stamp =
      fmt::format("find -H {} -type f -exec cksum {{}} + 2>/dev/null | LC_ALL=C sort | cksum",
                  shell_join(paths));
  return fmt::format("say synced \"$({} 2>/dev/null)\"\n",
                     spec.head.container ? in_container(*spec.head.container, stamp) : stamp);
}

std::string probe_script(const Cluster& cluster, const Node& node) {
  const ClusterSpec& spec = cluster.spec();
  const Recipe& recipe = recipe_of(spec, node);
  std::string script = fmt::format(R"sh(dir={}
say() {{ printf '\n{}%s %s\n' "$1" "$2"; }}
read -r boot </proc/sys/kernel/random/boot_id; say boot "$boot$CLUSTERHOST_BOOT"
if [[ -e $dir/record ]]; then
  mapfile -t lines <"$dir/record" || exit
  for line in "${{lines[@]}}"; do say record "$line"; done
elif grep -qsx raylet /proc/[0-9]*/comm; then
  say ray runs
fi
[[ -d $dir/autoscaler ]] && say autoscaler exists
[[ -e $dir/cluster_key.pub ]] && read -r key <"$dir/cluster_key.pub" && say key "$key"
)sh",
                                   cluster.node_dir(node), answer);
  for (std::size_t i = 0; i < spec.mounts.size(); ++i) {
    script +=
        fmt::format("[[ -e {} ]] || say missing {}\n",
                    shell_quote(plain_remote_path(host_path(spec, recipe, spec.mounts[i]))), i);
  }
  if (recipe.container)
    script += container_runs_script(*recipe.container) + " && say container runs\n";
  if (is_head(node) && !spec.cluster_synced_files.empty()) script += synced_files_script(spec);
  return script + "say end end";
}

}  // namespace

std::string NodeRecord::to_line() const {
  Json json = *this;
  json["version"] = record_version;
  return sdk::to_text(json);
}

std::optional<NodeRecord> NodeRecord::parse(const Strings& lines) {
  std::optional<NodeRecord> record;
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
      } else {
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

Probe probe_node(Cluster& cluster, const Node& node) {
  const std::string text =
      cluster.reach(node).host->check("look at the node", probe_script(cluster, node));
  std::map<std::string, Strings> said;
  for (const auto& line : split(text, '\n')) {
    if (!line.starts_with(answer)) continue;
    const auto space = line.find(' ', answer.size());
    said[line.substr(answer.size(), space - answer.size())].push_back(line.substr(space + 1));
  }
  if (!said.contains("end")) throw Error("cannot look at the node: its answer was cut short");

  Probe probe{.record = NodeRecord::parse(said["record"]),
              .boot = join(said["boot"], ""),
              .container_runs = said.contains("container"),
              .ray_runs = said.contains("ray"),
              .has_autoscaler = said.contains("autoscaler"),
              .synced_files = join(said["synced"], ""),
              .cluster_key = join(said["key"], "")};
  if (probe.record && probe.record->instance != instance_of(node)) probe.record.reset();
  const auto& mounts = cluster.spec().mounts;
  for (const auto& index : said["missing"]) {
    if (const auto i = std::strtoul(index.c_str(), nullptr, 10); i < mounts.size()) {
      probe.missing_mounts.insert(mounts[i].target);
    }
  }
  return probe;
}

}  // namespace clusterhost
