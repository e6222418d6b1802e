#include "scale/head_bundle.hpp"

#include "bundle/credentials.hpp"
#include "node/container.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost::scale {
namespace {

// Clusters may share a home, so each has a file of its own and the short name is a link. A file of
// the user's own by that name stays.
constexpr const char* link_script = R"sh(
[[ -e ~/clusterhost.yaml && ! -L ~/clusterhost.yaml ]] || ln -sfn "$dir/kit/cluster.yaml" ~/clusterhost.yaml
)sh";
constexpr const char* clear_script = R"sh(
[[ $(readlink ~/clusterhost.yaml) != "$dir/kit/cluster.yaml" ]] || rm -f ~/clusterhost.yaml
rm -rf "$dir"/{kit,report,stamp}
)sh";

}  // namespace

HeadBundle::HeadBundle(Cluster& cluster, const Node& head, const Digests& digests, bool login_shells)
    : cluster_(cluster),
      spec_(cluster.spec()),
      head_(head),
      autoscaler_(cluster, head),
      home_dir_("~/" + cluster.relative_node_dir(head)),
      view_{.on_head = {head.id, login_shells}} {
  add_keys();
  add_credentials();
  for (const auto& mount : spec_.mounts) {
    view_.mounts.push_back({mount.target, follows_head(mount)
                                              ? fs::path(own_copy(mount))
                                              : home_dir_ / Delivery::staged_path(spec_, mount)});
  }
  const std::string file = head_file(spec_, cluster.resolved(), view_);
  add_file("cluster.yaml", file);

  std::string all = bundle_id(cluster) + Json(digests).dump();
  for (const auto& [path, content] : files_) all += path + sha256(content);
  stamp_ = "v1-" + sha256(all) + fleet_stamp(spec_);
}

std::string HeadBundle::fleet_stamp(const ClusterSpec& spec) {
  Json fleet{spec.provider, spec.max_workers};
  for (const auto& [name, type] : spec.node_types) {
    fleet.push_back({name, launch_hash(type), type.max_workers});
  }
  return "-" + sha256(fleet.dump()).substr(0, 16);
}

std::string HeadBundle::add_file(const std::string& name, std::string content) {
  files_[autoscaler_.dir() + "/kit/" + name] = std::move(content);
  return fmt::format("{}/{}/kit/{}", home_dir_, AutoscalerFiles::name, name);
}

void HeadBundle::add_keys() {
  if (const auto ssh = cluster_.reach(head_).ssh) {
    view_.ssh_user = ssh->settings.user;
    view_.private_key = home_dir_ + "/cluster_key";
  }
  if (cluster_.can().public_keys) {
    view_.public_key = add_file("client_key.pub", cluster_.public_key() + "\n");
  }
  // A cloud's nodes have their keys in tags. Lasting machines are known only to the client.
  if (!cluster_.can().reuses_machines) return;
  for (const auto& connection : cluster_.ssh().connections()) {
    const std::string name = known_hosts_name(connection->target.host, connection->settings.port);
    std::string pin = "# clusterhost pin, version 1\n";
    for (const auto& key : connection->keys.known()) pin += name + " " + key_text(key) + "\n";
    files_[R"("${XDG_STATE_HOME:-$HOME/.local/state}"/clusterhost/)" +
           shell_quote(pin_file(name).lexically_relative(state_dir()).string())] = pin;
  }
}

void HeadBundle::add_credentials() {
  const Credentials credentials =
      collect_credentials(spec_.autoscaler.copy_credentials, cluster_.provider().description(),
                          "autoscaler.copy_credentials");
  view_.on_head.environment = credentials.variables;
  for (const auto& [name, content] : credentials.files) {
    view_.on_head.environment[name] = add_file(slug(name), from_base64(content));
  }
}

std::string HeadBundle::own_copy(const Mount& mount) const {
  fs::path path = plain_remote_path(host_path(spec_, spec_.head, mount));
  if (!path.has_filename() && !fs::is_directory(mount.source)) {
    path /= fs::canonical(mount.source).filename();
  }
  return path.is_absolute() ? path.string() : "~" + path.string().substr(1);
}

/// A mount into the home itself cannot be told from the rest of the home.
bool HeadBundle::follows_head(const Mount& mount) const {
  return spec_.sync_continuously && own_copy(mount) != "~/";
}

void HeadBundle::put_files() {
  Delivery delivery(cluster_, {});
  for (const auto& mount : spec_.mounts) {
    if (!follows_head(mount)) delivery.stage_on_head(head_, mount);
  }
  std::string script = fmt::format(R"sh(umask 077; dir={}; mkdir -p "$dir" || exit{}
put() {{ mkdir -p "${{1%/*}}" && base64 -d <<<"$2" >"$1.$$" && mv "$1.$$" "$1" || exit; }}
)sh",
                                   autoscaler_.dir(), clear_script);
  for (const auto& [path, content] : files_) {
    script += fmt::format("put {} '{}'\n", path, to_base64(content));
  }
  cluster_.reach(head_).host->check("put the cluster file on the head", script + link_script);
}

void HeadBundle::install_and_start(const Orders& orders) {
  if (const sdk::Description& provider = cluster_.provider().description();
      copies_expiring(spec_.autoscaler.copy_credentials, provider)) {
    log::warning(
        "the autoscaler will add and remove nothing once its credentials expire, until the next "
        "`up`: {}",
        provider.credentials_expire);
  }
  if (!view_.private_key.empty() && !cluster_.can().public_keys && !cluster_.can().authorize) {
    log::warning(
        "the provider cannot make new nodes trust the head's key, so the autoscaler can set up "
        "only those whose image does");
  }
  // Only a new login has the variables that setup added to ~/.bashrc.
  cluster_.ssh().retire(cluster_.reach(head_).ssh);
  const Bundle bundle = ship_bundle(cluster_, head_);
  put_files();
  autoscaler_.give(orders);
  const TransportPtr host = cluster_.reach(head_).host;
  const std::string file =
      fmt::format("{}/{}/kit/cluster.yaml", cluster_.relative_node_dir(head_), AutoscalerFiles::name);
  // Better now than in a log that nobody reads.
  host->check("use the provider from the head",
              shell_join({bundle.program(), "autoscale", "--check", file}));

  Service service(cluster_, head_, AutoscalerFiles::name);
  service.start(bundle, {.arguments = {"autoscale", file}});
  for (const auto deadline = Clock::now() + 2min; !autoscaler_.read().occupied; sleep_for(50ms)) {
    if (service.status().restarts == 0 && Clock::now() < deadline) continue;
    std::string tail;
    service.read_log(10, false, keep_tail(tail, 4096));
    service.stop();
    throw Error("it does not come up:\n" + std::string(trim(tail)));
  }
  host->check("note the autoscaler's start", fmt::format("echo {} >{}/stamp", stamp_, autoscaler_.dir()));
}

void HeadBundle::remove(Cluster& cluster, const Node& head) {
  cluster.reach(head).host->check("remove the autoscaler's files",
                                  "dir=" + AutoscalerFiles(cluster, head).dir() + clear_script);
}

}  // namespace clusterhost::scale
