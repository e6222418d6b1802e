#pragma once

#include "config/cluster_file.hpp"
#include "fleet/entrances.hpp"
#include "fleet/inventory.hpp"
#include "fleet/known_head.hpp"
#include "plugin/manifest.hpp"
#include "transport/ssh_pool.hpp"

namespace clusterhost {

class Recorder;

/// A way to a node.
struct Route {
  TransportPtr host;     ///< To the machine itself, outside any container.
  SshConnectionPtr ssh;  ///< Null if the provider gave an argv, or the node is this computer.
  std::string prelude;   ///< The provider's, which `host` runs before each script.
  SshConnectionPtr hop;  ///< Where the provider's argv runs, unless that is this computer.
  /// Null unless the node is reached through the provider's argv.
  std::shared_ptr<PrefixState> prefix;
};

/// A cluster file joined to its provider: which nodes there are, and how to reach them.
class Cluster {
 public:
  struct Options {
    std::set<NodeId> forget_host_keys;
    /// The kind of address to connect to, in place of the file's choice.
    std::optional<sdk::AddressKind> address_kind;
    /// Until the head has answered, each failure to reach it switches to the other kind.
    bool tries_both_kinds = false;
    /// For how long connections outlive the command.
    Duration keep_connections{};
    /// A simulation's stand-ins for the plugin and for the ways to the nodes.
    ProviderClient::StandIn provider;
    std::function<TransportPtr(const Node&)> transport;
  };

  /// Opens the provider, which touches no network.
  Cluster(const ClusterFile& file, const Manifest& plugin, const Options& options);

  /// Adds what the provider and its guards find wrong with the file.
  void check(ClusterFile& file);
  /// Takes the file as the provider rewrites it, which changes `spec`. Unless `read_only`, the
  /// provider may make what it names.
  void bootstrap(bool read_only);
  /// Whether the provider's bootstrap has yet to run. Until then `spec` may be incomplete, and no
  /// node is launched.
  bool is_bootstrap_due() const { return is_bootstrap_due_; }
  /// Takes the node types from a manager that owns them.
  void load_managed_types();
  /// Whether the manager's node types have changed since `load_managed_types`.
  bool has_stale_types();

  const ClusterSpec& spec() const { return spec_; }
  /// See ClusterFile::resolved.
  const Json& resolved() const { return resolved_; }
  ProviderClient& provider() { return provider_; }
  const sdk::Capabilities& can() const { return provider_.can(); }
  Inventory& inventory() { return inventory_; }
  SshPool& ssh() { return ssh_; }
  /// Where this computer keeps what it knows of the cluster.
  const fs::path& local_dir() const { return local_dir_; }

  /// Null unless the cluster is one for the user's list. See Recorder::attach.
  std::shared_ptr<Recorder> recorder;

  /// Lists the nodes, and returns `nodes`. That and `head` answer from the last listing.
  const std::vector<Node>& list(Scope scope = Scope::all);
  /// A quick `list` for commands that need only the head. It tries the head that this computer last
  /// used, and asks the provider only if that is no longer the same machine.
  void find_head();
  const std::vector<Node>& nodes() const { return nodes_; }
  std::optional<Node> head() const;
  /// Null if the last listing lacks it.
  const Node* find(const NodeId& id) const;
  /// When the last listing was asked for.
  Clock::time_point listed_at() const { return listed_at_; }
  /// Fills in `kind` for running nodes, if the listing leaves it out.
  void add_addresses(sdk::AddressKind kind);
  /// The kind of address that the client uses for this node.
  sdk::AddressKind address_kind(const Node& node) const;

  /// Throws ConnectionError if the node cannot be reached now.
  Route reach(const Node& node);

  /// The tag that pins the node's host key for other clients, if it should get one.
  sdk::Tags host_key_tag(const Node& node, const Route& route);
  /// Stores on the head the host keys of workers that were not given a tag.
  void share_host_keys();
  /// The public line of the client's key, which is made if the file names none.
  std::string public_key();
  /// Calls the provider's `prepare`. New nodes are to accept the public key `key`.
  sdk::NodeConfigs prepare(const std::string& key, bool read_only);
  /// The same for only one choice of the head, which may get more than workers do, such as an
  /// identity. The configs are by `choice_name`.
  sdk::NodeConfigs prepare_for_head(int choice, const std::string& key, bool read_only);

  /// The node's folder in ~/.clusterhost: as a word of bash, and as a path from the home.
  std::string node_dir(const Node& node) const;
  std::string relative_node_dir(const Node& node) const;

  /// What the provider can tell of a type's machine.
  const sdk::MachineType& machine(const std::string& type, int choice = 0);
  /// The choice whose machine the node has, even if the file has changed in other ways since.
  int choice_like(const Node& node);
  /// The Ray resources of one host: the machine's, overridden by the file's.
  sdk::Resources resources(const std::string& type, int host_index, bool head, int choice = 0);
  /// How many hosts a node of this type has.
  int group_size(const std::string& type);

 private:
  // cluster_routes.cpp
  bool is_here(const Node& node);
  NodeAccess entrance(const Node& node);
  /// Fills in the host of `way`, if the provider left it out.
  SshConnectionPtr log_in(const Node& node, sdk::Access& way);
  /// What the cached head depends on: a digest of the credentials, and the kind of address.
  std::string viewpoint() const;
  bool is_still_there(const KnownHead& known);

  // cluster_keys.cpp
  static fs::path generated_key();
  HostIdentity identity_of(const Node& node);
  std::string fingerprint(const Node& node, const std::string& alias);

  ClusterSpec spec_;
  Json resolved_;
  bool is_bootstrap_due_ = false;
  Options options_;
  fs::path local_dir_;
  SshPool ssh_;
  ProviderClient provider_;
  Inventory inventory_;
  KnownHeadFile known_head_{local_dir_ / "head"};
  SshConnectionPtr::weak_type saved_connection_;
  std::vector<Node> nodes_;
  std::map<NodeId, std::size_t> places_;  ///< Each node's index in `nodes_`.
  Clock::time_point listed_at_;
  Json managed_types_ = Json::array();

  Semaphore asking_;
  AccessCache entrances_{provider_};
  std::map<std::pair<std::string, sdk::AddressKind>, std::string> addresses_;
  std::optional<std::map<std::string, sdk::MachineType>> machines_;
  Semaphore reading_keys_;
  std::optional<std::map<std::string, std::string>> shared_keys_;
  std::string unshared_keys_;
};

inline std::string& address_of(Node& node, sdk::AddressKind kind) {
  return kind == sdk::AddressKind::internal ? node.internal_ip : node.external_ip;
}

/// Of every choice of every type, by `choice_name`.
sdk::NodeConfigs node_configs(const ClusterSpec& spec);
/// What a provider instance is told of the cluster in `file`.
sdk::Cluster describe_cluster(const ClusterFile& file, const Manifest& plugin);

}  // namespace clusterhost
