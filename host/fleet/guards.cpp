#include "fleet/guards.hpp"

#include <algorithm>

#include "fleet/ray_start.hpp"
#include "support/error.hpp"
#include "support/log.hpp"
#include "sync/rsync.hpp"

namespace clusterhost {
namespace {

Strings words_of(std::string command) {
  std::replace_if(
      command.begin(), command.end(),
      [](char c) {
        return contains("\t\n;&|()`\"'\\", {&c, 1});
      },
      ' ');
  return split(command, ' ');
}

bool runs(const std::string& command, const std::string& name, std::string_view wanted) {
  const Strings words = words_of(command);
  return std::adjacent_find(words.begin(), words.end(), [&](const auto& program, const auto& verb) {
           return (program == name || program.ends_with("/" + name)) && verb == wanted;
         }) != words.end();
}

/// The flag by which the command gives Ray a port by its number, if it does.
std::string fixed_port_flag(std::string command) {
  if (!runs(command, "ray", "start")) return {};
  std::ranges::replace(command, '=', ' ');
  const Strings words = words_of(command);
  const auto found = std::ranges::adjacent_find(words, [](const auto& flag, const auto& value) {
    const auto colon = value.rfind(':');
    if (flag == "--address") return colon != std::string::npos && std::atoi(&value[colon + 1]) > 0;
    return flag.starts_with("--") && (flag.ends_with("-port") || flag.ends_with("-port-list")) &&
           std::atoi(value.c_str()) > 0;
  });
  return found == words.end() ? "" : *found;
}

Strings path_of(const Command& command) {
  std::string key = command.key;
  std::ranges::replace_if(
      key, [](char c) { return c == '[' || c == ']'; }, '.');
  return split(key, '.');
}

std::vector<const Recipe*> recipes_of(const ClusterSpec& spec) {
  std::vector<const Recipe*> recipes{&spec.head};
  for (const auto& [name, type] : spec.node_types) recipes.push_back(&type.worker);
  return recipes;
}

/// By key, since node types have copies of the same ones.
std::map<std::string, const Command*> commands_of(const ClusterSpec& spec) {
  std::map<std::string, const Command*> commands;
  for (const Recipe* recipe : recipes_of(spec)) {
    for (const Commands* list :
         {&recipe->initialization, &recipe->setup, &recipe->start, &spec.stop}) {
      for (const auto& command : *list) commands.emplace(command.key, &command);
    }
  }
  return commands;
}

constexpr const char* tmux_danger =
    "this shares the account's tmux server, so releasing the host may end your own sessions, or "
    "miss this one";
constexpr const char* tmux_hint = "give it a server of its own, with `tmux -L NAME new`";

bool uses_accounts_tmux(const std::string& command) {
  return runs(command, "tmux", "new") || runs(command, "tmux", "new-session");
}

/// Unless workers join $RAY_ADDRESS, Ray is started just as the file says. See has_own_ray.
void warn_of_usual_ray_port(ClusterFile& file) {
  for (const auto& [name, type] : file.spec.node_types) {
    for (const auto& command : type.worker.start) {
      if (contains(command.text, "RAY_ADDRESS")) return;
    }
  }
  for (const auto& command : file.spec.head.start) {
    const auto start = find_ray_start(command.text);
    if (!start || !start->has("--head") || start->has("--port")) continue;
    file.report({path_of(command), "this Ray is not kept apart from any other Ray on this computer",
                 "write `worker_start_commands: [ray start --address=$RAY_ADDRESS]`, even with no "
                 "workers; then it gets ports, a directory and a token of its own",
                 true});
  }
}

}  // namespace

void guard_command(const std::string& command) {
  if (!runs(command, "ray", "stop")) return;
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

void warn_of_neighbours(ClusterFile& file) {
  for (const auto& [key, command] : commands_of(file.spec)) {
    if (runs(command->text, "ray", "stop")) {
      file.report({path_of(*command),
                   "nodes may share a host, where `ray stop` would end the Ray of all your nodes "
                   "and clusters",
                   "leave it out; each node's own Ray is ended before it starts again", true});
    }
    if (const std::string flag = fixed_port_flag(command->text); !flag.empty()) {
      file.report(
          {path_of(*command),
           fmt::format("nodes may share a host, where others may use the fixed port in {}", flag),
           "leave ports out, since free ones are chosen, and give workers --address=$RAY_ADDRESS",
           true});
    }
  }
}

void warn_of_tmux(const std::string& command) {
  if (uses_accounts_tmux(command)) log::warning("{}\n{}", tmux_danger, tmux_hint);
}

void warn_of_tmux(ClusterFile& file, const std::string& command, Strings path) {
  if (uses_accounts_tmux(command)) file.report({std::move(path), tmux_danger, tmux_hint, true});
}

void warn_of_tmux(ClusterFile& file) {
  if (file.spec.head.container) return;
  for (const auto& [key, command] : commands_of(file.spec)) {
    warn_of_tmux(file, command->text, path_of(*command));
  }
}

void guard_file(ClusterFile& file) {
  const ClusterSpec& spec = file.spec;
  for (const auto& [key, command] : commands_of(spec)) {
    try {
      guard_command(command->text);
    } catch (const Error& error) {
      file.report({path_of(*command), error.what(), error.hint()});
    }
  }
  if (std::ranges::any_of(recipes_of(spec), [](const Recipe* it) { return !!it->container; })) {
    file.report({{"docker"},
                 "sandbox nodes share this computer, so they cannot each have the container",
                 "remove the docker section, or use static hosts"});
  }
  warn_of_usual_ray_port(file);

  const auto report_path = [&](const std::string& path, Strings key) {
    try {
      guard_path(path);
    } catch (const Error& error) {
      file.report({std::move(key), error.what(), error.hint()});
    }
  };
  for (const auto& mount : spec.mounts) report_path(mount.target, {"file_mounts", mount.target});
  for (const auto& [target, url] : spec.bucket_mounts) report_path(target, {"file_mounts", target});
  for (std::size_t i = 0; i < spec.cluster_synced_files.size(); ++i) {
    report_path(spec.cluster_synced_files[i], {"cluster_synced_files", std::to_string(i)});
  }
}

}  // namespace clusterhost
