#include "fleet/cluster.hpp"

#include <algorithm>
#include <clusterhost/wire.hpp>

#include "fleet/alternatives.hpp"
#include "fleet/bootstrap.hpp"
#include "fleet/guards.hpp"
#include "fleet/recorder.hpp"
#include "fleet/saved_copy.hpp"
#include "plugin/discovery.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

using sdk::AddressKind;

// One name may serve several regions or sets of hosts. A saved copy may lack some of the section.
fs::path local_dir_of(const ClusterFile& file) {
  const ClusterSpec& spec = file.spec;
  const std::string former = slug(spec.name + " " + spec.provider.dump());
  fs::path own = state_dir() / "clusters" / former;
  std::error_code none;
  // Only earlier releases put the section's beginning, which may be a secret, in the name.
  if (!fs::exists(own, none)) {
    const std::string plain = slug(spec.name + " {");
    own.replace_filename(plain.substr(0, plain.rfind('-')) + former.substr(former.rfind('-')));
  }
  const std::string end = spec.why_saved_copy.empty() ? "" : file.record->local_dir;
  if (own.string().ends_with(end)) return own;
  for (const fs::path& dir : fs::directory_iterator(own.parent_path(), none)) {
    if (dir.string().ends_with(end)) return dir;
  }
  return own;
}

/// The `provider` section may hold relative paths.
Manifest run_for(const ClusterFile& file, Manifest plugin) {
  plugin.working_dir = file.overrides.directory;
  return plugin;
}

}  // namespace

sdk::NodeConfigs Cluster::prepare(const std::string& key, bool read_only) {
  const auto head = spec_.node_types.find(spec_.head_type);
  const int choices = head == spec_.node_types.end() ? 1 : choice_count(head->second);
  for (int choice = 1; choice < choices; ++choice) prepare_for_head(choice, key, read_only);
  return prepare_for_head(0, key, read_only);
}

sdk::NodeConfigs Cluster::prepare_for_head(int choice, const std::string& key, bool read_only) {
  if (is_bootstrap_due_) {
    throw Error("the provider has not been bootstrapped for this file", "run `clusterhost up`");
  }
  // A provider that bootstraps the whole file knows only the machines that it found there.
  const bool knows_alternatives = !can().bootstrap;
  const auto swap_heads = [&](sdk::NodeConfigs configs) {
    if (choice > 0 && knows_alternatives) {
      configs.at(spec_.head_type).swap(configs.at(choice_name(spec_.head_type, choice)));
    }
    return configs;
  };
  sdk::NodeConfigs configs = swap_heads(provider_.prepare(
      {swap_heads(node_configs(spec_)), spec_.head_type, can().public_keys ? key : "", read_only}));
  if (knows_alternatives) return configs;
  for (const auto& [name, type] : spec_.node_types) {
    for (int other = 1; other < choice_count(type); ++other) {
      configs[choice_name(name, other)] = with_choice(configs.at(name), type, other);
    }
  }
  return configs;
}

sdk::NodeConfigs node_configs(const ClusterSpec& spec) {
  sdk::NodeConfigs configs;
  for (const auto& [name, type] : spec.node_types) {
    for (int choice = 0; choice < choice_count(type); ++choice) {
      configs[choice_name(name, choice)] = node_config_of(type, choice);
    }
  }
  return configs;
}

sdk::Cluster describe_cluster(const ClusterFile& file, const Manifest& plugin) {
  return {.name = file.spec.name,
          .type = file.spec.provider_type,
          .provider = file.spec.provider,
          .auth = file.resolved.value("auth", Json::object()),
          .state_dir = state_dir() / "plugins" / plugin.name,
          .node_configs = node_configs(file.spec),
          .file = file.resolved};
}

Cluster::Cluster(const ClusterFile& file, const Manifest& plugin, const Options& options)
    : spec_(file.spec),
      resolved_(file.resolved),
      options_(options),
      local_dir_(spec_.on_head ? home_dir() / relative_node_dir({.id = spec_.on_head->node})
                               : local_dir_of(file)),
      ssh_(spec_.auth, options.forget_host_keys),
      provider_(
          run_for(file, plugin), describe_cluster(file, plugin),
          [this](const auto& commands) { return ssh_.run_ssh(commands, provider_.is_listing()); },
          options.provider),
      inventory_(provider_, spec_.name, local_dir_ / "launches") {
  ssh_.keep_connections(spec_.name, options.keep_connections);
  ssh_.keep_hops(options.keep_connections);
  // Only a provider that hands out whole, lasting machines runs its scripts on the nodes.
  if (can().shares_hosts || (can().connect && !can().reuses_machines)) {
    ssh_.set_hops(SshPool::Hops::of_provider);
  }
  if (can().public_keys && fs::exists(generated_key())) ssh_.set_default_key(generated_key());
}

void Cluster::check(ClusterFile& file) {
  check_provider_keys(file, provider_.description().config_keys);
  for (auto& problem : validate_choices(provider_, file.spec, file.resolved)) {
    file.report(std::move(problem));
  }
  for (const auto& [name, type] : file.spec.node_types) {
    if (type.alternatives.empty() || !can().desired_state) continue;
    file.report({{"available_node_types", name, "alternatives"},
                 "the cluster's manager chooses the machines, so there can be no alternatives",
                 "remove this key, and give the manager another group of workers"});
  }
  if (can().shares_computer) guard_file(file);
  if (spec_.autoscaler.on_login_node && !can().shares_hosts) {
    file.report({{"autoscaler", "runs_on"},
                 fmt::format("the {} provider has no login node", spec_.provider_type),
                 "remove this key; `clusterhost autoscale FILE` runs on any computer of yours"});
  }
  if (spec_.autoscaler.stops_when_idle && !can().stop) {
    file.report({{"autoscaler", "idle_stop_minutes"},
                 fmt::format("the {} provider cannot stop these nodes", spec_.provider_type),
                 "idle_down_minutes removes an idle cluster"});
  }
  if (can().shares_hosts) warn_of_neighbours(file);
  if (can().reuses_machines) warn_of_tmux(file);
}

void Cluster::bootstrap(bool read_only) {
  if (!can().bootstrap || spec_.on_head) return;  // The head's file is rewritten already.
  if (!read_only) require_whole_file(spec_);
  auto [rewritten, is_due] = provider_.bootstrap(read_only);
  is_bootstrap_due_ = is_due;
  if (rewritten == resolved_) return;
  try {
    ClusterFile file = read_bootstrapped(
        std::move(rewritten), spec_, std::bind_front(rules_of, &provider_.process().manifest()));
    spec_ = std::move(file.spec);
    resolved_ = std::move(file.resolved);
  } catch (const Error& error) {
    if (!read_only) throw;
    log::warning("{}", error.describe());  // It must not stand in the way of `down`.
    is_bootstrap_due_ = true;
  }
  ssh_.set_auth(spec_.auth);
  if (can().desired_state) load_managed_types();
}

void Cluster::load_managed_types() {
  const auto managed = provider_.node_types();
  managed_types_ = managed;
  spec_.manager_starts_ray = can().desired_state;
  if (managed.empty()) return;
  auto written = std::exchange(spec_.node_types, {});
  machines_.emplace();
  for (const auto& type : managed) {
    spec_.node_types[type.name] = {.min_workers = type.min_workers,
                                   .max_workers = type.max_workers,
                                   .price_per_hour = written[type.name].price_per_hour};
    (*machines_)[type.name] = {.resources = type.resources,
                               .first_host_resources = type.first_host_resources,
                               .group_size = type.group_size,
                               .labels = type.labels,
                               .first_host_labels = type.first_host_labels};
    if (type.head) spec_.head_type = type.name;
  }
}

bool Cluster::has_stale_types() { return Json(provider_.node_types()) != managed_types_; }

const std::vector<Node>& Cluster::list(Scope scope) {
  const auto begun = Clock::now();
  nodes_ = inventory_.list(scope);
  listed_at_ = begun;
  places_.clear();
  for (auto& node : nodes_) {
    places_.emplace(node.id, &node - nodes_.data());
    if (addresses_.empty()) continue;
    for (const auto kind : {AddressKind::internal, AddressKind::external}) {
      const auto known = addresses_.find({instance_of(node), kind});
      if (known == addresses_.end()) continue;
      if (node.state != State::running) {
        addresses_.erase(known);  // It may come back with another.
      } else if (address_of(node, kind).empty()) {
        address_of(node, kind) = known->second;
      }
    }
  }
  if (!can().reuses_machines && !spec_.on_head) known_head_.forget_unless(head());
  if (recorder) recorder->note_listing(scope);
  return nodes_;
}

std::optional<Node> Cluster::head() const {
  const Node* head = leading_head(nodes_);
  return head ? std::optional(*head) : std::nullopt;
}

const Node* Cluster::find(const NodeId& id) const {
  const auto place = places_.find(id);
  return place == places_.end() ? nullptr : &nodes_[place->second];
}

void Cluster::add_addresses(AddressKind kind) {
  if (!can().addresses || (kind == AddressKind::external && !can().external_addresses)) return;
  const Semaphore::Slot turn(asking_);
  NodeIds lacking;
  for (auto& node : nodes_) {
    if (node.state == State::running && address_of(node, kind).empty()) lacking.push_back(node.id);
  }
  const auto found = provider_.addresses(lacking, kind);
  for (auto& node : nodes_) {
    if (!found.contains(node.id)) continue;
    address_of(node, kind) = addresses_[{instance_of(node), kind}] = found.at(node.id);
  }
}

// Keyed by the node, since hosts may share a home.
std::string Cluster::relative_node_dir(const Node& node) const {
  return fmt::format(".clusterhost/nodes/{}/{}", slug(spec_.name), slug(node.id));
}

std::string Cluster::node_dir(const Node& node) const {
  return "\"$HOME\"/" + relative_node_dir(node);
}

const sdk::MachineType& Cluster::machine(const std::string& type, int choice) {
  const Semaphore::Slot turn(asking_);
  if (!machines_) {
    try {
      machines_ = provider_.machine_types(node_configs(spec_));
    } catch (const ProviderError& error) {
      log::warning("cannot tell what the machines offer, so only the file's resources count: {}",
                   error.describe());
      machines_.emplace();
    }
  }
  return (*machines_)[choice_name(type, choice)];
}

int Cluster::choice_like(const Node& node) {
  const auto type = spec_.node_types.find(type_of(node));
  if (type == spec_.node_types.end() || type->second.alternatives.empty()) return 0;
  if (launch_hash_differs(node, type->second) && !node.machine_type.empty()) {
    for (int choice = 0; choice < choice_count(type->second); ++choice) {
      if (machine(type->first, choice).name == node.machine_type) return choice;
    }
  }
  return choice_of(node, type->second);
}

sdk::Resources Cluster::resources(const std::string& type, int host_index, bool head, int choice) {
  const sdk::MachineType& offered = machine(type, choice);
  sdk::Resources amounts = offered.resources;
  if (head) amounts.erase("memory");  // Ray sets the head's aside for its own processes.
  amounts.insert(offered.first_host_resources.begin(), offered.first_host_resources.end());
  if (const auto written = spec_.node_types.find(type); written != spec_.node_types.end()) {
    const sdk::Resources holding =
        resources_that_hold(written->second.resources, machine(type), offered);
    for (const auto& [name, amount] : holding) amounts[name] = amount;
  }
  if (host_index > 0) {
    for (const auto& [name, amount] : offered.first_host_resources) amounts.erase(name);
  }
  return amounts;
}

int Cluster::group_size(const std::string& type) { return machine(type).group_size; }

}  // namespace clusterhost
