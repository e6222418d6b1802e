#include "reconcile/removal.hpp"

#include "node/vacate.hpp"
#include "support/log.hpp"

namespace clusterhost {

bool keeps_disk(const sdk::Capabilities& can, const Node& node) {
  return can.keep_stopped && can.stop && !node.spot &&
         (node.state == State::running || is_off(node));
}

RemovalResult remove_nodes(Cluster& cluster, const std::vector<Removal>& removals) {
  RemovalResult result;
  run_concurrently(removals.size(), concurrency_limit(), [&](std::size_t i) {
    const Node& node = removals[i].node;
    try {
      vacate(cluster, node);
    } catch (const Error& error) {
      result.problems.push_back(label_of(node) + ": " + error.describe());
    }
  });

  NodeIds to_stop;
  NodeIds to_terminate;
  std::vector<sdk::TagChange> unready;
  for (const auto& [node, keep] : removals) {
    (keep ? to_stop : to_terminate).push_back(node.id);
    if (keep) unready.push_back({node.id, {{tag::status, status::uninitialized}}});
  }
  ProviderClient& provider = cluster.provider();
  sdk::Failures failures = provider.terminate(to_terminate);
  provider.set_tags(unready);
  failures.merge(provider.stop(to_stop));

  for (const auto& [node, keep] : removals) {
    const auto failure = failures.find(node.id);
    if (failure == failures.end()) {
      const char* outcome = keep ? "stopped" : "terminated";
      log::finish(label_of(node),
                  cluster.can().desired_state ? "asking its manager to remove it" : outcome);
      continue;
    }
    log::finish(label_of(node));
    if (failure->second.code == sdk::Code::not_found) continue;  // The next listing will tell.
    result.refused.insert(node.id);
    result.problems.push_back(Error(fmt::format("cannot {} {}: {}", keep ? "stop" : "terminate",
                                                label_of(node), failure->second.message),
                                    failure->second.hint)
                                  .describe());
  }
  std::erase_if(to_terminate, [&](const NodeId& id) { return failures.contains(id); });
  cluster.inventory().forget(to_terminate);
  return result;
}

}  // namespace clusterhost
