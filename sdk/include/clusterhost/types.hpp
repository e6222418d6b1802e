// The values that cross the plugin boundary. Each member is the JSON field of the same name.
// An empty string means "not known" or "not given".
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace clusterhost::sdk {

using Json = nlohmann::json;
using NodeId = std::string;
using Tags = std::map<std::string, std::string>;
/// Amounts under Ray's names: "CPU", "GPU", "memory" (bytes), "accelerator_type:T4".
using Resources = std::map<std::string, double>;

/// Tags that the host sets at launch. It sets a few others, whose keys and values are at most 63
/// characters of [a-z0-9_-]. A provider gives every tag back exactly as it was written.
namespace tag {
inline constexpr const char* cluster = "ray-cluster-name";      ///< Any text.
inline constexpr const char* name = "ray-node-name";            ///< "ray-<cluster>-<kind>".
inline constexpr const char* kind = "ray-node-type";            ///< "head" or "worker".
inline constexpr const char* node_type = "ray-user-node-type";  ///< Any text.
inline constexpr const char* status = "ray-node-status";        ///< "up-to-date" means ready.
inline constexpr const char* token = "ray-launch-request";      ///< LaunchRequest::token.
}  // namespace tag

/// True if `tags` has every pair of `filter`.
bool matches(const Tags& tags, const Tags& filter);

/// Tells the host what to do about a failure.
enum class Code {
  invalid,      ///< The request or the file is wrong, or a quota forbids it. Not retried.
  auth,         ///< Credentials are missing or refused. Not retried.
  capacity,     ///< No machine is available. Retried only with `max_tries` above 1.
  throttled,    ///< Too many calls. Retried.
  unavailable,  ///< A passing fault, an unknown outcome, or work that is still pending. Retried.
  not_found,    ///< No such node. Retried only with `max_tries` above 1.
  unsupported,  ///< The provider lacks the method. Not retried.
};

struct Failure {
  Code code = Code::invalid;
  std::string message;     ///< In the service's own words. Shown to the user, so no secrets.
  std::string hint;        ///< What the user can try.
  int retry_after_ms = 0;  ///< The first delay, from which the host backs off. 0: host's choice.
  int max_tries = 0;       ///< Counting the first. 0: host's choice.
  std::string zone;        ///< For `capacity`: where there was none.

  // Since ABI 1.1.
  bool waiting = false;  ///< With `unavailable`: nothing is wrong, and the work is still pending.
  /// With `invalid`: the request is sound, and a quota or a limit of the account forbids it. So the
  /// host may ask for another machine, or in another place.
  bool quota = false;
};

/// Thrown to fail a whole call. Any other exception is reported as a fault of the plugin.
class Error : public std::runtime_error {
 public:
  explicit Error(Failure failure);
  Error(Code code, std::string message, std::string hint = {});
  const Failure& failure() const { return failure_; }

 private:
  Failure failure_;
};

/// The nodes of a batch for which a call failed. The others succeeded.
using Failures = std::map<NodeId, Failure>;

enum class State {
  pending,      ///< Being created or started.
  running,      ///< Powered on. It need not accept commands yet.
  stopping,     ///< On its way to `stopped`.
  stopped,      ///< Off, with its disk kept.
  terminating,  ///< Being deleted. The host waits for it to go.
  terminated,   ///< Gone, or certain to go, and costing nothing. May be left out of listings.
  failed,       ///< Exists, but will never run: preempted, evicted, broken. The host removes it.
  unreachable,  ///< The provider cannot tell. Never taken for ready, free or gone.
};

std::string_view to_string(State state);
std::string_view to_string(Code code);

/// What a machine's price depends on, besides its type and the `provider` section. The host keeps
/// one price for all machines that agree in these, so leave out what makes no difference.
/// Since ABI 1.1.
struct Billing {
  bool spot = false;
  std::vector<std::string> zones;  ///< Where it is, or may be launched. None stands for any.
  /// What is paid for on top of the type, under the provider's own names: {"nvidia-tesla-t4": 2}.
  std::map<std::string, int> extras;
};

struct Node {
  NodeId id;  ///< Unique in the cluster, and the same in every process.
  State state = State::pending;
  std::string reason;  ///< Why it is pending, failed or unreachable, in the service's words.
  Tags tags;
  std::string zone;
  std::string internal_ip;
  std::string external_ip;
  /// Hosts with one `group` are launched, counted and removed as one, such as a TPU slice.
  std::string group;
  int host_index = 0;    ///< From 0, within the group.
  int group_size = 1;    ///< How many hosts the whole group has.
  bool spot = false;     ///< It cannot be stopped, so the host terminates it instead.
  bool queued = false;   ///< It is pending only because there is no room for it yet.
  std::string outdated;  ///< Why the `provider` section no longer allows this node, if so.
  Json details;          ///< The provider's own; passed back to `connect`.

  // Since ABI 1.1. Seconds since 1970 in UTC, or 0 if not known.
  std::int64_t starts_at = 0;   ///< When it last began to run. While it is queued, an estimate.
  std::int64_t expires_at = 0;  ///< When the service will end it.

  // Since ABI 1.1. The machine that it is, even if the file has changed since.
  std::string machine_type;  ///< As in MachineType::name.
  Billing billing;
};

/// What a provider can do. The host calls an optional method only if it is declared here.
struct Capabilities {
  bool validate = false;
  bool prepare = false;
  bool cleanup = false;
  bool preview = false;
  bool find = false;  ///< Also says that a new node may come and go in listings for a while.
  bool addresses = false;
  bool stop = false;  ///< `stop` and `start`.
  bool connect = false;
  bool authorize = false;
  bool machine_types = false;
  bool configure = false;      ///< `configure` and `offers`.
  bool desired_state = false;  ///< `node_types`, `safe_to_scale` and `commit`.

  bool writable_tags = true;        ///< `set_tags` works.
  bool launch_tokens = true;        ///< A repeated token makes no second node.
  bool ids_at_launch = true;        ///< `launch` names the nodes that it made.
  bool external_addresses = false;  ///< Nodes may have an `external_ip`.
  bool public_keys = false;         ///< `launch` authorises LaunchRequest::public_keys.
  bool self_setup = false;          ///< Nodes set themselves up; the provider reports tag::status.
  bool keep_stopped = false;        ///< The file asks for nodes to be stopped, not terminated.
  bool reuses_machines = false;     ///< A terminated node's machine and its files stay.
  bool shares_computer = false;     ///< Nodes are processes on the user's own computer.

  // Since ABI 1.1.
  bool doctor = false;
  bool bootstrap = false;     ///< `bootstrap` and `head_file`.
  bool client_key = false;    ///< New nodes admit only the key of `auth`, so the head gets a copy.
  bool queues = false;        ///< A node may be queued for hours, and then has only so much time.
  bool shares_hosts = false;  ///< A node may share its host's ports and /tmp with other work.
  bool prices = false;
  bool locate = false;
  bool discover = false;
  /// `offers_for`, and `configure` with an offer. It says nothing of `configure` without one.
  bool tasks = false;
};

struct ConfigKey {
  std::string name;
  std::string description;
};

struct Description {
  Capabilities capabilities;
  /// The keys read from the `provider` section. If any are declared, others get a warning.
  std::vector<ConfigKey> config_keys;
  /// The environment variables that hold or select credentials. With the files, they are what the
  /// host copies to a machine that is to act as the user, and only if the user asks for that.
  std::vector<std::string> credential_variables;
  /// Files of credentials on this computer. Each key is the environment variable that makes the
  /// provider read that file from another path.
  std::map<std::string, std::string> credential_files;
  /// Why a copy of the credentials would stop working, if it would: "TOKEN cannot be renewed".
  std::string credentials_expire;

  // Since ABI 1.1.
  std::vector<std::string> expiring_variables;  ///< The variables that hold what will expire.
  /// For so long after its launch, a node may be missing from `list`. `down` keeps looking.
  int listing_lag_s = 0;
};

/// Each node type's `node_config`, by the type's name.
using NodeConfigs = std::map<std::string, Json>;

/// The cluster that an instance serves.
struct Cluster {
  std::string name;
  std::string type;                ///< `provider.type`.
  Json provider = Json::object();  ///< The file's `provider` section.
  Json auth = Json::object();      ///< The file's `auth` section.
  std::string state_dir;           ///< For this plugin's caches. May be absent, or deleted.
  NodeConfigs node_configs;        ///< As in the file.

  // Since ABI 1.1.
  std::string runs_on;         ///< Where this instance runs: "client", "head" or "controller".
  Json file = Json::object();  ///< The whole file, as `validate` gets it.
};

/// Something wrong in a cluster file.
struct Problem {
  std::vector<std::string> path;  ///< Keys and list indexes: {"provider", "worker_ips", "2"}.
  std::string message;
  std::string hint;
  bool warning = false;
};

/// The cluster file as a provider's bootstrap leaves it. Since ABI 1.1.
struct Bootstrapped {
  Json file = Json::object();
  bool due = false;  ///< With `read_only`: the bootstrap has yet to run for this file.
};

struct PrepareRequest {
  NodeConfigs node_configs;
  std::string head_node_type;
  std::string public_key;  ///< The OpenSSH line of the key that the client logs in with.
  bool read_only = false;  ///< Look up what an earlier call made; create and change nothing.
};

struct CleanupRequest {
  bool purge = false;  ///< Also remove what `prepare` made for this cluster alone.
  /// With `desired_state`, after `scale`: only stop waiting for further nodes of these types.
  std::vector<std::string> node_types;
};

struct LaunchRequest {
  std::string token;  ///< 32 hex digits. The same on every retry of this request.
  std::string node_type;
  Json node_config = Json::object();     ///< As `prepare` returned it, or else as in the file.
  int count = 1;                         ///< Nodes, or groups if the type has several hosts.
  Tags tags;                             ///< Set in the call that creates the node, never later.
  std::vector<std::string> public_keys;  ///< OpenSSH lines to authorise for `auth.ssh_user`.
  std::vector<std::string> avoid_zones;  ///< To try last.

  // Since ABI 1.1.
  /// If not 0, and the service has the means: end these nodes once their cluster has had no head
  /// for this long.
  int headless_timeout_s = 0;
};

/// A launch that made at least one node. One that made none throws.
struct Launched {
  std::vector<Node> nodes;  ///< Every host made, with at least its id and its group.
  int accepted = 0;         ///< Without `ids_at_launch`: how many of `count` will appear.
  /// Why there are fewer than `count`, and zones that had no capacity on the way.
  std::vector<Failure> failures;
};

struct TagChange {
  NodeId id;
  Tags tags;  ///< Merged into the node's tags.
};

struct Found {
  std::vector<Node> nodes;
  Failures failures;  ///< `not_found`, with retry hints, for each id that is not visible yet.
};

/// A cluster that is in the same place as the instance's own, or is that one. Since ABI 1.1.
struct DiscoveredCluster {
  std::string name;         ///< Exactly as in tag::cluster.
  std::vector<Node> nodes;  ///< As `list` would give them.
  /// Keys to change in the `provider` section, so that it leads to this cluster and names nothing
  /// that belongs to another. Null removes one.
  Json provider = Json::object();
  NodeConfigs node_configs;  ///< Only for the types whose nodes `list` would otherwise miss.
};

struct Discovered {
  std::vector<DiscoveredCluster> clusters;
  std::vector<Failure> failures;  ///< One for each part of the place that could not be searched.
};

/// One cluster for each value of tag::cluster. Leaves out nodes that lack it or are terminated.
std::vector<DiscoveredCluster> group_by_cluster(std::vector<Node> nodes,
                                                const Json& provider = Json::object());

enum class AddressKind { internal, external };

/// An SSH server. What is left empty comes from the file's `auth` and the node's addresses.
struct SshEndpoint {
  std::string host;
  int port = 0;
  std::string user;
  std::string private_key;  ///< A path on the client.
};

/// How to run commands on a node: through `argv` if it is given, and otherwise over SSH.
struct Access {
  SshEndpoint ssh;
  /// A prefix that runs its further arguments on the node, as `env` or `kubectl exec -i POD --`
  /// do, passing standard input, output and the exit status.
  std::vector<std::string> argv;
  std::vector<std::string> terminal_argv;  ///< Used instead on a terminal, if given.
  std::string prelude;                     ///< Bash code to run before each command.

  // Since ABI 1.1.
  SshEndpoint via;      ///< If it has a host, `argv` runs there, over the host's own connection.
  std::string not_yet;  ///< Why there is no way in yet, if so. The host asks again.
};

struct MachineType {
  std::string name;
  Resources resources;             ///< Of each host. The file's own `resources` win.
  Resources first_host_resources;  ///< Only on host 0 of a group.
  int group_size = 1;

  // Since ABI 1.1. The labels that Ray will give the hosts by itself, so that the autoscaler can
  // tell which type suits a label selector. The file's own `labels` win.
  Tags labels;             ///< Of each host.
  Tags first_host_labels;  ///< Only on host 0 of a group.

  Billing billing;  ///< Since ABI 1.1.
};

/// A machine to price, as a Node or a MachineType describes it. Since ABI 1.1.
struct Product {
  std::string machine_type;
  Billing billing;
};

/// The list price of a machine alone, without disks, addresses or traffic. Since ABI 1.1.
struct Price {
  /// US dollars for each host; in the dearest of its zones. Empty if it is not known, never a
  /// guess.
  std::optional<double> per_hour;
  std::string reason;      ///< Why it is not known.
  std::int64_t as_of = 0;  ///< When the service gave it, if that was before this call.
};

/// Where to look for machines. A provider without regions and zones gives the two words the
/// meaning that its file rule `infra_parts` states, such as a context or a partition.
/// Since ABI 1.1.
struct OfferQuery {
  /// Empty for that of `zone`, or else of the `provider` section. If that names none either, the
  /// provider chooses one or several.
  std::string region;
  std::string zone;  ///< Empty for all that the `provider` section allows in the region.
  bool spot = false;
};

/// As Offer::accelerator: the provider cannot tell which kinds it has, and will ask for any.
inline constexpr std::string_view any_accelerator = "*";

/// A machine that a task could have. It is for sale, which does not mean that there is capacity.
/// Amounts and the price are of each host. Since ABI 1.1.
struct Offer {
  std::string machine_type;  ///< Need not be unique. A flexible offer may have none.
  std::string region;
  std::vector<std::string> zones;  ///< Those of the query that sell it, if the provider has any.
  bool spot = false;
  double cpus = 0;        ///< 0 if not known.
  double memory_gib = 0;  ///< 0 if not known.
  /// As task files name it, in any case: "L4", "A100-80GB", "tpu-v2-8". Empty if it has none.
  std::string accelerator;
  double accelerator_count = 0;  ///< 1 for a TPU, whose name gives its size.
  int group_size = 1;            ///< How many hosts one node has.
  /// Nodes are made to measure, as pods are. The three amounts are then the most that one node
  /// can have, and 0 sets no limit.
  bool flexible = false;
  /// Only for a task that names its `machine_type`. Set it for what nobody expects by default:
  /// another architecture than this computer's, shared or burstable cores, bare metal.
  bool by_name_only = false;
  Price price;
  std::string details;  ///< The provider's own; passed back to `configure`.
};

/// One machine, in words that every provider knows. What is left out stays as in the cluster's
/// `provider` section, or is the provider's to choose.
struct ConfigureRequest {
  std::string region;
  std::string zone;
  std::string host;          ///< The address of a machine that the user has.
  std::string machine_type;  ///< A name that `offers` gave.
  int disk_size = 0;         ///< In GB.
  /// The `node_config` of a node in the same place. Copy its network and the like, but not its size
  /// or spot market.
  Json neighbor = Json::object();
  /// Give the machine an identity that may launch and remove clusters whose names begin with this.
  std::string manages;

  // Since ABI 1.1, and only for a provider that declares `tasks`.
  /// The machine is for a task. A flexible offer has the amounts and the accelerator to ask for.
  /// Without an offer, it is an on-demand machine for a controller, and the rest is empty.
  std::optional<Offer> offer;
  /// To boot from, or a TPU's runtime version. By default, one with the accelerator's drivers.
  std::string image;
  std::string container_image;  ///< For the task to run in.
  Tags labels;                  ///< The user's own, for the machine.
};

/// The parts of a cluster file whose head is that machine.
struct Configuration {
  Json provider = Json::object();  ///< The whole section.
  Json auth = Json::object();      ///< Keys to change in that section. Null removes one.
  Json node_config = Json::object();
  std::string region;  ///< Where the machine would be, if the provider has regions.

  // Since ABI 1.1, and only in answer to a request with an offer.
  /// Which of the request's "disk_size", "image", "container_image" and "labels" take effect.
  /// The host takes any other for ignored, and warns or refuses.
  std::vector<std::string> honored;
  /// `container_image` is honoured by the file's `docker` section, which the host is to write.
  bool uses_docker = false;
  std::vector<std::string> warnings;  ///< What the user should know of this machine.
};

/// What `up` would ask of the provider. Since ABI 1.1.
struct DoctorRequest {
  /// One for each node type, with its `node_config` as in the file. `count` is how many the cluster
  /// starts with, which may be 0. The head's type is tagged as a head, and its counts include it.
  std::vector<LaunchRequest> launches;
  std::map<std::string, int> max_counts;  ///< How many of each type it may grow to.
  std::string head_node_type;
  /// clusterhost will run on the head, and launch and remove nodes with the head's own identity.
  bool head_manages = false;
  /// What the head needs in order to run clusterhost, with whichever identity: a name from
  /// `uname -m`, and a version such as "5.3". Both are empty if it will not run there.
  std::string architecture;
  std::string oldest_kernel;
  std::vector<std::string> programs;  ///< That every node needs on its PATH.
  /// The size of each mount, by its path on the nodes: absolute, or from the home ("./data/").
  /// A directory's ends in a slash.
  std::map<std::string, std::int64_t> mount_bytes;
};

enum class DoctorOutcome {
  passed,
  failed,   ///< `up` is sure to fail, or the cluster not to work.
  unknown,  ///< It could not be checked, or the answer proves nothing.
};

struct DoctorCheck {
  std::string name;  ///< What was checked, in a word or three: "identity", "image of gpu".
  DoctorOutcome outcome = DoctorOutcome::unknown;
  std::string message;  ///< What was found.
  std::string hint;     ///< The remedy, unless it passed.
  bool quota = false;   ///< With `failed`: only for want of quota, which another machine may have.
};

/// A node type that the provider's manager owns. Counts are of groups.
struct ManagedNodeType {
  std::string name;
  bool head = false;
  int min_workers = 0;
  int max_workers = 0;
  int group_size = 1;
  Resources resources;  ///< Of each host.

  // Since ABI 1.1, and as in MachineType.
  Resources first_host_resources;
  Tags labels;
  Tags first_host_labels;
};

/// A script for the host to run with bash, logging in as the file's `auth` says.
struct SshCommand {
  NodeId id;  ///< Names the machine in messages and in proxy commands.
  SshEndpoint endpoint;
  SshEndpoint via;  ///< If given, the way in when `endpoint` cannot be reached directly.
  std::string script;
};

struct SshResult {
  std::string error;  ///< Why the script did not run to its end. Otherwise empty.
  int status = 0;
  std::string out;
  std::string err;
};

}  // namespace clusterhost::sdk
