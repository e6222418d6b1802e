#include "fleet/guards.hpp"

#include <algorithm>
#include <set>

#include "support/error.hpp"
#include "sync/rsync.hpp"

namespace clusterhost {
namespace {

bool stops_ray(std::string command) {
  std::replace_if(
      command.begin(), command.end(),
      [](char c) {
        return contains("\t\n;&|()`\"'\\", {&c, 1});
      },
      ' ');
  const Strings words = split(command, ' ');
  return std::adjacent_find(words.begin(), words.end(), [](const auto& program, const auto& verb) {
           return (program == "ray" || program.ends_with("/ray")) && verb == "stop";
         }) != words.end();
}

void report_commands(ClusterFile& file, const Commands& commands, std::set<std::string>& reported) {
  for (const auto& command : commands) {
    try {
      guard_command(command.text);
    } catch (const Error& error) {
      if (!reported.insert(command.key).second) continue;
      std::string key = command.key;
      std::replace_if(
          key.begin(), key.end(), [](char c) { return c == '[' || c == ']'; }, '.');
      file.report({split(key, '.'), error.what(), error.hint()});
    }
  }
}

}  // namespace

void guard_command(const std::string& command) {
  if (!stops_ray(command)) return;
  throw UsageError(
      "`ray stop` is refused in a sandbox: it kills by name, so it would end every Ray process on "
      "this computer",
      "leave it out; `down` ends the nodes' own processes");
}

void guard_path(const std::string& path) {
  const auto normal = std::filesystem::path(plain_remote_path(path)).lexically_normal();
  if (normal.is_relative() && *normal.begin() != "..") return;
  throw UsageError(
      fmt::format("{} is outside the node's HOME, and in a sandbox that is your own computer",
                  path),
      "use a path that starts with ~/, in quotes so that your own shell leaves it alone");
}

void guard_file(ClusterFile& file) {
  const ClusterSpec& spec = file.spec;
  std::vector<const Recipe*> recipes{&spec.head};
  for (const auto& [name, type] : spec.node_types) recipes.push_back(&type.worker);
  std::set<std::string> reported;
  for (const Recipe* recipe : recipes) {
    for (const Commands* list : {&recipe->initialization, &recipe->setup, &recipe->start}) {
      report_commands(file, *list, reported);
    }
    if (recipe->container && reported.insert("docker").second) {
      file.report({{"docker"},
                   "sandbox nodes share this computer, so they cannot each have the container",
                   "remove the docker section, or use static hosts"});
    }
  }
  report_commands(file, spec.stop, reported);

  const auto report_path = [&](const std::string& path, Strings key) {
    try {
      guard_path(path);
    } catch (const Error& error) {
      file.report({std::move(key), error.what(), error.hint()});
    }
  };
  for (const auto& mount : spec.mounts) report_path(mount.target, {"file_mounts", mount.target});
  for (std::size_t i = 0; i < spec.cluster_synced_files.size(); ++i) {
    report_path(spec.cluster_synced_files[i], {"cluster_synced_files", std::to_string(i)});
  }
}

}  // namespace clusterhost
