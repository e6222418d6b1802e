#include "scale/head_bundle.hpp"

#include <unistd.h>

#include "bundle/credentials.hpp"
#include "node/container.hpp"
#include "scale/provider_check.hpp"
#include "scale/scripts.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost::scale {
namespace {

/// Returns once the autoscaler has reported, or has kept its seat for a while: its first report
/// waits for the workers. Throws with its log if it ends first.
void await_start(Service& service, AutoscalerFiles& files) {
  const auto began = Clock::now();
  std::string fate = "it does not come up";
  for (int look = 1; Clock::now() - began < 1min; ++look) {
    const AutoscalerState state = files.read();
    if (const Service::Status status = service.status(); !status.alive || status.restarts > 0) {
      fate = "it ended at once";
      break;
    }
    if (state.occupied && (!state.report.is_null() || Clock::now() - began > 3s)) return;
    sleep_for(back_off(look / 3 + 1, 50ms, 2s));
  }
  std::string tail;
  service.read_log(10, false, keep_tail(tail, 4096));
  service.stop();
  throw Error(fmt::format("{}; its log ends:\n{}", fate, trim(tail)));
}

/// The client's private key, if new nodes admit no other and the head could use it.
std::optional<std::string> key_for_head(const Cluster& cluster) {
  const fs::path& key = cluster.spec().auth.private_key;
  if (!cluster.can().client_key || key.empty() || has_passphrase(key)) return std::nullopt;
  return read_file(key);
}

/// The machine where the prefix to the head runs.
TransportPtr login_node_of(Cluster& cluster, const Node& head) {
  const Route route = cluster.reach(head);
  TransportPtr host = route.hop ? route.hop->transport : argv_transport({"env"});
  if (host->ask("test -d " + cluster.node_dir(head)).status == 0) return host;
  throw Error("autoscaler.runs_on is login_node, but the login node does not share the head's home",
              "remove the key, or keep `clusterhost autoscale FILE` running on a host of yours");
}

std::string provider_hint(const Cluster& cluster) {
  if (cluster.spec().autoscaler.on_login_node) return "see `clusterhost doctor FILE`";
  return cluster.can().shares_hosts
             ? "if only the login node may submit jobs, set autoscaler.runs_on: login_node"
             : "the head uses its own identity unless autoscaler.copy_credentials is set";
}

/// A static host may let us in and not the head, whose autoscaler then takes it for a stranger.
void check_reach_of_workers(Cluster& cluster, const std::map<NodeId, std::string>& unreachable) {
  const auto is_cut_off_from_head = [&](const Node& node) {
    return is_worker(node) && node.state == State::running && unreachable.contains(node.id);
  };
  if (!cluster.can().reuses_machines ||
      std::ranges::none_of(cluster.nodes(), is_cut_off_from_head)) {
    return;
  }
  cluster.list();  // It may have fallen silent for us too.
  for (const Node& node : cluster.nodes()) {
    if (!is_cut_off_from_head(node)) continue;
    const std::string& reason = unreachable.at(node.id);
    const Error error(fmt::format("the head cannot log in to {}, and so could never release it: {}",
                                  label_of(node), reason.substr(0, reason.find('\n'))),
                      "let the head reach it by SSH, and its sshd read $HOME/.ssh/authorized_keys; "
                      "then run `up`");
    if (cluster.spec().autoscaler.idle_down_minutes) throw Error(error);
    log::warning("{}", error.describe());
  }
}

}  // namespace

HeadBundle::HeadBundle(Cluster& cluster, const Node& head, OnHead on_head, std::string name)
    : cluster_(cluster),
      spec_(cluster.spec()),
      head_(head),
      autoscaler_(cluster, head),
      home_dir_("~/" + cluster.relative_node_dir(head)),
      name_(std::move(name)),
      view_{.on_head = std::move(on_head)} {
  add_keys();
  add_credentials();
}

HeadBundle::HeadBundle(Cluster& cluster, const Node& head, bool login_shells)
    : HeadBundle(cluster, head, {head.id, login_shells}, AutoscalerFiles::name) {
  for (const auto& mount : spec_.mounts) {
    view_.mounts.push_back({mount.target, follows_head(mount)
                                              ? fs::path(own_copy(mount))
                                              : home_dir_ / Delivery::staged_path(spec_, mount)});
  }
  add_cluster_file();

  std::string all = bundle_id(cluster);
  for (const auto& [path, content] : files_) all += path + sha256(content);
  stamp_ = "v2-" + sha256(all) + fleet_stamp(spec_);  // equip_head.sh reads the prefix.
}

std::string HeadBundle::put_access(Cluster& cluster, const Node& head, const std::string& name,
                                   bool keeps_report) {
  HeadBundle bundle(cluster, head, {head.id}, name);
  bundle.add_cluster_file();
  bundle.put_kit(keeps_report);
  return fmt::format("{}/{}/kit/cluster.yaml", cluster.relative_node_dir(head), name);
}

void HeadBundle::add_cluster_file() {
  if (cluster_.can().bootstrap) {
    view_.amend = [this](const Json& file) { return cluster_.provider().head_file(file); };
  }
  add_file("cluster.yaml", head_file(spec_, cluster_.resolved(), view_));
}

std::string HeadBundle::fleet_stamp(const ClusterSpec& spec) {
  Json fleet{spec.provider, spec.max_workers};
  for (const auto& [name, type] : spec.node_types) {
    fleet.push_back({name, join(launch_hashes(type), " "), type.max_workers});
  }
  return "-" + sha256(fleet.dump()).substr(0, 16);
}

std::string HeadBundle::add_file(const std::string& name, std::string content) {
  files_["kit/" + name] = std::move(content);
  return fmt::format("{}/{}/kit/{}", home_dir_, name_, name);
}

void HeadBundle::add_keys() {
  const Route route = cluster_.reach(head_);
  if (const auto ssh = route.ssh ? route.ssh : route.hop) view_.ssh_user = ssh->settings.user;
  if (route.ssh || (route.hop && cluster_.can().authorize)) {
    const auto shared = key_for_head(cluster_);
    has_client_key_ = shared.has_value();
    view_.private_key = shared ? add_file("client_key", *shared) : home_dir_ + "/cluster_key";
  }
  if (cluster_.can().public_keys) {
    view_.public_key = add_file("client_key.pub", cluster_.public_key() + "\n");
  }
  // A cloud's nodes have their keys in tags. Lasting machines are known only to the client.
  if (!cluster_.can().reuses_machines && !route.hop) return;
  for (const auto& connection : cluster_.ssh().connections()) {
    if (!connection->target.identity.alias.empty()) continue;
    const std::string name = known_hosts_name(connection->target.host, connection->settings.port);
    std::string pin = "# clusterhost pin, version 1\n";
    for (const auto& key : connection->keys.known()) pin += name + " " + key_text(key) + "\n";
    files_[pin_file(name).lexically_relative(state_dir())] = pin;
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
  Delivery delivery(cluster_, Delivery::Recipients());
  for (const auto& mount : spec_.mounts) {
    if (!follows_head(mount)) delivery.stage_on_head(head_, mount);
  }
  put_kit();
}

void HeadBundle::put_kit(bool keeps_report) {
  ScriptCall call{scripts::replace_kit,
                  {cluster_.relative_node_dir(head_) + "/" + name_, keeps_report ? "yes" : ""}};
  for (const auto& [place, content] : files_) {
    call.arguments.insert(call.arguments.end(), {place, to_base64(content)});
  }
  cluster_.reach(head_).host->check("put the cluster file on the head", call);
}

void HeadBundle::install_and_start(const Orders& orders) {
  if (const sdk::Description& provider = cluster_.provider().description();
      copies_expiring(spec_.autoscaler.copy_credentials, provider)) {
    log::warning(
        "the autoscaler will add and remove nothing once its credentials expire, until the next "
        "`up`: {}",
        provider.credentials_expire);
  }
  if (has_client_key_) {
    log::warning("the head gets a copy of {}, since new nodes admit no other key",
                 spec_.auth.private_key.string());
  } else if (!view_.private_key.empty() && !cluster_.can().public_keys &&
             !cluster_.can().authorize) {
    log::warning(
        "the provider cannot make new nodes trust the head's key, so the autoscaler can set up "
        "only those whose image does");
  }
  // Only a new login has the variables that setup added to ~/.bashrc.
  cluster_.ssh().retire(cluster_.reach(head_).ssh);
  const Bundle bundle = ship_bundle(cluster_, head_);
  const bool on_login_node = spec_.autoscaler.on_login_node;
  const TransportPtr host =
      on_login_node ? login_node_of(cluster_, head_) : cluster_.reach(head_).host;
  put_files();
  autoscaler_.give(orders);
  const std::string file = autoscaler_.dir() + "/kit/cluster.yaml";
  const auto unreachable = check_provider_from(*host, bundle.program(), file,
                                               {spec_.autoscaler.place(), provider_hint(cluster_)});
  check_reach_of_workers(cluster_, unreachable);

  // One that runs on the head can be ended only there.
  if (on_login_node) Service(cluster_, head_, AutoscalerFiles::name).stop();
  Service service(cluster_, head_, AutoscalerFiles::name, host);
  service.start(bundle,
                {.arguments = {"autoscale", file}, .at_boot = true, .is_leased = on_login_node});
  await_start(service, autoscaler_);
  autoscaler_.set_stamp(stamp_);
}

void HeadBundle::remove(Cluster& cluster, const Node& head) {
  cluster.reach(head).host->check(
      "remove the autoscaler's files",
      ScriptCall{scripts::replace_kit, {AutoscalerFiles(cluster, head).dir(), ""}});
}

fs::path own_head_file(const fs::path& path) {
  const fs::path kit = "autoscaler/kit/cluster.yaml";
  std::error_code none;
  const fs::path target = fs::read_symlink(path, none);
  const fs::path linked = target.parent_path().parent_path().parent_path();
  if (path.filename() != "clusterhost.yaml" || target != linked / kit) return path;

  std::array<char, 256> hostname{};
  gethostname(hostname.data(), hostname.size() - 1);
  std::vector<fs::path> heads_here;
  const std::string own_id = environment("CLUSTERHOST_NODE_ID");  // Heads may share a host too.
  bool is_shared = false;
  for (const auto& cluster : fs::directory_iterator(linked.parent_path().parent_path(), none)) {
    for (const fs::path& node : fs::directory_iterator(cluster, none)) {
      const auto name = read_file(node / "hostname");  // Only a head has one.
      if (name && trim(*name) == hostname.data()) heads_here.push_back(node);
      const bool is_other = cluster != linked.parent_path() || (name && node != linked);
      is_shared = is_shared || (is_other && fs::exists(node / "record", none));
    }
  }
  if (!is_shared) return path;
  if (!own_id.empty()) {
    std::erase_if(heads_here,
                  [&](const fs::path& head) { return head.filename() != slug(own_id); });
  }
  if (heads_here.size() == 1 && fs::exists(heads_here[0] / kit, none)) return heads_here[0] / kit;
  throw UsageError(
      fmt::format("several clusters share this home, and {} may be another's", path.string()),
      "name the file in full: ~/.clusterhost/nodes/CLUSTER/HEAD/" + kit.string());
}

}  // namespace clusterhost::scale
