#include "cli/prices.hpp"

#include <algorithm>

#include "cli/output.hpp"
#include "config/type_names.hpp"
#include "fleet/schedule.hpp"
#include "plan/alternatives.hpp"

namespace clusterhost::cli {
namespace {

using Verb = Action::Verb;

/// "n1-standard-4 + 2 nvidia-tesla-t4 (spot)", or empty.
std::string machine_text(const sdk::Product& product) {
  std::string text = product.machine_type;
  if (text.empty()) return text;
  for (const auto& [name, count] : product.billing.extras) {
    text += fmt::format(" + {} {}", count, name);
  }
  return text + (product.billing.spot ? " (spot)" : "");
}

std::string hourly_text(const Cost& cost) {
  return dollars_text(cost.per_hour) + (cost.per_hour ? "/h" : "");
}

Json moment_json(std::time_t moment) { return moment > 0 ? Json(moment) : Json(); }

/// The type of the node that the action launches, if it does.
std::optional<std::string> launched_type(const ClusterSpec& spec, const Action& action) {
  if (action.verb != Verb::launch && action.verb != Verb::replace) return std::nullopt;
  return action.head ? spec.head_type : action.type;
}

Strings launched_types(const ClusterSpec& spec, const std::vector<Action>& actions) {
  std::set<std::string> types;
  for (const Action& action : actions) {
    if (const auto type = launched_type(spec, action)) types.insert(*type);
  }
  return {types.begin(), types.end()};
}

/// Whoever agrees to a launch agrees to these too, which may cost more.
std::string describe_alternatives(const Cluster& cluster, const Prices& prices,
                                  const std::string& name) {
  const NodeType& type = cluster.spec().node_types.at(name);
  std::vector<Strings> rows;
  for (int choice = 1; choice < choice_count(type); ++choice) {
    const Cost cost = prices.quote(choice_name(name, choice)).all_hosts();
    rows.push_back({"", describe_alternative(type, choice)});
    if (has_prices(cluster)) rows.back().push_back(hourly_text(cost));
  }
  if (rows.empty()) return "";
  return printable(fmt::format("If there is no capacity or quota for nodes{}:\n", of_type(name))) +
         table(rows);
}

Json alternatives_json(const ClusterSpec& spec, const Prices& prices, const Action& action) {
  Json list = Json::array();
  const auto name = launched_type(spec, action);
  for (int choice = 1; name && choice < choice_count(spec.node_types.at(*name)); ++choice) {
    const Prices::Quote quote = prices.quote(choice_name(*name, choice));
    const Cost cost = action.verb == Verb::launch ? quote.all_hosts() : quote.each_host;
    list.push_back(
        {{"machine_type", or_null(quote.machine.name)}, {"price_per_hour", cost.json()}});
  }
  return list;
}

}  // namespace

void PlanPrices::prefetch(Cluster& cluster) {
  Strings types;
  for (const auto& [name, type] : cluster.spec().node_types) {
    if (name == cluster.spec().head_type || type.min_workers > 0) types.push_back(name);
  }
  prefetch_prices(cluster, {}, types);
}

PlanPrices::PlanPrices(Cluster& cluster, const std::vector<Action>& actions)
    : cluster_(cluster),
      actions_(actions),
      prices_(cluster, cluster.nodes(), launched_types(cluster.spec(), actions)) {
  std::map<NodeId, bool> will_run;
  std::set<std::string> replaced_units;  // Each host of a group has an action, and all one launch.
  for (const Action& action : actions) {
    if (action.verb == Verb::start || action.removes()) will_run[action.node] = !action.removes();
    const auto type = launched_type(cluster.spec(), action);
    const Node* old = cluster.find(action.node);
    if (type && (!old || replaced_units.insert(unit_of(*old)).second)) {
      after_ += prices_.quote(*type).all_hosts();
    }
  }
  for (const Node& node : cluster.nodes()) {
    const bool stays = is_billed(cluster.can(), node) || is_queued(cluster.can(), node);
    const auto change = will_run.find(node.id);
    if (change == will_run.end() ? stays : change->second) after_ += prices_.when_running(node);
  }
}

std::optional<PlanPrices::Start> PlanPrices::start_of(const Action& action) const {
  if (const auto type = launched_type(cluster_.spec(), action)) {
    const Prices::Quote quote = prices_.quote(*type);
    return Start{{quote.machine.name, quote.machine.billing},
                 action.verb == Verb::launch ? quote.all_hosts() : quote.each_host};
  }
  const Node* node = cluster_.find(action.node);
  if (action.verb != Verb::start || !node) return std::nullopt;
  return Start{{node->machine_type, node->billing}, prices_.when_running(*node)};
}

Strings PlanPrices::cells(const Action& action, std::size_t count) const {
  const auto start = start_of(action);
  if (!start) return {"", ""};
  const std::string each = count > 1 && start->cost.per_hour ? " each" : "";
  return {machine_text(start->product),
          has_prices(cluster_) ? hourly_text(start->cost) + each : ""};
}

std::string PlanPrices::summary() const {
  const auto is_update = [](const Action& action) { return action.verb == Verb::update; };
  if (!has_prices(cluster_) && std::ranges::all_of(actions_, is_update)) return "";
  Cost both = prices_.total();
  both += after_;
  std::string alternatives;
  for (const auto& type : launched_types(cluster_.spec(), actions_)) {
    alternatives += describe_alternatives(cluster_, prices_, type);
  }
  return fmt::format("{}Price per hour: {} now, {} afterwards.\n{}", alternatives,
                     dollars_text(prices_.total().per_hour), dollars_text(after_.per_hour),
                     price_note(both));
}

void PlanPrices::add_to(Json& document) const {
  for (std::size_t i = 0; i < actions_.size(); ++i) {
    const auto start = start_of(actions_[i]);
    Json& action = document["actions"][i];
    action["machine_type"] = start ? or_null(start->product.machine_type) : Json();
    action["price_per_hour"] = start ? start->cost.json() : Json();
    action["alternatives"] = alternatives_json(cluster_.spec(), prices_, actions_[i]);
  }
  Cost both = prices_.total();
  both += after_;
  document["price_per_hour"] = {{"before", prices_.total().json()}, {"after", after_.json()}};
  document["prices_as_of"] = moment_json(both.as_of);
}

void add_prices(Json& document, const std::vector<Node>& nodes, const Prices& prices) {
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = nodes[i];
    Json& entry = document["nodes"][i];
    entry["machine_type"] = or_null(node.machine_type);
    entry["launched_at"] = moment_json(node.queued ? 0 : node.starts_at);
    entry["price_per_hour"] = prices.of(node).json();
  }
  document["price_per_hour"] = prices.total().json();
  document["prices_as_of"] = moment_json(prices.total().as_of);
}

std::string add_price_columns(std::vector<Strings>& rows, const Cluster& cluster,
                              const Prices& prices) {
  const auto add_column = [&](const char* heading, const auto& cell_of) {
    Strings cells;
    for (const Node& node : cluster.nodes()) cells.push_back(cell_of(node));
    if (std::ranges::count(cells, "") == std::ssize(cells)) return;
    rows.front().emplace_back(heading);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      rows[i + 1].push_back(cells[i].empty() ? "-" : cells[i]);
    }
  };
  add_column("MACHINE", [](const Node& node) {
    return machine_text({node.machine_type, node.billing});
  });
  add_column("UPTIME", [](const Node& node) {
    const std::time_t since = running_since(node);
    return since > 0 ? span_text(std::max<std::time_t>(time(nullptr) - since, 0)) : "";
  });
  add_column("PRICE", [&](const Node& node) {
    return has_prices(cluster) && is_billed(cluster.can(), node) ? hourly_text(prices.of(node))
                                                                 : "";
  });
  return fmt::format("\nPrice per hour: {}.\n{}", dollars_text(prices.total().per_hour),
                     price_note(prices.total()));
}

}  // namespace clusterhost::cli
