#include "node/vacate.hpp"

#include "node/container.hpp"
#include "node/guests.hpp"
#include "node/scripts.hpp"
#include "node/steps.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

/// The container that was started, whatever the file says now, if it still runs.
std::optional<Container> running_container(Transport& host, const NodeRecord& record) {
  auto container = described_container(record.container);
  if (container && host.ask(container_runs_script(*container)).status != 0) return std::nullopt;
  return container;
}

void clear(Cluster& cluster, const Node& node, Boxed<NodeRecord> record) {
  const auto started = described_container(record ? record->container : Json());
  ScriptCall call{scripts::clear_node, {cluster.relative_node_dir(node), cluster.spec().name}};
  for (const auto& container : {started, recipe_of(cluster.spec(), node).container}) {
    call.arguments.insert(call.arguments.end(),
                          {container ? container->engine : "", container ? container->name : ""});
  }
  // Files alone go at once, which needs neither a lease nor the round trips of a step.
  if (!started && !recipe_of(cluster.spec(), node).container) {
    cluster.reach(node).host->check("remove the cluster's files", call);
    return;
  }
  // The engine finishes a removal that we do not live to see, so `up` must not keep the container.
  if (started) record->container.erase("image");
  run_steps(cluster, node, started ? &*record : nullptr,
            {{"clean-up", "remove the cluster's container and files", call.text()}}, true);
}

}  // namespace

void turn_users_away(Cluster& cluster, const Node& worker) {
  if (worker.state != State::running || cluster.can().self_setup) return;
  try {
    const Deadline deadline(10s, "it does not answer");
    const ScriptCall call{scripts::mark_going, {cluster.relative_node_dir(worker)}};
    cluster.reach(worker).host->check("mark it as going", call);
  } catch (const Error& error) {
    log::debug("{}: {}", label_of(worker), error.what());
  }
}

bool vacate(Cluster& cluster, const Node& node, bool runs_commands,
            const std::function<void()>& check) {
  const ClusterSpec& spec = cluster.spec();
  const bool lives_on = cluster.can().reuses_machines;
  const bool is_plain = spec.stop.empty() && !lives_on;
  if (node.state != State::running || cluster.can().self_setup || is_plain) return false;

  // The record is saved before anything is stopped. If we die, the next `up` must start the node,
  // and to do so it ends what is left of our steps.
  Probe probe = probe_node(cluster, node, Look::record_only);
  if (probe.record) probe.record->run.clear();
  std::exception_ptr failure;
  if (runs_commands && probe.record && !spec.stop.empty()) {
    check();
    try {
      const Deadline deadline(10min, "stop_commands did not finish in ten minutes");
      const auto inside = running_container(*cluster.reach(node).host, *probe.record);
      std::vector<Step> steps;
      for (const auto& command : spec.stop) {
        steps.push_back(command_step(command, "", node_environment(cluster, node, cluster.head()),
                                     true, inside));
      }
      run_steps(cluster, node, &*probe.record, steps, true);
    } catch (const Error&) {
      failure = std::current_exception();
    }
  }
  if (lives_on) {
    check();
    const Deadline deadline(2min, "cannot clean up: no answer in two minutes");
    const bool had_guests = has_guests(spec, node, probe);
    try {
      clear(cluster, node, probe.record);
    } catch (const Error&) {
      if (!had_guests) throw;
      failure = std::current_exception();
    }
    if (had_guests) withdraw_guests(cluster, node);
  }
  if (failure) std::rethrow_exception(failure);
  return probe.shares_home;
}

}  // namespace clusterhost
