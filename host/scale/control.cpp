#include "scale/control.hpp"

#include <algorithm>

#include "bundle/service.hpp"
#include "cluster/container.hpp"
#include "scale/head_file.hpp"
#include "scale/source.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost::scale {
namespace {

/// Files for the head, by bash for their paths.
using Files = std::map<std::string, std::string>;

// Clusters may share a home, so each has a file of its own and the short name is a link. A file of
// the user's own by that name stays.
constexpr const char* link_script = R"sh(
[[ -e ~/clusterhost.yaml && ! -L ~/clusterhost.yaml ]] || ln -sfn "$dir/cluster.yaml" ~/clusterhost.yaml
)sh";
constexpr const char* clear_script = R"sh(
[[ $(readlink ~/clusterhost.yaml) != "$dir/cluster.yaml" ]] || rm -f ~/clusterhost.yaml
while IFS= read -r -d '' file; do rm -f "$file"; done 2>/dev/null <"$dir/copied"
rm -f "$dir"/{cluster.yaml,client_key.pub,copied,report,stamp}
)sh";

/// What is on the desk. A manager's head need not take commands, and then has none.
DeskState look(Cluster& cluster, Desk& desk) {
  if (!cluster.can().self_setup) return desk.read();
  try {
    const Deadline deadline(10s, "the head does not answer");
    return desk.read();
  } catch (const Error& error) {
    log::debug("{}", error.what());
    return {};
  }
}

/// All that `up` puts on the head for the autoscaler.
class Kit {
 public:
  Kit(Cluster& cluster, Executor& executor, const Node& head, bool login_shells)
      : cluster_(cluster),
        executor_(executor),
        spec_(cluster.spec()),
        head_(head),
        desk_(cluster, head),
        home_dir_("~/" + cluster.relative_node_dir(head)),
        view_{.on_head = {head.id, login_shells}} {
    add_keys();
    add_credentials();
    for (const auto& mount : spec_.mounts) view_.mount_sources[mount.target] = source_on_head(mount);
    files_[desk_.dir() + "/cluster.yaml"] = head_file(spec_, cluster.resolved(), view_);
    bundle_ = ship_bundle(cluster, head);
  }

  std::string stamp() const {
    std::string all = bundle_.dir.string() + Json(executor_.goal().digests).dump();
    for (const Files* files : {&files_, &credentials_}) {
      for (const auto& [path, content] : *files) all += path + sha256(content);
    }
    return "v1-" + sha256(all);
  }

  void install() {
    for (const auto& mount : spec_.mounts) {
      if (!follows_head(mount)) executor_.delivery().stage_on_head(head_, mount);
    }
    std::string script = fmt::format(R"sh(umask 077; dir={}; mkdir -p "$dir" || exit{}
put() {{ mkdir -p "${{1%/*}}" && base64 -d <<<"$2" >"$1.$$" && mv "$1.$$" "$1" || exit; }}
)sh",
                                     desk_.dir(), clear_script);
    for (const auto& [path, content] : files_) {
      script += fmt::format("put {} '{}'\n", path, to_base64(content));
    }
    // Only what we put there is ever replaced or removed.
    for (const auto& [path, content] : credentials_) {
      script += fmt::format(R"([[ -e {0} ]] || {{ printf '%s\0' {0} >>"$dir/copied"; put {0} '{1}'; }})",
                            path, to_base64(content)) + "\n";
    }
    host().check("put the cluster file on the head", run_input, script + link_script + '\0');
  }

  void start(Service& service) {
    const std::string file = cluster_.relative_node_dir(head_) + "/" + Desk::name + "/cluster.yaml";
    // Better now than in a log that nobody reads.
    host().check("use the provider from the head",
                 shell_join({bundle_.program(), "get-head-ip", file}) + " >/dev/null");
    service.start(bundle_, {.arguments = {"autoscale", "--as-service", file}});
    for (const auto deadline = Clock::now() + 2min; !desk_.read().occupied; sleep_for(50ms)) {
      if (service.status().restarts == 0 && Clock::now() < deadline) continue;
      std::string tail;
      service.read_log(10, false, keep_tail(tail, 4096));
      service.stop();
      throw Error("it does not come up:\n" + std::string(trim(tail)));
    }
    host().check("note the autoscaler's start", fmt::format("echo {} >{}/stamp", stamp(), desk_.dir()));
  }

 private:
  Transport& host() { return *(route_ = cluster_.reach(head_)).host; }

  void add_keys() {
    if (const auto ssh = cluster_.reach(head_).ssh) {
      view_.ssh_user = ssh->settings.user;
      view_.private_key = home_dir_ + "/cluster_key";
      if (!cluster_.can().public_keys && !cluster_.can().authorize) {
        log::warning("the provider cannot make new nodes trust the head's key, so the autoscaler "
                     "will be able to set up only those whose image does");
      }
    }
    if (cluster_.can().public_keys) {
      view_.public_key = fmt::format("{}/{}/client_key.pub", home_dir_, Desk::name);
      files_[desk_.dir() + "/client_key.pub"] = cluster_.public_key() + "\n";
    }
    // A cloud's nodes have their keys in tags. Lasting machines are known only to the client.
    if (!cluster_.can().reuses_machines) return;
    for (const auto& connection : cluster_.ssh().connections()) {
      const std::string name = known_hosts_name(connection->target.host, connection->settings.port);
      std::string pin = "# clusterhost pin, version 1\n";
      for (const auto& key : connection->keys.known()) pin += name + " " + key_text(key) + "\n";
      files_["\"${XDG_STATE_HOME:-$HOME/.local/state}\"/clusterhost/" +
             shell_quote(pin_file(name).lexically_relative(state_dir()).string())] = pin;
    }
  }

  void add_credentials() {
    for (const auto& name : spec_.autoscaler.credentials) {
      if (name.starts_with('$')) {
        const char* value = std::getenv(name.c_str() + 1);
        if (!value) throw Error(name + ", which autoscaler.copy_credentials names, is not set");
        view_.on_head.environment[name.substr(1)] = value;
      } else if (const auto content = read_file(home_dir() / name.substr(2))) {
        credentials_["~/" + shell_quote(name.substr(2))] = *content;
      } else {
        throw system_failure("cannot read " + name + ", which autoscaler.copy_credentials names");
      }
    }
  }

  std::string own_copy(const Mount& mount) const {
    fs::path path = plain_remote_path(host_path(spec_, spec_.head, mount));
    if (!path.has_filename() && !fs::is_directory(mount.source)) {
      path /= fs::canonical(mount.source).filename();
    }
    return path.is_absolute() ? path.string() : "~" + path.string().substr(1);
  }

  /// A mount into the home itself cannot be told from the rest of the home.
  bool follows_head(const Mount& mount) const {
    return spec_.sync_continuously && own_copy(mount) != "~/";
  }

  std::string source_on_head(const Mount& mount) const {
    return follows_head(mount) ? own_copy(mount)
                               : home_dir_ + "/" + Delivery::staged_path(spec_, mount).string();
  }

  Cluster& cluster_;
  Executor& executor_;
  const ClusterSpec& spec_;
  Node head_;
  Desk desk_;
  Route route_;
  std::string home_dir_;
  HeadView view_;
  Files files_;
  Files credentials_;
  Bundle bundle_;
};

bool run_on_head(Cluster& cluster, Executor& executor, const Node& head, const DeskState& state,
                 const Deployment& deployment) {
  std::optional<Kit> kit;
  Service service(cluster, head, Desk::name);
  const auto failing = [](const std::function<void()>& work) {
    try {
      work();
    } catch (const ClusterBusy&) {
      throw;
    } catch (const Error& cause) {
      throw Error("the cluster is up, but its autoscaler cannot be started: " + cause.describe(),
                  "the head uses its own identity unless autoscaler.copy_credentials is set; "
                  "--no-autoscaler does without");
    }
  };
  failing([&] { kit.emplace(cluster, executor, head, deployment.login_shells); });
  // One that has given up on a node type is to try again.
  const bool is_content = state.orders.floors.empty() && !state.orders.stop &&
                          state.report.is_object() && state.report.at("resting").empty();
  if (state.stamp == kit->stamp() && is_content && service.status().alive) return false;

  deployment.confirm(state.occupied ? "Restart the autoscaler?" : "Start the autoscaler?");
  failing([&] {
    executor.lock();
    service.stop();
    kit->install();
    Desk(cluster, head).give({});
    kit->start(service);
  });
  log::info("the autoscaler is running on the head; `monitor` follows it");
  return true;
}

}  // namespace

bool wants_autoscaler(const Cluster& cluster) {
  const ClusterSpec& spec = cluster.spec();
  long least = 0;
  long most = 0;
  for (const auto& [name, type] : spec.node_types) {
    least += type.min_workers;
    most += type.max_workers;
  }
  const bool scales = std::min<long>(most, spec.max_workers) > least &&
                      source_kind(spec, cluster.can().desired_state) != SourceKind::none;
  return spec.autoscaler.enabled.value_or(scales || spec.autoscaler.idle_down_minutes ||
                                          spec.sync_continuously);
}

bool deploy_autoscaler(Cluster& cluster, Executor& executor, const Deployment& deployment) {
  const auto head = cluster.head();
  if (!head) return false;
  Desk desk(cluster, *head);
  const DeskState state = look(cluster, desk);
  // On the head, the file is the one that the autoscaler has already.
  const bool can_run = !cluster.can().self_setup && !cluster.spec().on_head;
  if (can_run && deployment.wanted && wants_autoscaler(cluster)) {
    return run_on_head(cluster, executor, *head, state, deployment);
  }
  if (!state.exists) return false;

  const bool is_installed = (can_run || !deployment.wanted) && !cluster.can().self_setup &&
                            Service(cluster, *head, Desk::name).status().installed;
  if (is_installed) deployment.confirm("Stop the autoscaler?");
  if (!is_installed && !state.occupied && state.orders.floors.empty()) return false;
  executor.lock();
  if (is_installed) {
    Service(cluster, *head, Desk::name).stop();
    log::info("the autoscaler is stopped");
  }
  desk.give({});
  return is_installed;
}

void set_floors(Cluster& cluster, Executor& executor, const std::map<std::string, int>& floors) {
  Desk desk(cluster, cluster.head().value());
  if (!look(cluster, desk).occupied) return;
  executor.lock();
  Orders orders{.floors = floors};
  orders.floors.merge(desk.read().orders.floors);
  desk.give(orders);
  log::info("the autoscaler may add workers, but keeps at least these until the next `up`");
}

void stop_autoscaler(Cluster& cluster, const Node& head, bool for_good) {
  Desk desk(cluster, head);
  const DeskState state = look(cluster, desk);
  if (!state.exists) return;
  desk.give({.stop = true});
  if (cluster.can().self_setup) return;
  Service(cluster, head, Desk::name).stop();
  if (for_good) {
    cluster.reach(head).host->check("remove the autoscaler's files", "dir=" + desk.dir() + clear_script);
  } else if (state.occupied) {
    log::info("the autoscaler is stopped; `up` starts it again");
  }
}

Json autoscaler_status(Cluster& cluster) {
  const auto head = cluster.head();
  const bool has_source = source_kind(cluster.spec(), false) != SourceKind::none;
  if (!head || head->state != State::running || !(has_source || wants_autoscaler(cluster))) return {};
  try {
    const Deadline deadline(5s, "the head does not answer");
    const DeskState state = Desk(cluster, *head).read();
    if (!state.exists && !wants_autoscaler(cluster)) return {};
    Json status = state.report;
    status["alive"] = state.occupied;
    status["floors"] = state.orders.floors;
    status["report_age_s"] = state.report.is_null() ? Json() : Json(state.report_age_s);
    return status;
  } catch (const Error& error) {
    return {{"alive", nullptr}, {"error", error.what()}};
  }
}

}  // namespace clusterhost::scale
