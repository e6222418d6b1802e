#include <unistd.h>

#include <algorithm>

#include "cli/cluster_access.hpp"
#include "cli/scripts.hpp"
#include "config/node_path.hpp"
#include "config/settings.hpp"
#include "fleet/guards.hpp"
#include "node/container.hpp"
#include "node/delivery.hpp"
#include "ops/copy.hpp"
#include "scale/users.hpp"
#include "support/log.hpp"

namespace clusterhost::cli {
namespace {

/// False if the file's mounts are to be copied.
bool has_paths(const Invocation& call) {
  if (call.arguments.size() == 2)
    throw UsageError("give both SRC and DST, or neither for the file's mounts");
  if (call.arguments.size() == 3 && (call.arguments[1].empty() || call.arguments[2].empty())) {
    throw UsageError("a path is empty");
  }
  if (call.arguments.size() == 3 && call.has("watch"))
    throw UsageError("--watch follows the file's mounts, and takes no paths");
  return call.arguments.size() == 3;
}

/// For a ~ that was quoted, as the remote one has to be.
std::string local_path(const std::string& path) {
  return path == "~" || path.starts_with("~/") ? home_dir().string() + path.substr(1) : path;
}

std::string remote_path(const ClusterSpec& spec, const std::string& written) {
  std::string path = expand_node_path(written, spec.auth.user);
  if (const std::string part = unexpanded_part(path); !part.empty()) {
    log::warning("{} in {} is taken as part of a name\n{}", part, path, unexpanded_hint);
  }
  return path;
}

[[noreturn]] void refuse_to_mirror(const std::string& destination) {
  throw UsageError(
      fmt::format("--delete would remove everything else in {}", destination),
      "that could take the home, SSH keys or clusterhost's own files; name a directory "
      "that holds only your copy, or leave out --delete");
}

/// Whether rsync copies what is in the directory `source`, and not that directory itself.
bool means_contents(const std::string& source) { return sent_name(source).empty(); }

/// Whether a path on a node is its home or a directory above that, as far as the text tells.
bool holds_home(const std::string& path) {
  const fs::path normal = fs::path(plain_remote_path(path) + "/").lexically_normal();
  return std::ranges::all_of(normal.relative_path(), [](const fs::path& name) {
    return name.empty() || name == "." || name == "..";
  });
}

/// Whether emptying a directory on this computer could take away the home, its keys or our state.
/// is_vital.sh tells the same on a node. Both see through links.
bool is_vital(const fs::path& directory) {
  // Twice, since a link may follow a missing folder and "..".
  const auto real = [](const fs::path& it) {
    return (fs::weakly_canonical(fs::weakly_canonical(fs::absolute(it))) / "").string();
  };
  const std::string emptied = real(directory);
  const auto overlaps = [&](const fs::path& vital) {
    return fs::exists(vital) &&
           (real(vital).starts_with(emptied) || emptied.starts_with(real(vital)));
  };
  return fs::is_directory(emptied) &&
         (real(home_dir()).starts_with(emptied) || overlaps(home_dir() / ".ssh") ||
          overlaps(home_dir() / ".clusterhost") || overlaps(state_dir()) ||
          overlaps(usable_settings().path));
}

void report(const Invocation& call, const std::vector<Node>& nodes, const char* direction) {
  NodeIds ids;
  for (const auto& node : nodes) ids.push_back(node.id);
  if (call.has("json")) print_json({{"nodes", ids}});
  log::info("copied {} {}", direction,
            nodes.size() == 1 ? label_of(nodes.front()) : counted(nodes.size(), "node"));
}

std::vector<Node> send_mounts(const Invocation& call, Cluster& cluster,
                              const std::vector<Mount>& mounts, const Digests& digests) {
  std::optional<scale::KeepAwake> awake;
  const auto choose = [&] {
    std::vector<Node> nodes = choose_nodes(call, cluster);
    awake.emplace(cluster, nodes).require_staying();
    return nodes;
  };
  return ops::copy_mounts(cluster, {.mounts = mounts,
                                    .digests = digests,
                                    .deletes = call.has("delete"),
                                    .lock_timeout = lock_timeout(call),
                                    .list = [&] { cluster.list(scope_of(call)); },
                                    .choose = choose,
                                    .on_each = on_each_node});
}

std::vector<Node> send_paths(const Invocation& call, Cluster& cluster) {
  const ClusterSpec& spec = cluster.spec();
  Transfer transfer{.local = local_path(call.arguments[1]),
                    .remote = remote_path(spec, call.arguments[2]),
                    .rules = spec.sync_rules,
                    .mirrors = call.has("delete")};
  if (!fs::exists(fs::symlink_status(transfer.local))) {
    throw UsageError("there is no file or directory " + call.arguments[1],
                     "SRC is a path on this computer");
  }
  if (cluster.can().shares_computer) guard_path(transfer.remote);
  const fs::path written =
      fs::path(transfer.remote) /
      (means_contents(transfer.local) ? "" : fs::path(transfer.local).filename());
  if (transfer.mirrors && holds_home(written)) refuse_to_mirror(transfer.remote);

  find_nodes(call, cluster);
  std::vector<Node> nodes = choose_nodes(call, cluster);
  const scale::KeepAwake awake(cluster, nodes);
  awake.require_staying();
  if (transfer.mirrors) {
    on_each_node(nodes, [&](const Node& node) {
      const ScriptCall question{scripts::is_vital, {plain_remote_path(written)}};
      const std::string said =
          workplace(cluster, node)->check("look at " + written.string(), question);
      if (!said.ends_with("ordinary\n")) refuse_to_mirror(written);
    });
  }
  ops::copy_path(cluster, transfer, call.arguments[1], nodes, on_each_node);
  for (const auto& mount : spec.mounts) {
    if (holds_home(mount.target) || !overlap(mount.target, written)) continue;
    log::warning(
        "this copy reaches into the mount {}, but `plan` and the autoscaler do not know of it\n"
        "to update the mounts, run rsync-up without paths",
        mount.target);
  }
  return nodes;
}

[[noreturn]] void watch(const Invocation& call, Cluster& cluster) {
  const ClusterSpec& spec = cluster.spec();
  MountWatcher watcher(spec.mounts);
  Digests sent;
  for (bool first = true;; first = false) {
    try {
      const Digests digests = mount_digests(spec);
      std::vector<Mount> changed;
      for (const auto& mount : spec.mounts) {
        const auto covers = [&](const Mount& other) {
          return may_overlap(other.target, mount.target);
        };
        if (sent[mount.target] != digests.at(mount.target) ||
            std::ranges::any_of(changed, covers)) {
          changed.push_back(mount);
        }
      }
      if (!changed.empty()) {
        for (const auto& mount : changed) sent.erase(mount.target);  // The copy may be cut short.
        const auto nodes = send_mounts(call, cluster, changed, digests);
        for (const auto& mount : changed)
          log::info("copied {} to {}", mount.target, counted(nodes.size(), "node"));
      }
      sent = digests;
      if (first) log::info("watching for changes; Ctrl-C ends it");
      watcher.wait();
    } catch (const Error& error) {
      if (first) throw;
      log::warning("{}\ntrying again in 2 s", error.describe());
      sleep_for(2s);
    }
  }
}

int rsync_up(const Invocation& call) {
  const bool explicit_paths = has_paths(call);
  call.exclusive({"watch", "json"});
  const auto cluster = open_cluster(call);
  const ClusterSpec& spec = cluster->spec();
  if (!explicit_paths && spec.mounts.empty()) log::warning("the file has no file_mounts");
  try {
    if (call.has("watch")) watch(call, *cluster);
  } catch (const Cancelled&) {
    return 0;
  }
  const auto nodes = explicit_paths ? send_paths(call, *cluster)
                                    : send_mounts(call, *cluster, spec.mounts, mount_digests(spec));
  report(call, nodes, "to");
  if (!explicit_paths && spec.max_workers > 0 && !call.has("all-nodes")) {
    log::info("any other nodes keep their files; -A copies to all");
  }
  return 0;
}

void confirm_overwriting(const Invocation& call, const ClusterSpec& spec, const Node& node) {
  if (spec.mounts.empty() || (isatty(STDIN_FILENO) == 0 && !call.has("delete"))) return;
  Strings sources;
  for (const auto& mount : spec.mounts) sources.push_back(mount.source);
  confirm(call, printable(fmt::format("This overwrites {} with the files of {}{}. Go ahead?",
                                      join(sources, ", "), label_of(node),
                                      call.has("delete") ? ", and deletes what that lacks" : "")));
}

int rsync_down(const Invocation& call) {
  const bool explicit_paths = has_paths(call);
  const auto cluster = open_cluster(call);
  const ClusterSpec& spec = cluster->spec();
  find_nodes(call, *cluster);
  const auto nodes = choose_nodes(call, *cluster);
  const std::string source = explicit_paths ? remote_path(spec, call.arguments[1]) : "";
  if (!explicit_paths && !call.has("all-nodes")) confirm_overwriting(call, spec, nodes.front());
  const scale::KeepAwake awake(*cluster, nodes);
  on_each_node(nodes, [&](const Node& node) {
    std::string folder = node.id;
    std::replace(folder.begin(), folder.end(), '/', '_');
    const auto fetch = [&](Transport& from, const std::string& remote, const fs::path& local,
                           const SyncRules& rules) {
      const bool mirrors = call.has("delete");
      const std::string name = sent_name(plain_remote_path(remote));
      const bool is_pattern = name.find_first_of("*?[") != std::string::npos;
      const fs::path written = is_pattern ? local : local / name;
      if (mirrors && is_vital(written)) refuse_to_mirror(written);
      download(from, {local, remote, rules, {}, transfer_meter(node, remote), mirrors});
    };
    if (explicit_paths) {
      const fs::path local = local_path(call.arguments[2]);
      return fetch(*workplace(*cluster, node), source,
                   call.has("all-nodes") ? local / folder / "" : local, spec.sync_rules);
    }
    for (const auto& mount : spec.mounts) {
      std::string remote = host_path(spec, recipe_of(spec, node), mount);
      const TransportPtr host = cluster->reach(node).host;
      if (fs::is_regular_file(mount.source) && remote.ends_with('/'))
        remote += mount.source.filename();
      if (host->ask("test -d " + shell_quote(plain_remote_path(remote))).status == 0) remote += '/';
      // Several nodes cannot all overwrite the one source.
      const fs::path own =
          fs::path(folder) /
          fs::path(plain_remote_path(mount.target)).lexically_normal().relative_path();
      fetch(*host, remote, call.has("all-nodes") ? own : mount.source, spec.rules_for(mount));
    }
  });
  report(call, nodes, "from");
  return 0;
}

}  // namespace

Subcommands rsync_commands() {
  const std::string rules =
      "Without paths, copies the file's mounts. A SRC that ends in / means the directory's "
      "contents. rsync_exclude and rsync_filter apply, and missing parents are made. Quote a ~ "
      "that is meant for the node.";
  return {
      {.name = "rsync-up",
       .aliases = {"rsync_up"},
       .arguments = "CLUSTER [SRC DST]",
       .summary = "Copy files to the head, or to other nodes",
       .details = rules + "\nOnce the head has the mounts, so do the workers that the autoscaler "
                          "adds. Of the mounts, --delete removes only files that were sent "
                          "earlier. With paths, it removes all that DST has and SRC lacks.",
       .flags = node_flags(true) +
                Flags{{"watch", 0, "", "Keep copying the mounts as files are saved"},
                      {"delete", 0, "", "Remove from the nodes what is gone here"},
                      lock_timeout_flag()} +
                file_flags(),
       .run = rsync_up},
      {.name = "rsync-down",
       .aliases = {"rsync_down"},
       .arguments = "CLUSTER [SRC DST]",
       .summary = "Copy files from the head, or from other nodes",
       .details = rules + "\nWithout paths it overwrites the mounts' sources, so on a terminal it "
                          "asks first. With -A, each node gets a folder named by its id, in DST or "
                          "else in the working directory.",
       .flags =
           node_flags(true) +
           Flags{{"delete", 0, "", "Remove from this computer what the node lacks"}, yes_flag()} +
           file_flags(),
       .run = rsync_down},
  };
}

}  // namespace clusterhost::cli
