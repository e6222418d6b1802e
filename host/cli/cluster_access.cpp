#include "cli/cluster_access.hpp"

#include "config/settings.hpp"
#include "config/wrong_file.hpp"
#include "fleet/owner.hpp"
#include "fleet/recorder.hpp"
#include "fleet/saved_copy.hpp"
#include "fleet/schedule.hpp"
#include "ops/named_cluster.hpp"
#include "plan/alternatives.hpp"
#include "plugin/place.hpp"
#include "reconcile/explanation.hpp"
#include "scale/head_bundle.hpp"
#include "support/log.hpp"

namespace clusterhost::cli {
namespace {

using sdk::AddressKind;

std::optional<AddressKind> chosen_address_kind(const Invocation& call) {
  call.exclusive({"use-internal-ip", "use-external-ip"});
  if (call.has("use-internal-ip")) return AddressKind::internal;
  if (call.has("use-external-ip")) return AddressKind::external;
  return std::nullopt;
}

void check_version(ClusterFile& file, const Manifest& plugin) {
  const std::string& demand = file.spec.provider_version;
  try {
    if (satisfies(plugin.version, demand)) return;
    file.report({{"provider", "version"},
                 fmt::format("the file needs version {} of the plugin {}, and {} is version {}",
                             demand, plugin.name, plugin.path.string(), plugin.version),
                 "install one that fits with `clusterhost plugin install`, or pass --plugin"});
  } catch (const UsageError& error) {
    file.report({{"provider", "version"}, error.what(), error.hint()});
  }
}

void take_head_environment(const OnHead& on_head) {
  setenv("CLUSTERHOST_NODE_ID", on_head.node.c_str(), 1);
  for (const auto& [name, value] : on_head.environment) {
    const std::string full =
        value.starts_with("~/") ? home_dir().string() + value.substr(1) : value;
    setenv(name.c_str(), full.c_str(), 1);
  }
}

sdk::Problem unknown_type(const std::string& type, const Strings& known) {
  std::string hint = suggestion(type, known);
  if (hint.empty()) hint = "install one with `clusterhost plugin install`, or pass --plugin PATH";
  return {{"provider", "type"},
          fmt::format("no plugin serves the provider type \"{}\" (known types: {})", type,
                      known.empty() ? "none" : join(known, ", ")),
          hint};
}

std::vector<Node> with_address(const Cluster& cluster, const std::string& address,
                               std::optional<AddressKind> kind) {
  std::vector<Node> found;
  for (const auto& node : cluster.nodes()) {
    const bool internal =
        kind != AddressKind::external &&
        (node.internal_ip == address || (cluster.can().reuses_machines && node.id == address));
    const bool external = kind != AddressKind::internal && node.external_ip == address;
    // A node that is off or going may still show an address that has moved to another.
    if ((internal || external) && !address.empty() && !is_off(node) &&
        node.state != State::terminating) {
      found.push_back(node);
    }
  }
  return found;
}

Node node_at(Cluster& cluster, const std::string& address, std::optional<AddressKind> kind) {
  auto found = with_address(cluster, address, kind);
  if (found.empty()) {
    cluster.add_addresses(kind.value_or(cluster.address_kind(Node{})));
    found = with_address(cluster, address, kind);
  }
  if (found.size() == 1) return found.front();
  Strings known;
  for (const auto& node : found) known.push_back(node.id);
  if (!found.empty()) {
    throw UsageError(
        fmt::format("several nodes have the address {}: {}", address, join(known, ", ")),
        "choose one with --node");
  }
  for (const auto& node : cluster.nodes()) {
    if (kind != AddressKind::external && !node.internal_ip.empty())
      known.push_back(node.internal_ip);
    if (kind != AddressKind::internal && !node.external_ip.empty())
      known.push_back(node.external_ip);
  }
  throw Error(
      fmt::format("no node of the cluster {} has the address {}", cluster.spec().name, address),
      "known addresses: " + (known.empty() ? "none" : join(known, ", ")));
}

Node node_named(const Cluster& cluster, const NodeId& id) {
  Strings known;
  for (const auto& node : cluster.nodes()) {
    if (node.id == id) return node;
    known.push_back(node.id);
  }
  throw Error(fmt::format("the cluster {} has no node {}", cluster.spec().name, id),
              "its nodes: " + (known.empty() ? "none" : join(known, ", ")));
}

void require_running(const Node& node) {
  if (node.state == State::running) return;
  throw Error(fmt::format("{} is {}{}{}", label_of(node), sdk::to_string(node.state),
                          node.reason.empty() ? "" : ": ", node.reason),
              node.state == State::unreachable ? unreachable_hint
              : is_head(node) && is_off(node)  ? "run `clusterhost start`"
              : node.state == State::pending   ? "wait until `clusterhost status` shows it running"
                                               : "run `clusterhost up`, or choose another node");
}

/// A project's folder is often named like its cluster, and is no cluster file.
bool is_file(const std::string& word) {
  std::error_code none;
  return fs::exists(word, none) && !fs::is_directory(word, none);
}

/// What looks like a path is left to the reader of files, which says why it cannot be read.
void require_path_like(const std::string& word) {
  if (word.find_first_of("./") != std::string::npos) return;
  Strings names;
  for (const auto& record : load_records()) names.push_back(record.name);
  const std::string nearest = suggestion(word, names);
  throw UsageError(fmt::format("\"{}\" is neither a file nor the name of a cluster", word),
                   nearest.empty() ? "`clusterhost list` shows the names" : nearest);
}

void announce_saved_copy(const ClusterFile& file) {
  if (file.spec.why_saved_copy.empty()) return;
  if (!file.record->is_controller && file.record->controller.empty()) {
    log::info("using the saved copy of the cluster {}: {}", file.spec.name,
              file.spec.why_saved_copy);
  }
  if (const Strings keys = ops::missing_credentials(file); !keys.empty()) {
    log::warning(
        "the saved copy leaves out {}, which may be secret\nif your environment has no "
        "credentials for the provider, give a file with the cluster's name, `provider` and `auth`",
        join(keys, ", "));
  }
}

}  // namespace

Flags file_flags() {
  return {{"cluster-name", 'n', "NAME", "Use this name in place of the file's"},
          {"forget-host-key", 0, "NODE", "Accept a new SSH host key from this node"},
          {"no-config-cache"}};
}

Flags node_flags(bool many) {
  Flags flags{{"node-ip", 0, "IP", "The node with this address, not the head"},
              {"node", 0, "ID", "The node with this id, not the head"},
              {"use-internal-ip", 0, "", "Look up and connect to internal addresses only"},
              {"use-external-ip", 0, "", "Look up and connect to external addresses only"}};
  if (many) flags.insert(flags.begin() + 2, {"all-nodes", 'A', "", "All nodes at once"});
  return flags;
}

Flags count_flags() {
  return {{"min-workers", 0, "N", "Use this min_workers in place of the file's"},
          {"max-workers", 0, "N", "Use this max_workers in place of the file's"}};
}

Flag lock_timeout_flag() {
  return {"lock-timeout", 0, "SECONDS", "How long to wait if another client holds the cluster (5)"};
}

Flag take_over_flag() {
  return {"take-over", 0, "", "Act on the cluster even if it is somebody else's"};
}

Duration lock_timeout(const Invocation& call) {
  return std::chrono::seconds(call.number("lock-timeout").value_or(5));
}

ClusterFile read_named_file(const std::string& path, const Strings& plugins,
                            const Overrides& overrides) {
  if (!is_file(path)) {
    if (const auto record = ops::find_record(path))
      return ops::file_for(*record, plugins, overrides);
    require_path_like(path);
  }
  ClusterFile file =
      read_cluster_file(scale::own_head_file(path), remembered_rules(plugins), overrides);
  file.plugins = plugins;
  if (file.spec.on_head) set_place(Place::head);
  return file;
}

ClusterFile read_file_argument(const Invocation& call) {
  call.exclusive({"node-ip", "node", "all-nodes"});
  const std::string& path = call.arguments.front();
  if (path.starts_with("http://") || path.starts_with("https://")) {
    throw UsageError("a cluster file is not fetched from a URL, since it holds commands",
                     "download it with `curl -O`, read it, and give its path");
  }
  return read_named_file(
      path, call.all("plugin"),
      {call.text("cluster-name"), call.number("min-workers"), call.number("max-workers")});
}

ClusterFile read_whole_file(const Invocation& call) {
  ClusterFile file = read_file_argument(call);
  require_whole_file(file.spec);
  return file;
}

void report_diagnostics(const ClusterFile& file) {
  std::size_t errors = 0;
  for (const auto& diagnostic : file.diagnostics) {
    const bool warning = diagnostic.problem.warning;
    log::write(warning ? log::Level::warning : log::Level::error, file.describe(diagnostic));
    errors += warning ? 0 : 1;
  }
  if (errors > 0) {
    throw WrongFile(fmt::format("{} has {}", file.name, counted(errors, "problem")), file);
  }
}

std::unique_ptr<Cluster> open_provider(const Invocation& call, ClusterFile& file,
                                       bool plugin_optional) {
  const std::string& type = file.spec.provider_type;
  if (type.empty()) return nullptr;
  const Strings given = file.plugins.empty() ? call.all("plugin") : file.plugins;
  const Plugin* plugin = remembered_plugin(given, file.spec.provider);
  if (!plugin) {
    sdk::Problem problem = unknown_type(type, served_types(discover_plugins(given)));
    problem.warning = plugin_optional;
    file.report(std::move(problem));
    return nullptr;
  }
  const bool is_whole = file.spec.why_saved_copy.empty();
  if (is_whole) check_version(file, plugin->manifest);
  if (!file.resolved.is_object()) return nullptr;

  if (file.spec.on_head) take_head_environment(*file.spec.on_head);
  const Strings forget = call.all("forget-host-key");
  auto cluster = std::make_unique<Cluster>(
      file, plugin->manifest,
      Cluster::Options{{forget.begin(), forget.end()},
                       chosen_address_kind(call),
                       false,
                       file.spec.on_head ? 0s : usable_settings().keep_connections});
  if (is_whole) cluster->check(file);
  return cluster;
}

std::unique_ptr<Cluster> open_cluster(const Invocation& call) {
  return open_cluster(call, read_file_argument(call));
}

std::unique_ptr<Cluster> open_cluster(const Invocation& call, ClusterFile file) {
  announce_saved_copy(file);  // First, since the provider may not open without what the copy lacks.
  auto cluster = open_provider(call, file, false);
  if (!file.ok() && file.record && file.spec.why_saved_copy.empty()) {
    file =
        ops::saved_file(*file.record, call.all("plugin"), "its file " + file.name + " has errors");
    announce_saved_copy(file);
    cluster = open_provider(call, file, false);
  }
  report_diagnostics(file);
  if (!file.spec.on_head) Recorder::attach(*cluster, file, {});
  cluster->bootstrap(true);
  if (cluster->recorder) cluster->recorder->require_named();
  cluster->load_managed_types();
  return cluster;
}

Scope scope_of(const Invocation& call) {
  return call.has("all-nodes") || call.has("node") || call.has("node-ip") ? Scope::all
                                                                          : Scope::head;
}

void find_nodes(const Invocation& call, Cluster& cluster) {
  const bool needs_tags = call.has("start") || call.has("stop");
  if (scope_of(call) == Scope::head && !needs_tags) return cluster.find_head();
  cluster.list(scope_of(call));
}

std::string why_listing_is_foreign(Cluster& cluster) {
  const bool has_new_owner = cluster.recorder && !cluster.recorder->new_owner().empty();
  return cluster.can().reuses_machines || has_new_owner ? why_not_ours(cluster, own_name()) : "";
}

std::string why_no_longer_held(Cluster& cluster, const std::vector<Node>& nodes, Scope scope) {
  if (!cluster.can().reuses_machines && !cluster.can().shares_computer) return {};
  cluster.list(scope);
  for (const Node& node : nodes) {
    const Node* now = cluster.find(node.id);
    const bool is_held =
        now && now->state == State::running && instance_of(*now) == instance_of(node);
    if (is_held || node.state != State::running) continue;
    const bool is_silent = now && now->state == State::unreachable;
    return fmt::format("{} {}", label_of(node),
                       is_silent             ? "is unreachable: " + now->reason
                       : now && is_off(*now) ? "has been stopped meanwhile"
                                             : "has left the cluster meanwhile");
  }
  return {};
}

void require_still_held(Cluster& cluster, const std::vector<Node>& nodes, Scope scope) {
  if (const std::string why = why_no_longer_held(cluster, nodes, scope); !why.empty())
    throw Error(why, "the command was not run; see `clusterhost status`");
}

std::vector<Node> choose_nodes(const Invocation& call, Cluster& cluster) {
  if (const std::string why = why_listing_is_foreign(cluster); !why.empty()) {
    throw Error(
        why, "choose another cluster_name, or use their file; `up --take-over` takes it from them");
  }
  std::vector<Node> nodes;
  if (call.has("all-nodes")) {
    std::copy_if(
        cluster.nodes().begin(), cluster.nodes().end(), std::back_inserter(nodes),
        [](const Node& node) { return !is_off(node) && node.state != State::terminating; });
  } else if (const auto address = call.text("node-ip")) {
    nodes = {node_at(cluster, *address, chosen_address_kind(call))};
  } else if (const auto id = call.text("node")) {
    nodes = {node_named(cluster, *id)};
  } else if (const auto head = cluster.head()) {
    nodes = {*head};
  }
  if (nodes.empty()) {
    if (const auto head = cluster.head()) require_running(*head);
    throw Error(fmt::format("the cluster {} has no running head", cluster.spec().name),
                "start it with `clusterhost up`");
  }
  if (!call.has("all-nodes") && is_queued(cluster.can(), nodes.front())) {
    throw Error(label_of(nodes.front()) + " is " + describe_wait(nodes.front()),
                "`clusterhost up` waits for it, and sets it up");
  }
  if (!call.has("all-nodes")) require_running(nodes.front());
  return nodes;
}

void on_each_node(const std::vector<Node>& nodes, const std::function<void(const Node&)>& work) {
  on_each_node_advising("to try one of them again, pass --node ID", nodes, work);
}

void on_each_node_advising(const std::string& hint, const std::vector<Node>& nodes,
                           const std::function<void(const Node&)>& work) {
  std::vector<Error> errors;
  run_concurrently(nodes.size(), concurrency_limit(), [&](std::size_t i) {
    try {
      require_running(nodes[i]);
      work(nodes[i]);
      log::finish(label_of(nodes[i]));
    } catch (Error& error) {
      log::finish(label_of(nodes[i]));
      error = explained_on(nodes[i].id, error);  // In place, so that it keeps its type.
      if (nodes.size() == 1) {
        error.add_context("on " + label_of(nodes[i]));
        throw;
      }
      log::write(log::Level::error, label_of(nodes[i]) + ": " + error.describe());
      errors.push_back(error);
    }
  });
  if (errors.empty()) return;
  Error all(fmt::format("failed on {} of {}{}", errors.size(), counted(nodes.size(), "node"),
                        std::ranges::any_of(errors, names_full_disk) ? "; a disk is full" : ""),
            hint);
  for (const Error& error : errors) {
    for (const auto& failure : error.failures()) all.add_failure(failure);
  }
  throw Error(all);
}

void gather_from(const std::vector<Node>& nodes, const std::function<void()>& show,
                 const std::function<void(const Node&)>& work) {
  try {
    on_each_node(nodes, work);
  } catch (const Error&) {
    try {
      show();
    } catch (const OutputClosed&) {
      // The failure still has to be told.
    }
    throw;
  }
  show();
}

Json status_json(const Cluster& cluster) {
  Json nodes = Json::array();
  for (const auto& node : cluster.nodes()) {
    // A tag outlives what it described.
    const std::string& status = tag_of(node, tag::status);
    const bool is_stale = status == status::up_to_date && node.state != State::running;
    nodes.push_back({{"id", node.id},
                     {"kind", tag_of(node, tag::kind)},
                     {"type", or_null(type_of(node))},
                     {"alternative", origin_json(cluster.spec(), node)},
                     {"state", sdk::to_string(node.state)},
                     {"status", or_null(is_stale ? "" : status)},
                     {"internal_ip", or_null(node.internal_ip)},
                     {"external_ip", or_null(node.external_ip)},
                     {"zone", or_null(node.zone)},
                     {"group", or_null(node.group)},
                     {"reason", or_null(node.reason)},
                     {"queued", node.queued && node.state == State::pending},
                     {"starts_at", node.starts_at > 0 ? Json(node.starts_at) : Json()},
                     {"expires_at", node.expires_at > 0 ? Json(node.expires_at) : Json()}});
  }
  return {{"cluster", cluster.spec().name}, {"nodes", nodes}};
}

}  // namespace clusterhost::cli
