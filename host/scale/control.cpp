#include "scale/control.hpp"

#include <algorithm>

#include "scale/head_bundle.hpp"
#include "scale/source.hpp"
#include "support/log.hpp"

namespace clusterhost::scale {
namespace {

enum class Need {
  none,
  healing,  ///< The file leaves room to scale, but nothing tells when to.
  full,
};

Need need_of(const Cluster& cluster) {
  const ClusterSpec& spec = cluster.spec();
  if (cluster.can().self_setup || spec.autoscaler.enabled == false) return Need::none;
  if (spec.autoscaler.enabled || spec.autoscaler.idle_down_minutes || spec.sync_continuously) {
    return Need::full;
  }
  long least = 0;
  long most = 0;
  for (const auto& [name, type] : spec.node_types) {
    least += type.min_workers;
    most += type.max_workers;
  }
  if (std::min<long>(most, spec.max_workers) <= least) return Need::none;
  return source_kind(spec, false) == SourceKind::none ? Need::healing : Need::full;
}

/// What is on the head's desk. A manager's head need not take commands, and then has none.
AutoscalerState look(Cluster& cluster, const Node& head) {
  if (!cluster.can().self_setup) return AutoscalerFiles(cluster, head).read();
  if (!cluster.can().connect && cluster.spec().auth.user.empty()) return {};
  try {
    const Deadline deadline(10s, "the head does not answer");
    return AutoscalerFiles(cluster, head).read();
  } catch (const Error& error) {
    log::debug("{}", error.what());
    return {};
  }
}

/// The head, if it runs and has a desk.
std::optional<Node> head_with_autoscaler(Cluster& cluster) {
  auto head = cluster.head();
  if (head && head->state == State::running && look(cluster, *head).exists) return head;
  return std::nullopt;
}

bool is_installed(Cluster& cluster, const Node& head) {
  return !cluster.can().self_setup && Service(cluster, head, AutoscalerFiles::name).status().installed;
}

bool run_on_head(Cluster& cluster, Executor& executor, const Node& head,
                 const Deployment& deployment) {
  const AutoscalerState state = look(cluster, head);
  HeadBundle kit(cluster, head, executor.goal().digests, deployment.login_shells);
  // One that has given up on a node type is to try again.
  const bool is_content = state.orders.floors.empty() && !state.orders.stop &&
                          (state.report.is_null() || state.report.at("resting").empty());
  if (state.stamp == kit.stamp() && is_content &&
      Service(cluster, head, AutoscalerFiles::name).status().alive) {
    return false;
  }

  deployment.confirm(state.occupied ? "Restart the autoscaler?" : "Start the autoscaler?");
  executor.lock();
  try {
    kit.install_and_start({});
  } catch (const Error& cause) {
    const Error error(
        "the cluster is up, but its autoscaler cannot be started: " + cause.describe(),
        "the head uses its own identity unless autoscaler.copy_credentials is set; "
        "--no-autoscaler does without");
    if (need_of(cluster) == Need::full) throw Error(error);
    log::warning("{}", error.describe());
    return false;
  }
  log::info("the autoscaler is running on the head; `monitor` follows it");
  return true;
}

}  // namespace

bool suspend_autoscaler(Cluster& cluster) {
  const auto head = head_with_autoscaler(cluster);
  if (!head) return false;
  AutoscalerFiles(cluster, *head).give({});
  // On the head, the file is the one that the autoscaler has already.
  if (cluster.spec().on_head || !is_installed(cluster, *head)) return false;
  Service(cluster, *head, AutoscalerFiles::name).stop();
  return true;
}

bool deploy_autoscaler(Cluster& cluster, Executor& executor, const Deployment& deployment) {
  const auto head = cluster.head();
  if (!head || cluster.spec().on_head) return false;
  if (deployment.wanted && need_of(cluster) != Need::none) {
    return run_on_head(cluster, executor, *head, deployment);
  }
  const Observer::Known* known = executor.observer().find(head->id);
  if (known && known->probe && !known->probe->has_autoscaler) return false;
  const AutoscalerState state = look(cluster, *head);
  if (!state.exists) return false;

  const bool stops = is_installed(cluster, *head);
  if (stops) deployment.confirm("Stop the autoscaler?");
  if (stops || state.occupied || !state.orders.floors.empty()) executor.lock();
  if (stops) log::info("the autoscaler is stopped");
  return stops;
}

bool has_had_autoscaler(Cluster& cluster) { return head_with_autoscaler(cluster).has_value(); }

void require_same_fleet(Cluster& cluster) {
  const auto head = cluster.spec().on_head ? std::nullopt : head_with_autoscaler(cluster);
  if (!head || !is_installed(cluster, *head)) return;
  if (look(cluster, *head).stamp.ends_with(HeadBundle::fleet_stamp(cluster.spec()))) return;
  throw UsageError(
      "the autoscaler has other node types, maxima or provider keys than this file, and would "
      "undo the change",
      "run `clusterhost up` first");
}

void set_floors(Cluster& cluster, const std::map<std::string, int>& floors) {
  const auto head = head_with_autoscaler(cluster);
  if (!head) return;
  AutoscalerFiles desk(cluster, *head);
  AutoscalerState state = desk.read();
  Orders orders{.floors = floors};
  orders.floors.merge(state.orders.floors);
  desk.give(orders);
  if (state.occupied) {
    log::info("the autoscaler may add workers, but keeps at least these until the next `up`");
  }
}

void stop_autoscaler(Cluster& cluster, const Node& head, bool for_good) {
  const AutoscalerState state = look(cluster, head);
  if (!state.exists) return;
  AutoscalerFiles(cluster, head).give({.stop = true});
  if (cluster.can().self_setup) return;
  Service(cluster, head, AutoscalerFiles::name).stop();
  // A command that runs on the head needs the kit's credentials to the end.
  if (for_good && !cluster.spec().on_head) HeadBundle::remove(cluster, head);
  if (!for_good && state.occupied) log::info("the autoscaler is stopped; `up` starts it again");
}

Json autoscaler_status(Cluster& cluster) {
  const auto head = cluster.head();
  const bool is_wanted = need_of(cluster) != Need::none;
  const bool has_source = source_kind(cluster.spec(), false) != SourceKind::none;
  if (!head || head->state != State::running || !(has_source || is_wanted)) return {};
  try {
    const Deadline deadline(5s, "the head does not answer");
    const AutoscalerState state = look(cluster, *head);
    if (!state.exists && !is_wanted) return {};
    Json status = state.report;
    status["alive"] = state.occupied;
    status["floors"] = state.orders.floors;
    status["report_age_s"] = state.report.is_null() ? Json() : Json(state.report_age_s);
    return status;
  } catch (const Error& error) {
    return {{"alive", nullptr}, {"error", error.what()}};
  }
}

}  // namespace clusterhost::scale
