#include "fleet/prices.hpp"

#include <algorithm>
#include <cmath>

#include "config/alternatives.hpp"
#include "fleet/price_fetcher.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

Cost unknown(std::string why = {}) {
  return {.per_hour = std::nullopt, .why_unknown = std::move(why)};
}

/// The file's price is that of the machine which `node_config` now describes.
std::optional<double> written_price(const NodeType& type, int choice) {
  return choice == 0 ? type.price_per_hour : std::nullopt;
}

std::optional<double> written_price(const ClusterSpec& spec, const Node& node) {
  const auto type = spec.node_types.find(type_of(node));
  if (type == spec.node_types.end() || launch_hash_differs(node, type->second)) return std::nullopt;
  return written_price(type->second, choice_of(node, type->second));
}

PriceQuery query_for(const ClusterSpec& spec, const std::vector<Node>& nodes,
                     const Strings& types) {
  PriceQuery query;
  for (const Node& node : nodes) {
    if (!written_price(spec, node)) query.products.push_back({node.machine_type, node.billing});
  }
  for (const auto& [name, type] : spec.node_types) {
    if (std::ranges::count(types, name) == 0) continue;
    for (int choice = 0; choice < choice_count(type); ++choice) {
      query.node_configs[choice_name(name, choice)] = node_config_of(type, choice);
    }
  }
  return query;
}

Cost list_price(const std::optional<PriceCache>& cache, const sdk::Product& product) {
  if (!cache || product.machine_type.empty()) return unknown();
  const sdk::Price price = cache->price(product);
  return price.per_hour ? Cost{price.per_hour, price.as_of} : unknown(price.reason);
}

Prices::Quote listed_quote(const std::optional<PriceCache>& cache, const Json& node_config,
                           std::optional<double> written) {
  const auto machine = cache->machine(node_config);
  const std::string refusal = cache->refusal(node_config);
  // Even the file's price has to wait, since the type may have several hosts.
  if (!machine && refusal.empty()) return {.each_host = unknown(price_is_pending)};
  if (written) return {machine.value_or(sdk::MachineType{}), {written}};
  if (!machine) return {.each_host = unknown(refusal)};
  const Cost cost = list_price(cache, {machine->name, machine->billing});
  return {*machine, cost.per_hour || refusal.empty() ? cost : unknown(refusal)};
}

/// For a provider that has no prices. It may need the host's connections to tell its machines.
std::map<std::string, Prices::Quote> written_quotes(Cluster& cluster, const PriceQuery& query,
                                                    Duration patience) {
  std::map<std::string, Prices::Quote> quotes;
  if (query.node_configs.empty()) return quotes;
  try {
    const Deadline deadline(patience, "the provider is slow");
    for (const auto& [name, type] : cluster.spec().node_types) {
      for (int choice = 0; query.node_configs.contains(name) && choice < choice_count(type);
           ++choice) {
        quotes[choice_name(name, choice)] = {cluster.machine(name, choice),
                                             {written_price(type, choice)}};
      }
    }
  } catch (const Error& error) {
    log::debug("the machines are not known: {}", error.what());
  }
  return quotes;
}

}  // namespace

Duration price_timeout() {
  const std::string text = environment("CLUSTERHOST_PRICE_TIMEOUT");
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (text.empty() || *end != '\0' || !(seconds >= 0)) return 700ms;
  return Duration(std::lround(std::min(seconds, 3600.0) * 1000));
}

bool has_prices(const Cluster& cluster) {
  return cluster.can().prices ||
         std::ranges::any_of(cluster.spec().node_types, [](const auto& type) {
           return type.second.price_per_hour.has_value();
         });
}

void prefetch_prices(Cluster& cluster, const std::vector<Node>& nodes, const Strings& types) {
  if (!cluster.can().prices) return;
  look_up_prices(cluster.provider(), query_for(cluster.spec(), nodes, types), 0ms);
}

Prices::Prices(Cluster& cluster, const std::vector<Node>& nodes, const Strings& types,
               Duration patience)
    : can_(cluster.can()) {
  const ClusterSpec& spec = cluster.spec();
  // Another task may list while we wait for prices, so `nodes` is read first.
  struct Item {
    NodeId id;
    sdk::Product product;
    std::optional<double> written;
    bool is_billed;
  };
  std::vector<Item> items;
  items.reserve(nodes.size());
  for (const Node& node : nodes) {
    items.push_back({node.id,
                     {node.machine_type, node.billing},
                     written_price(spec, node),
                     is_billed(can_, node)});
  }
  const PriceQuery query = query_for(spec, nodes, types);
  std::optional<PriceCache> cache;
  if (can_.prices) {
    cache = look_up_prices(cluster.provider(), query, patience);
    for (const auto& [name, config] : query.node_configs) {
      const auto type = spec.node_types.find(name);  // An alternative's name is no type's.
      quotes_[name] =
          listed_quote(cache, config,
                       type == spec.node_types.end() ? std::nullopt : type->second.price_per_hour);
    }
  } else {
    quotes_ = written_quotes(cluster, query, patience);
  }
  for (const Item& item : items) {
    const Cost& cost = nodes_[item.id] =
        item.written ? Cost{item.written} : list_price(cache, item.product);
    total_ += item.is_billed ? cost : Cost{};
  }
}

Cost Prices::when_running(const Node& node) const {
  const auto found = nodes_.find(node.id);
  return found == nodes_.end() ? unknown() : found->second;
}

Cost Prices::of(const Node& node) const {
  return is_billed(can_, node) ? when_running(node) : Cost{};
}

Prices::Quote Prices::quote(const std::string& type) const {
  return quotes_.contains(type) ? quotes_.at(type) : Quote{};
}

}  // namespace clusterhost
