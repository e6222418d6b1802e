#include "scale/load.hpp"

#include <algorithm>
#include <clusterhost/wire.hpp>
#include <cmath>

#include "support/json.hpp"

namespace clusterhost::scale {
namespace {

constexpr double most_count = 1e9;

[[noreturn]] void reject(const std::string& field, std::string_view wanted, const Json& found) {
  throw Error(fmt::format("in the output of demand_command, {} must be {}, not {}", field, wanted,
                          abbreviate(sdk::to_text(found), 60)));
}

/// A misspelt key would otherwise read as "no work".
void check_keys(const std::string& field, const Json& object, const Strings& known) {
  for (const auto& [key, value] : object.items()) {
    if (std::count(known.begin(), known.end(), key) == 0) {
      reject("a key of " + field, join(known, " or "), key);
    }
  }
}

std::map<std::string, double> amounts(const std::string& field, const Json& json) {
  if (!json.is_object()) reject(field, "an object", json);
  for (const auto& [key, value] : json.items()) {
    if (!value.is_number() || value < 0) {
      reject(fmt::format("{}.{}", field, abbreviate(key, 60)), "a number, 0 or more", value);
    }
  }
  return json;
}

Demand command_demand(const std::string& field, const Json& json) {
  if (!json.is_object()) reject(field, "an object", json);
  check_keys(field, json, {"resources", "count"});
  const Json count = json.value("count", Json(1));
  if (!count.is_number() || count < 0 || count != std::floor(count.get<double>())) {
    reject(field + ".count", "a whole number, 0 or more", count);
  }
  return {amounts(field + ".resources", json.value("resources", Json())),
          static_cast<long>(std::min(count.get<double>(), most_count))};
}

Demands ray_demands(const Json& list) {
  Demands demands;
  for (const Json& item : list) {
    Demand& demand = demands.emplace_back(Demand{item.at("resources"), item.at("count")});
    for (const Json& rule : item.at("labels")) {
      demand.labels.push_back({rule.at("key"), rule.at("values"), rule.at("negated")});
    }
  }
  return demands;
}

}  // namespace

Demands Load::waiting() const {
  Demands all = demand;
  all.insert(all.end(), grouped.begin(), grouped.end());
  for (const auto& spread : spreads) all.insert(all.end(), spread.begin(), spread.end());
  return all;
}

Load parse_command_load(std::string_view text) {
  const Json json = parse_object(text, "the output of demand_command");
  check_keys("the object", json, {"demand", "idle_seconds"});
  const Json list = json.value("demand", Json::array());
  if (!list.is_array()) reject("demand", "a list", list);
  Load load{.idle_seconds = amounts("idle_seconds", json.value("idle_seconds", Json::object()))};
  for (std::size_t i = 0; i < list.size(); ++i) {
    Demand demand = command_demand(fmt::format("demand[{}]", i), list[i]);
    if (demand.count > 0) load.demand.push_back(std::move(demand));
  }
  return load;
}

Load parse_ray_load(const Json& answer) {
  Load load{.demand = ray_demands(answer.at("demand")),
            .grouped = ray_demands(answer.at("grouped")),
            .requested = ray_demands(answer.at("requested")),
            .drivers = answer.at("drivers")};
  for (const Json& spread : answer.at("spreads")) load.spreads.push_back(ray_demands(spread));
  for (const Json& node : answer.at("nodes")) {
    const Json& idle = node.at("idle_seconds");
    load.ray_nodes.push_back({node.at("id"), node.at("instance"), node.at("address"),
                              node.at("alive"),
                              idle.is_null() ? std::nullopt : std::optional(idle.get<double>()),
                              node.at("total"), node.at("free"), node.at("labels")});
  }
  return load;
}

std::string describe(const Demands& demands) {
  constexpr std::size_t shown = 4;
  Strings parts;
  for (const auto& demand : demands) {
    if (parts.size() == shown) {
      parts.push_back(fmt::format("and {} more", demands.size() - shown));
      break;
    }
    Strings needs;
    for (const auto& [name, amount] : demand.resources) {
      needs.push_back(fmt::format("{}: {}", name, amount));
    }
    for (const auto& rule : demand.labels) {
      needs.push_back(
          fmt::format("{} {} {}", rule.key, rule.negated ? "!=" : "=", join(rule.values, "|")));
    }
    parts.push_back(fmt::format("{} x {{{}}}", demand.count, join(needs, ", ")));
  }
  return join(parts, ", ");
}

}  // namespace clusterhost::scale
