#include <algorithm>
#include <array>
#include <clusterhost/wire.hpp>
#include <cmath>
#include <limits>

namespace clusterhost::sdk {
namespace {

using namespace std::string_view_literals;

// In the order of each enum's values.
constexpr std::array code_words{"invalid"sv,     "auth"sv,      "capacity"sv,   "throttled"sv,
                                "unavailable"sv, "not_found"sv, "unsupported"sv};
constexpr std::array state_words{"pending"sv,     "running"sv,    "stopping"sv, "stopped"sv,
                                 "terminating"sv, "terminated"sv, "failed"sv,   "unreachable"sv};
constexpr std::array address_words{"internal"sv, "external"sv};
constexpr std::array outcome_words{"passed"sv, "failed"sv, "unknown"sv};

template <class Enum, std::size_t N>
Enum from_word(const Json& json, const std::array<std::string_view, N>& words) {
  const auto word = std::find(words.begin(), words.end(), json.get<std::string>());
  if (word == words.end()) throw std::invalid_argument("unknown value " + to_text(json));
  return static_cast<Enum>(word - words.begin());
}

template <class T>
void read_field(const Json& json, const char* name, T& field) {
  if (!json.is_object()) {
    throw std::invalid_argument(std::string("expected an object, not ") + json.type_name());
  }
  const auto found = json.find(name);
  if (found == json.end() || found->is_null()) return;
  try {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      // nlohmann would cast it, whether it fits or not.
      if (std::abs(found->template get<double>()) >=
          std::ldexp(1, std::numeric_limits<T>::digits)) {
        throw std::out_of_range(to_text(*found) + " is out of range");
      }
    }
    field = found->template get<T>();
  } catch (const std::exception& error) {
    throw std::invalid_argument(std::string("\"") + name + "\": " + error.what());
  }
}

template <class T>
void read_field(const Json& json, const char* name, std::optional<T>& field) {
  if (json.contains(name) && !json[name].is_null()) read_field(json, name, field.emplace());
}

template <class T>
void write_field(Json& json, const char* name, const T& field) {
  json[name] = field;
}

template <class T>
void write_field(Json& json, const char* name, const std::optional<T>& field) {
  json[name] = field ? Json(*field) : Json();
}

// A source that was written for ABI 1.0 never sets these two. Left out, they are read from its
// messages, as they were then.
bool is_unsaid(const Failure& failure, std::string_view field) {
  return field == "waiting" && !failure.waiting;
}
bool is_unsaid(const Description& description, std::string_view field) {
  return field == "expiring_variables" && description.expiring_variables.empty();
}
bool is_unsaid(const auto&, std::string_view) { return false; }

}  // namespace

std::string_view to_string(State state) { return state_words.at(static_cast<std::size_t>(state)); }
std::string_view to_string(Code code) { return code_words.at(static_cast<std::size_t>(code)); }

std::string to_text(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

#define WORDS(Enum, words)                                                                     \
  void to_json(Json& json, const Enum& value) { json = words.at(static_cast<size_t>(value)); } \
  void from_json(const Json& json, Enum& value) { value = from_word<Enum>(json, words); }

#define WRITE_FIELD(name) \
  if (!is_unsaid(value, #name)) write_field(json, #name, value.name);
#define READ_FIELD(name) read_field(json, #name, value.name);
#define FIELDS(Type, ...)                                               \
  void to_json(Json& json, const Type& value) {                         \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(WRITE_FIELD, __VA_ARGS__)) \
  }                                                                     \
  void from_json(const Json& json, Type& value) {                       \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(READ_FIELD, __VA_ARGS__))  \
  }

WORDS(Code, code_words)
WORDS(State, state_words)
WORDS(AddressKind, address_words)
WORDS(DoctorOutcome, outcome_words)
FIELDS(Failure, code, message, hint, retry_after_ms, max_tries, zone, waiting, quota)
FIELDS(Billing, spot, zones, extras)
FIELDS(Node, id, state, reason, tags, zone, internal_ip, external_ip, group, host_index, group_size,
       spot, queued, outdated, details, starts_at, expires_at, machine_type, billing)
FIELDS(Capabilities, validate, prepare, cleanup, preview, find, addresses, stop, connect, authorize,
       machine_types, configure, desired_state, writable_tags, launch_tokens, ids_at_launch,
       external_addresses, public_keys, self_setup, keep_stopped, reuses_machines, shares_computer,
       doctor, bootstrap, client_key, queues, shares_hosts, prices, locate, discover, tasks)
FIELDS(ConfigKey, name, description)
FIELDS(Description, capabilities, config_keys, credential_variables, credential_files,
       credentials_expire, expiring_variables, listing_lag_s)
FIELDS(Cluster, name, type, provider, auth, state_dir, node_configs, runs_on, file)
FIELDS(Problem, path, message, hint, warning)
FIELDS(Bootstrapped, file, due)
FIELDS(PrepareRequest, node_configs, head_node_type, public_key, read_only)
FIELDS(CleanupRequest, purge, node_types)
FIELDS(LaunchRequest, token, node_type, node_config, count, tags, public_keys, avoid_zones,
       headless_timeout_s)
FIELDS(Launched, nodes, accepted, failures)
FIELDS(TagChange, id, tags)
FIELDS(Found, nodes, failures)
FIELDS(DiscoveredCluster, name, nodes, provider, node_configs)
FIELDS(Discovered, clusters, failures)
FIELDS(SshEndpoint, host, port, user, private_key)
FIELDS(Access, ssh, argv, terminal_argv, prelude, via, not_yet)
FIELDS(MachineType, name, resources, first_host_resources, group_size, labels, first_host_labels,
       billing)
FIELDS(Product, machine_type, billing)
FIELDS(Price, per_hour, reason, as_of)
FIELDS(OfferQuery, region, zone, spot)
FIELDS(Offer, machine_type, region, zones, spot, cpus, memory_gib, accelerator, accelerator_count,
       group_size, flexible, by_name_only, price, details)
FIELDS(ConfigureRequest, region, zone, host, machine_type, disk_size, neighbor, manages, offer,
       image, container_image, labels)
FIELDS(Configuration, provider, auth, node_config, region, honored, uses_docker, warnings)
FIELDS(DoctorRequest, launches, max_counts, head_node_type, head_manages, architecture,
       oldest_kernel, programs, mount_bytes)
FIELDS(DoctorCheck, name, outcome, message, hint, quota)
FIELDS(ManagedNodeType, name, head, min_workers, max_workers, group_size, resources,
       first_host_resources, labels, first_host_labels)
FIELDS(SshCommand, id, endpoint, via, script)
FIELDS(SshResult, error, status, out, err)

}  // namespace clusterhost::sdk
