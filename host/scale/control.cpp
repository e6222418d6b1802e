#include "scale/control.hpp"

#include <algorithm>

#include "scale/autostop.hpp"
#include "scale/head_bundle.hpp"
#include "scale/source.hpp"
#include "support/digest.hpp"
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
  return source_kind(spec) == SourceKind::none ? Need::healing : Need::full;
}

/// A manager's head need not take commands, and then has no autoscaler's files.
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

/// The head, if it runs and has an autoscaler's files.
std::optional<Node> head_with_autoscaler(Cluster& cluster) {
  auto head = cluster.head();
  if (head && head->state == State::running && look(cluster, *head).exists) return head;
  return std::nullopt;
}

Orders new_orders(Cluster& cluster, const Node& head, bool keeps_floors) {
  return keeps_floors ? Orders{.floors = look(cluster, head).orders.floors} : Orders{};
}

bool is_installed(Cluster& cluster, const Node& head) {
  return !cluster.can().self_setup &&
         Service(cluster, head, AutoscalerFiles::name).status().installed;
}

bool run_on_head(Cluster& cluster, Reconciler& reconciler, const Node& head,
                 const Deployment& deployment) {
  const AutoscalerState state = look(cluster, head);
  HeadBundle bundle(cluster, head, deployment.login_shells);
  // One that has given up on a node type is to try again, and an autostop is to be called off.
  const bool is_content =
      (deployment.keeps_floors || state.orders.floors.empty()) && !state.orders.stop &&
      !deployment.is_head_leaving &&
      (state.report.is_null() || (state.report.at("resting").empty() &&
                                  state.report.value("autostop", Json()) != autostop_under_way));
  Service service(cluster, head, AutoscalerFiles::name);
  const bool is_current = state.stamp == bundle.stamp() && is_content;
  const bool is_alive = (is_current || state.hangs()) && service.status().alive;
  if (is_alive && !state.hangs()) return false;

  if (is_alive) {
    log::warning("the autoscaler hangs: {}",
                 state.is_frozen ? "its process is suspended"
                                 : fmt::format("it last reported {} s ago", state.report_age_s));
  }
  deployment.confirm(state.occupied || is_alive ? "Restart the autoscaler?"
                                                : "Start the autoscaler?");
  if (is_alive) service.stop();  // It may hold the lock, and would not give way.
  if (!reconciler.hold()) return false;
  if (deployment.early) deployment.early->await();
  try {
    bundle.install_and_start(new_orders(cluster, head, deployment.keeps_floors));
  } catch (const Error& cause) {
    const Error error(
        "the cluster is up, but its autoscaler cannot be started: " + cause.describe(),
        "--no-autoscaler does without");
    if (need_of(cluster) == Need::full) throw Error(error);
    log::warning("{}", error.describe());
    return false;
  }
  log::info("the autoscaler is running on the {}; `monitor` follows it",
            cluster.spec().autoscaler.place());
  return true;
}

}  // namespace

bool needs_autoscaler(const Cluster& cluster) { return need_of(cluster) != Need::none; }

void EarlyBundle::begin(Cluster& cluster) {
  sending_ = std::make_unique<Tasks>();
  const auto head = cluster.head();
  if (!head || cluster.spec().on_head || cluster.can().shares_computer ||
      need_of(cluster) == Need::none)
    return;
  sending_->spawn([&cluster, head] {
    try {
      ship_bundle(cluster, *head);
    } catch (const std::exception& error) {
      log::debug("{}", error.what());
    }
  });
}

bool suspend_autoscaler(Cluster& cluster, bool keeps_floors) {
  const auto head = head_with_autoscaler(cluster);
  if (!head) return false;
  AutoscalerFiles(cluster, *head).give(new_orders(cluster, *head, keeps_floors));
  // On the head, the file is the one that the autoscaler has already.
  if (cluster.spec().on_head || !is_installed(cluster, *head)) return false;
  Service(cluster, *head, AutoscalerFiles::name).stop();
  return true;
}

bool deploy_autoscaler(Cluster& cluster, Reconciler& reconciler, const Deployment& deployment) {
  const auto head = cluster.head();
  if (!head || cluster.spec().on_head) return false;
  if (deployment.wanted && needs_autoscaler(cluster)) {
    return run_on_head(cluster, reconciler, *head, deployment);
  }
  if (const auto probe = reconciler.head_probe(); probe && !probe->has_autoscaler) return false;
  const AutoscalerState state = look(cluster, *head);
  if (!state.exists) return false;

  const bool stops = is_installed(cluster, *head);
  if (stops) deployment.confirm("Stop the autoscaler?");
  if (stops || state.occupied || !state.orders.floors.empty()) reconciler.hold();
  if (stops) log::info("the autoscaler is stopped");
  return stops;
}

std::string issue_finisher_token(Cluster& cluster) {
  if (cluster.can().self_setup) return {};
  const Node head = cluster.head().value();
  Orders orders = new_orders(cluster, head, true);  // An `up` has dropped them when it locked.
  orders.finisher = random_token();
  AutoscalerFiles(cluster, head).give(orders);
  return orders.finisher;
}

bool is_finisher(Cluster& cluster, const std::string& name) {
  const auto head = cluster.head();
  return name.empty() || (head && look(cluster, *head).orders.finisher == name);
}

std::string leave_wait_token(Cluster& cluster, const std::map<std::string, int>& floors) {
  if (cluster.can().self_setup) return {};
  AutoscalerFiles files(cluster, cluster.head().value());
  Orders before = files.read().orders;
  // A `scale` shares the name of an `up` that is waiting too.
  Orders orders{.floors = floors,
                .finisher = before.finisher.empty() ? random_token() : before.finisher};
  orders.floors.merge(before.floors);
  files.give(orders);
  return orders.finisher;
}

void require_wait_token(Cluster& cluster, const std::string& name,
                        const std::map<std::string, int>& floors) {
  if (name.empty()) return;
  const Orders orders = look(cluster, cluster.head().value()).orders;
  if (orders.finisher == name && std::ranges::includes(orders.floors, floors)) return;
  throw Error("another command has taken over while this one waited in the queue",
              "see `clusterhost status`, and run the command again if it is still wanted");
}

bool is_autoscaler_active(Cluster& cluster) {
  const auto head = cluster.head();
  try {
    return head && head->state == State::running &&
           (look(cluster, *head).occupied || is_installed(cluster, *head));
  } catch (const Error&) {
    return true;  // Unknown is not taken for idle.
  }
}

bool takes_floors(Cluster& cluster) {
  const auto head = cluster.head();
  // `start` may yet bring an autoscaler that `up` has left off.
  return (head && head->state == State::running && needs_autoscaler(cluster)) ||
         head_with_autoscaler(cluster);
}

void require_same_fleet(Cluster& cluster) {
  const auto head = cluster.spec().on_head ? std::nullopt : head_with_autoscaler(cluster);
  if (!head || !is_installed(cluster, *head)) return;
  if (look(cluster, *head).stamp.ends_with(HeadBundle::fleet_stamp(cluster.spec()))) return;
  throw UsageError(
      "the file's node types, limits or provider section differ from the autoscaler's, which "
      "would undo the change",
      "run `clusterhost up` first");
}

void set_floors(Cluster& cluster, const std::map<std::string, int>& floors) {
  if (!takes_floors(cluster)) return;
  AutoscalerFiles files(cluster, cluster.head().value());
  AutoscalerState state = files.read();
  Orders orders{.floors = floors, .finisher = state.orders.finisher};
  orders.floors.merge(state.orders.floors);
  files.give(orders);
  if (state.occupied) {
    log::info("the autoscaler may add workers, but keeps at least these until the next `up`");
  }
}

void stop_autoscaler(Cluster& cluster, const Node& head, StopOptions options) {
  const auto [for_good, keeps_floors] = options;
  const AutoscalerState state = look(cluster, head);
  if (!state.exists) return;
  Orders orders{.stop = true};
  if (keeps_floors) orders.floors = state.orders.floors;
  AutoscalerFiles(cluster, head).give(orders);
  if (cluster.can().self_setup) return;
  Service(cluster, head, AutoscalerFiles::name).stop();
  // A command that runs on the head needs the bundle's credentials to the end.
  if (for_good && !cluster.spec().on_head) HeadBundle::remove(cluster, head);
  if (!for_good && state.occupied) log::info("the autoscaler is stopped; `up` starts it again");
}

Json autoscaler_status(Cluster& cluster) {
  const auto head = cluster.head();
  const bool is_wanted = need_of(cluster) != Need::none;
  const bool has_source = source_kind(cluster.spec()) != SourceKind::none;
  if (!head || head->state != State::running || !(has_source || is_wanted)) return {};
  try {
    const Deadline deadline(5s, "the head does not answer");
    const AutoscalerState state = look(cluster, *head);
    if (!is_wanted && !state.occupied && state.report.is_null()) return {};
    Json status = state.report;
    status["alive"] = state.occupied;
    status["hangs"] = state.is_frozen || (state.occupied && state.hangs());
    status["floors"] = state.orders.floors;
    status["report_age_s"] = state.report.is_null() ? Json() : Json(state.report_age_s);
    return status;
  } catch (const Error& error) {
    return {{"alive", nullptr}, {"error", error.what()}};
  }
}

}  // namespace clusterhost::scale
