#include "scale/node_events.hpp"

#include <algorithm>

#include "config/type_names.hpp"
#include "fleet/schedule.hpp"
#include "support/log.hpp"

namespace clusterhost::scale {
namespace {

std::string fate_of(const Node& node) {
  return fmt::format("it is {}{}{}", sdk::to_string(node.state), node.reason.empty() ? "" : ": ",
                     node.reason);
}

}  // namespace

void NodeEvents::take_in(const NodeStates& nodes, const std::map<std::string, int>& floors) {
  auto before = std::exchange(seen_, {});
  std::vector<Node> arrived;
  for (const auto& [instance, state] : nodes) {
    const Node& node = state.node;
    const Sighting last = before[instance];
    before.erase(instance);
    const Sighting& now = seen_[instance] = {
        node, is_live(node) && state.phase != Phase::leaving,
        state.probe ? state.probe->health.state == Health::failing : last.is_failing};
    if (last.is_in_service && !is_live(node)) tell_loss(node, fate_of(node));
    if (is_head(node)) tell_expiry(node);
    if (now.is_in_service && !last.is_in_service) arrived.push_back(node);
    if (now.is_in_service && now.is_failing && !last.is_failing) {
      log::warning("{} is failing: {}", label_of(node), state.probe->health.reason);
    }
  }
  std::vector<Node> vanished;
  for (const auto& [instance, last] : before) {
    if (last.is_in_service) vanished.push_back(last.node);
  }
  if (!vanished.empty()) tell_vanished(vanished);
  for (const Node& node : arrived) tell_arrival(node, floors);
}

void NodeEvents::expect_departures() {
  for (auto& [instance, last] : seen_) last.is_in_service = false;
}

void NodeEvents::tell_expiry(const Node& head) {
  const std::string warning = expiry_warning(head, time(nullptr));
  const bool was_told = std::exchange(has_told_expiry_, !warning.empty());
  if (!warning.empty() && !was_told) log::warning("{}", warning);
}

void NodeEvents::tell_loss(const Node& node, const std::string& why) {
  log::warning("lost {}: {}", label_of(node), why);
  if (is_worker(node) && node.host_index == 0) missed_[type_of(node)].push_back(node.id);
}

/// Our listings leave out terminated nodes, but the provider may still say what ended them.
void NodeEvents::tell_vanished(const std::vector<Node>& nodes) {
  NodeIds ids;
  for (const Node& node : nodes) ids.push_back(node.id);
  std::vector<Node> remembered;
  try {
    const Deadline deadline(10s, "the provider does not answer");
    ProviderClient& provider = cluster_.provider();
    remembered = cluster_.can().find ? provider.find(ids).nodes
                                     : provider.list({{tag::cluster, cluster_.spec().name}});
  } catch (const Error& error) {
    log::debug("{}", error.what());
  }
  for (const Node& node : nodes) {
    const auto found = std::ranges::find(remembered, node.id, &Node::id);
    const bool is_known = found != remembered.end() && !is_live(*found);
    const std::string why = why_gone(node, is_known ? fate_of(*found) : "", time(nullptr));
    tell_loss(node, why.empty() ? "the provider no longer lists it" : why);
  }
}

void NodeEvents::tell_arrival(const Node& node, const std::map<std::string, int>& floors) {
  const std::string& type = type_of(node);
  auto& missed = missed_[type];
  if (!is_worker(node) || node.host_index > 0 || missed.empty()) return;
  if (std::erase(missed, node.id) > 0) return log::info("{} is back", label_of(node));
  const NodeId lost = missed.front();
  missed.pop_front();

  const auto written = cluster_.spec().node_types.find(type);
  if (written == cluster_.spec().node_types.end()) return;
  const int minimum = written->second.min_workers;
  const int least = std::max(minimum, floors.contains(type) ? floors.at(type) : 0);
  const auto count = std::ranges::count_if(seen_, [&](const auto& entry) {
    const Node& other = entry.second.node;
    return entry.second.is_in_service && is_worker(other) && other.host_index == 0 &&
           type_of(other) == type;
  });
  // Above that it came for waiting work, which was told when it was decided.
  if (count > least) return;
  log::info("{} replaces {}, since {} {}{}", label_of(node), lost,
            least > minimum ? "`scale` asked for" : "min_workers is", least, of_type(type));
}

}  // namespace clusterhost::scale
