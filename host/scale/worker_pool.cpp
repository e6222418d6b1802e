#include "scale/worker_pool.hpp"

#include <algorithm>

#include "fleet/alternatives.hpp"
#include "fleet/prices.hpp"
#include "fleet/schedule.hpp"

namespace clusterhost::scale {
namespace {

/// Work that has moved to a new node is still reported as waiting for a moment.
constexpr auto settling_time = 5s;
constexpr auto time_to_join_ray = 30s;
constexpr auto price_interval = 10s;
constexpr int most_setup_tries = 3;
constexpr double most_spare_s = 30;

bool is_present(const NodeState& host) {
  const Node& node = host.node;
  return host.phase != Phase::leaving && (host.phase == Phase::starting || !is_off(node)) &&
         node.state != State::terminating && node.state != State::failed;
}

Offer offer_of(Cluster& cluster, const std::string& name, int choice = 0) {
  const ClusterSpec& spec = cluster.spec();
  const NodeType& type = spec.node_types.at(name);
  const sdk::MachineType machine = cluster.machine(name, choice);
  Offer offer{.labels = type.labels,
              .first_host_labels = machine.first_host_labels,
              .least = type.min_workers,
              .most = type.max_workers,
              .idle_timeout_s = type.idle_timeout_s.value_or(spec.idle_timeout_minutes * 60)};
  for (int i = 0; i < std::max(machine.group_size, 1); ++i) {
    offer.hosts.push_back(cluster.resources(name, i, false, choice));
  }
  if (type.price_per_hour) offer.price_per_hour = *type.price_per_hour * offer.hosts.size();
  // Ray gives each node these labels by itself.
  offer.labels.insert(machine.labels.begin(), machine.labels.end());
  offer.labels.emplace("ray.io/node-group", name);
  for (const auto& [resource, amount] : offer.hosts.front()) {
    constexpr std::string_view prefix = "accelerator_type:";
    if (!resource.starts_with(prefix)) continue;
    offer.labels.emplace("ray.io/accelerator-type", resource.substr(prefix.size()));
  }
  return offer;
}

}  // namespace

WorkerPool::WorkerPool(Cluster& cluster, const NodeStates& nodes, Goal& goal,
                       const std::map<std::string, int>& floors)
    : cluster_(cluster),
      nodes_(nodes),
      goal_(goal),
      source_(source_kind(cluster.spec())),
      succession_(cluster.spec().autoscaler.replace_ahead_s) {
  for (const auto& [name, type] : cluster.spec().node_types) {
    Offer& offer = offers_[name] = offer_of(cluster, name);
    if (floors.contains(name)) offer.least = std::clamp(floors.at(name), offer.least, offer.most);
    for (int choice = 1; choice < choice_count(type); ++choice) {
      const std::string machine = choice_name(name, choice);
      alternatives_[machine] = offer_of(cluster, name, choice);
      if (cluster.machine(name, choice).resources.empty()) unknown_.insert(machine);
    }
  }
  if (const auto head = cluster.head(); head && offers_.contains(type_of(*head))) {
    const std::string& type = type_of(*head);
    heads_resources_ =
        resources_that_hold(cluster.spec().node_types.at(type).resources, cluster.machine(type),
                            cluster.machine(type, choice_of(*head, cluster.spec())));
  }
  for (const auto& [instance, host] : nodes) track(host.node);
  has_looked_ = true;
  update_prices();
}

void WorkerPool::update_prices() {
  if (!cluster_.can().prices || Clock::now() < prices_due_) return;
  prices_due_ = Clock::now() + price_interval;
  Strings types;
  for (const auto& [name, offer] : offers_) {
    if (offer.most > 0) types.push_back(name);
  }
  if (types.size() < 2) return;  // There is no choice to make.
  std::erase_if(types, [&](const std::string& name) {
    return cluster_.spec().node_types.at(name).price_per_hour.has_value();
  });
  const Prices prices(cluster_, {}, types, 0ms);
  for (const auto& name : types) {
    offers_.at(name).price_per_hour = prices.quote(name).all_hosts().per_hour;
  }
}

WorkerPool::Track& WorkerPool::track(const Node& node) {
  const auto [entry, added] = tracks_.try_emplace(instance_of(node));
  if (added) entry->second.is_new = has_looked_ || is_fresh(node);
  return entry->second;
}

const Offer& WorkerPool::offer_for(const std::string& type, int choice) const {
  const std::string name = choice_name(type, choice);
  return choice == 0 || unknown_.contains(name) ? offers_.at(type) : alternatives_.at(name);
}

std::vector<int> WorkerPool::launches_by_alternative(const View& view, const Load& load,
                                                     const Decision& decision,
                                                     const std::string& type) const {
  std::vector<int> counts(cluster_.spec().node_types.at(type).alternatives.size());
  if (counts.empty()) return counts;
  // The type has been chosen, so its alternatives need not win against the others again.
  Situation situation = view.situation;
  for (auto& [name, other] : situation.offers) {
    other.resting = other.resting || !decision.launches.contains(name);
  }
  Offer& offer = situation.offers.at(type);
  for (int choice = 1; int& count : counts) {
    const Offer& machine = offer_for(type, choice++);
    offer.hosts = machine.hosts;
    offer.labels = machine.labels;
    offer.first_host_labels = machine.first_host_labels;
    count = decide(situation, load).launches[type].count;
  }
  return counts;
}

WorkerPool::View WorkerPool::view(const Load& load,
                                  const std::map<std::string, std::string>& resting) {
  const ClusterSpec& spec = cluster_.spec();
  const Matching matching(load, cluster_);
  std::map<std::string, std::vector<const NodeState*>> groups;
  for (const auto& [instance, host] : nodes_) {
    const Node& node = host.node;
    if (!is_present(host) || goal_.unwanted.contains(instance) ||
        !offers_.contains(type_of(node))) {
      continue;
    }
    groups[node.group.empty() || is_head(node) ? instance : node.group].push_back(&host);
    if (const RayNode* in_ray = matching.ray_node(node); in_ray && in_ray->alive)
      learn(node, *in_ray);
  }

  View view{{.max_workers = spec.max_workers, .upscaling_speed = spec.upscaling_speed}};
  for (const auto& [key, hosts] : groups) {
    const Node& first = hosts.front()->node;
    const std::size_t index = view.members.size();
    view.situation.units.push_back({type_of(first), is_head(first), false, {}, HUGE_VAL});
    view.situation.units.back().name = key;
    view.members.emplace_back();
    std::string flaw;
    bool is_unreachable = false;
    for (const NodeState* host : hosts) {
      add_host(view, index, *host, matching);
      if (auto found = fault(*host, matching); !found.empty()) flaw = std::move(found);
      is_unreachable = is_unreachable || host->node.state == State::unreachable;
    }
    if (is_unreachable) view.situation.units.back().idle_seconds.reset();
    if (is_head(first) || is_unreachable) continue;
    ++view.live[type_of(first)];
    if (!flaw.empty() && !view.situation.units.back().working)
      view.casualties.push_back({index, flaw});
  }
  view.situation.offers = offers_;
  for (const auto& [type, why] : resting) view.situation.offers.at(type).resting = true;
  if (!cluster_.can().queues) return view;
  view.expiry = succession_.review(view.situation, time(nullptr));
  // Ray ends by itself on a node that it has drained.
  std::erase_if(view.casualties, [&](const View::Casualty& casualty) {
    return std::ranges::count(view.expiry.remove, casualty.unit) > 0;
  });
  return view;
}

std::vector<std::size_t> WorkerPool::overdue(const View& view, const Decision& decision,
                                             bool waits) {
  const std::vector<Unit>& units = view.situation.units;
  auto before = std::exchange(spare_since_, {});
  std::vector<std::size_t> due;
  for (const std::size_t index : decision.spare) {
    const Unit& unit = units[index];
    const auto since = spare_since_[unit.name] =
        before.try_emplace(unit.name, Clock::now()).first->second;
    const std::chrono::duration<double> patience(
        std::min(offers_.at(unit.type).idle_timeout_s, most_spare_s));
    const bool precedes_idle = std::ranges::any_of(
        decision.idle, [&](std::size_t idle) { return units[idle].type == unit.type; });
    if (!waits || precedes_idle || Clock::now() - since >= patience) due.push_back(index);
  }
  return due;
}

void WorkerPool::add_host(View& view, std::size_t index, const NodeState& host,
                          const Matching& matching) {
  const Node& node = host.node;
  const std::string& type = type_of(node);
  const Offer& offer = offer_for(type, choice_of(node, cluster_.spec()));
  const RayNode* in_ray = matching.ray_node(node);
  const bool joins_ray =
      source_ == SourceKind::ray &&
      (cluster_.can().self_setup || is_head(node) || starts_ray(recipe_of(cluster_.spec(), node)));
  const bool serves = (in_ray && in_ray->alive) || (!joins_ray && is_ready(node));
  Track& state = track(node);
  if (serves && !is_head(node)) goal_.serving.insert(instance_of(node));
  if (serves && std::exchange(state.is_new, false)) state.joined_at = Clock::now();

  Unit& unit = view.situation.units[index];
  view.members[index].push_back(node);
  unit.is_in_ray = unit.is_in_ray || (in_ray && in_ray->alive);
  unit.queued = unit.queued || is_queued(cluster_.can(), node);
  if (node.expires_at > 0 && (unit.expires_at == 0 || node.expires_at < unit.expires_at)) {
    unit.started_at = node.starts_at;
    unit.expires_at = node.expires_at;
  }
  // A failed login or copy neither ends the work that a node has, nor gives it any.
  const bool has_failed = tag_of(node, tag::status) == status::update_failed;
  // It may have served an earlier autoscaler, unless its setup is to blame.
  const bool may_have_served =
      goal_.serving.contains(instance_of(node)) ||
      (has_failed && !state.is_new && !was_never_ready(node) && host.trouble.setup_failures == 0);
  const bool is_watched =
      in_ray ? in_ray->alive : source_ == SourceKind::command && may_have_served;
  const auto reported_idle = matching.idle_seconds(node);
  unit.working = unit.working || (is_watched && !is_head(node) && !reported_idle);
  auto idle = serves || (is_watched && !is_head(node)) ? reported_idle : std::nullopt;
  if (idle && state.used_at) {
    idle = std::min(*idle, std::chrono::duration<double>(Clock::now() - *state.used_at).count());
  }
  // A busy host has no idle time, which sorts first. So it makes its whole group busy.
  unit.idle_seconds = std::min(unit.idle_seconds, idle);
  const auto& declared =
      offer.hosts[std::min<std::size_t>(node.host_index, offer.hosts.size() - 1)];
  const sdk::Tags labels = offer.labels_of(node.host_index);
  const bool is_settling = state.joined_at && Clock::now() - *state.joined_at < settling_time;
  if (in_ray && in_ray->alive) {
    unit.hosts.push_back(
        {in_ray->total, is_settling ? in_ray->total : in_ray->free, in_ray->labels});
  } else if (is_head(node)) {
    // Outside Ray a head takes work only if the file says what it has to offer.
    const Resources& written = heads_resources_;
    const bool works = std::any_of(written.begin(), written.end(),
                                   [](const auto& amount) { return amount.second > 0; });
    if (works) unit.hosts.push_back({written, idle ? written : Resources(), labels});
  } else if (serves) {
    unit.hosts.push_back({declared, idle || is_settling ? declared : Resources(), labels});
  } else if (host.trouble.failures == 0 && node.state != State::unreachable) {
    unit.booting = true;
    unit.hosts.push_back({declared, declared, labels});
  }
}

/// Why the node will never take work, if so. That SSH fails is no proof, unless it never worked.
std::string WorkerPool::fault(const NodeState& host, const Matching& matching) {
  const Node& node = host.node;
  Track& state = track(node);
  const RayNode* in_ray = matching.ray_node(node);
  const bool is_alive = in_ray && in_ray->alive;
  const bool has_failed = host.phase == Phase::failed;
  if (has_failed && !is_alive &&
      (state.is_new || host.trouble.setup_failures >= most_setup_tries)) {
    return std::string("its setup failed: ") + host.trouble.last.value().what();
  }
  // A manager mends its own nodes, and a node that is being set up has no Ray yet.
  const bool should_be_alive = source_ == SourceKind::ray &&
                               starts_ray(recipe_of(cluster_.spec(), node)) &&
                               (is_ready(node) || has_failed) && host.phase != Phase::updating;
  if (is_alive || !should_be_alive || !goal_.knows_load) {
    state.missed_since.reset();
    return {};
  }
  if (in_ray && !state.is_new) return "Ray has died on it";
  if (!state.missed_since) state.missed_since = Clock::now();
  const bool is_overdue = Clock::now() - *state.missed_since > time_to_join_ray;
  return is_overdue && !matching.has_strangers() ? "it has not joined Ray" : "";
}

/// What Ray finds on a worker outranks the file. A head may have been started with less.
void WorkerPool::learn(const Node& node, const RayNode& ray_node) {
  const int choice = choice_of(node, cluster_.spec());
  const std::string machine = choice_name(type_of(node), choice);
  unknown_.erase(machine);
  auto& hosts = (choice == 0 ? offers_ : alternatives_).at(machine).hosts;
  Resources& amounts = hosts[std::min<std::size_t>(node.host_index, hosts.size() - 1)];
  for (const auto& [name, amount] : ray_node.total) {
    if (name.starts_with("node:") || contains(name, "_group_")) continue;
    if (name == "object_store_memory") continue;
    if (is_head(node)) {
      const bool is_standard = name == "CPU" || name == "GPU" || name == "memory";
      if (is_standard) amounts.emplace(name, amount);
    } else {
      amounts[name] = amount;
    }
  }
}

void WorkerPool::forget_departed() {
  std::erase_if(tracks_, [&](const auto& entry) {
    const auto host = nodes_.find(entry.first);
    const bool has_left = host == nodes_.end() || host->second.phase == Phase::leaving ||
                          (host->second.phase != Phase::starting && is_off(host->second.node));
    if (has_left) goal_.unwanted.erase(entry.first);
    if (has_left) goal_.serving.erase(entry.first);
    return has_left;
  });
}

void WorkerPool::give_up(const std::vector<Node>& hosts, const std::string& reason, bool at_fault) {
  for (const auto& node : hosts) {
    goal_.unwanted[instance_of(node)] = {reason, at_fault, at_fault && track(node).is_new};
  }
}

}  // namespace clusterhost::scale
