#include "node/checkup.hpp"

#include <algorithm>

#include "config/type_names.hpp"
#include "node/health.hpp"

namespace clusterhost {
namespace {

Checkup check_up(Cluster& cluster, const Node& node, bool is_thorough) {
  const bool has_failed = tag_of(node, tag::status) == status::update_failed;
  Checkup checkup{.health = {node.state == State::failed ? Health::failing : Health::unknown}};
  if (node.state == State::failed) checkup.failure = "the provider gives no reason";
  if (has_failed) checkup.failure = "its setup failed; `clusterhost logs` has the output";
  if (node.state != State::running || cluster.can().self_setup) return checkup;
  if (!has_failed && (!is_ready(node) || (!is_thorough && health_script(cluster, node).empty()))) {
    return checkup;
  }
  try {
    const auto patience = cluster.spec().auth.connect_timeout;
    {
      const Deadline deadline(patience, "it does not answer");
      cluster.reach(node);
    }
    const Deadline deadline(patience + 20s, "it does not answer");
    const Probe probe = probe_node(cluster, node);
    checkup.health = probe.health;
    // A `down` that was interrupted leaves the tag.
    if (!has_failed && probe.record && probe.record->run.empty() && !probe.record->start.empty()) {
      checkup.health = {Health::failing, "it has been stopped, and its start commands must run"};
    }
    if (has_failed && !probe.failure.empty()) checkup.failure = probe.failure;
  } catch (const Error& error) {
    checkup.health.reason = error.what();
    if (has_failed) checkup.failure = "its setup failed, and now: " + checkup.health.reason;
  }
  return checkup;
}

/// Why the node does not count, if so. Where there is nothing to check, being ready is enough.
std::string flaw_of(const Node& node, const Checkup& checkup) {
  if (node.state != State::running) return "is " + std::string(sdk::to_string(node.state));
  if (!is_ready(node)) return "is not ready";
  const auto& [state, reason] = checkup.health;
  if (state == Health::failing) return "is failing: " + reason;
  return reason.empty() ? "" : "may not work: " + reason;
}

}  // namespace

Checkups check_up(Cluster& cluster, bool is_thorough) {
  const std::vector<Node> nodes = cluster.nodes();
  Checkups checkups;
  run_concurrently(nodes.size(), concurrency_limit(), [&](std::size_t i) {
    checkups[nodes[i].id] = check_up(cluster, nodes[i], is_thorough);
  });
  return checkups;
}

Strings shortfalls(const Cluster& cluster, const Checkups& checkups) {
  Strings found;
  if (const auto head = cluster.head(); !head) {
    found.push_back("there is no head");
  } else if (const auto flaw = flaw_of(*head, checkups.at(head->id)); !flaw.empty()) {
    found.push_back("the head " + flaw);
  }
  const auto is_live_head = [](const Node& node) { return is_head(node) && is_live(node); };
  if (const auto heads = std::ranges::count_if(cluster.nodes(), is_live_head); heads > 1) {
    found.push_back(fmt::format("there are {} heads", heads));
  }
  std::map<std::string, int> sound_hosts;  // By unit.
  std::map<std::string, int> sound_units;  // By type.
  for (const Node& node : cluster.nodes()) {
    if (!is_worker(node) || !flaw_of(node, checkups.at(node.id)).empty()) continue;
    sound_units[type_of(node)] += ++sound_hosts[unit_of(node)] == std::max(node.group_size, 1);
  }
  for (const auto& [name, type] : cluster.spec().node_types) {
    if (sound_units[name] >= type.min_workers) continue;
    found.push_back(fmt::format("min_workers is {}, and {}{} {} ready and healthy",
                                type.min_workers, sound_units[name], of_type(name),
                                sound_units[name] == 1 ? "is" : "are"));
  }
  return found;
}

}  // namespace clusterhost
