#include "node/vacate.hpp"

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

}  // namespace

void vacate(Cluster& cluster, const Node& node) {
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

}  // namespace clusterhost
