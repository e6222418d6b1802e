#include "reconcile/removal.hpp"

#include "node/container.hpp"
#include "node/steps.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

/// If the node outlives its stop commands, the next `up` must start it.
void record_as_stopped(Cluster& cluster, const Node& node, NodeRecord record) {
  record.run.clear();
  try {
    run_steps(cluster, node, &record, {});
  } catch (const Error& error) {
    log::debug("{}: {}", label_of(node), error.what());  // The commands may run even so.
  }
}

/// The container that was started, whatever the file says now, if it still runs.
std::optional<Container> running_container(Transport& host, const NodeRecord& record) {
  auto container = described_container(record.container);
  if (container && host.ask(container_runs_script(*container)).status != 0) return std::nullopt;
  return container;
}

void clean_up(Cluster& cluster, const Node& node) {
  const ClusterSpec& spec = cluster.spec();
  const auto& container = recipe_of(spec, node).container;
  const bool lives_on = cluster.can().reuses_machines;
  const bool is_plain = spec.stop.empty() && !lives_on;
  if (node.state != State::running || cluster.can().self_setup || is_plain) return;

  const Probe probe = probe_node(cluster, node);
  std::exception_ptr failure;
  if (probe.record && !spec.stop.empty()) {
    try {
      const Deadline deadline(10min, "stop_commands did not finish in ten minutes");
      const auto inside = running_container(*cluster.reach(node).host, *probe.record);
      std::vector<Step> steps;
      for (const auto& command : spec.stop) {
        steps.push_back(
            command_step(command, "", node_environment(node, cluster.head()), true, inside));
      }
      record_as_stopped(cluster, node, *probe.record);
      run_steps(cluster, node, nullptr, steps);
    } catch (const Error&) {
      failure = std::current_exception();
    }
  }
  if (lives_on) {
    // The record names the container that was started, whatever the file says now. The lock's file
    // stays, since removing it would let a second holder in.
    std::string script = fmt::format(
        "({}) || exit\n", remove_container_script(probe.record ? probe.record->container : Json()));
    if (container) {
      script +=
          fmt::format("({}) || exit\n", remove_labelled_container_script(spec.name, *container));
    }
    script += fmt::format("cd {} 2>/dev/null || exit 0; rm -rf record relay cluster_key*",
                          cluster.node_dir(node));
    cluster.reach(node).host->check("clean up", script);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

bool keeps_disk(const sdk::Capabilities& can, const Node& node) {
  return can.keep_stopped && can.stop && !node.spot &&
         (node.state == State::running || is_off(node));
}

RemovalResult remove_nodes(Cluster& cluster, const std::vector<Removal>& removals) {
  RemovalResult result;
  run_concurrently(removals.size(), concurrency_limit(), [&](std::size_t i) {
    const Node& node = removals[i].node;
    try {
      clean_up(cluster, node);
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
