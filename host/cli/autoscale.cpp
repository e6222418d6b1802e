#include <csignal>

#include "bundle/service.hpp"
#include "cli/cluster_access.hpp"
#include "fleet/owner.hpp"
#include "fleet/saved_copy.hpp"
#include "plugin/discovery.hpp"
#include "reconcile/explanation.hpp"
#include "reconcile/launcher.hpp"
#include "scale/autoscaler_files.hpp"
#include "scale/loop.hpp"
#include "scale/provider_check.hpp"
#include "support/log.hpp"

namespace clusterhost::cli {
namespace {

/// A site may show its queue to every host, and yet take requests only from some. A refusal of
/// some types alone is their own fault.
void try_launches(Cluster& cluster) {
  if (!cluster.can().shares_hosts || !cluster.can().preview) return;
  LaunchPolicy policy(cluster.can().launch_tokens);
  Launcher launcher(cluster, policy, {}, own_name(), {});
  std::string refusal;
  for (const auto& [name, type] : cluster.spec().node_types) {
    if (type.max_workers == 0) continue;
    try {
      launcher.preview(std::vector{Launcher::Need{name}});
      return;
    } catch (const ProviderError& error) {
      refusal = error.what();
    }
  }
  if (!refusal.empty()) throw Error("it cannot launch workers: " + refusal);
}

/// Makes the calls that the loop will depend on, and changes nothing.
void check_provider(Cluster& cluster) {
  cluster.provider().show_waiting = [](const std::string& message) {
    print(scale::waiting_note(message));
  };
  cluster.list();
  const auto head = cluster.head();
  if (!head) {
    throw Error("the provider does not list the head",
                "check which account its credentials are for");
  }
  if (head->state == State::unreachable) {
    throw Error("the head is unreachable: " + head->reason, unreachable_hint);
  }
  for (const Node& node : cluster.nodes()) {
    if (node.state == State::unreachable) print(scale::unreachable_note(node));
  }
  prepare_provider(cluster, true);
  try_launches(cluster);
}

std::unique_ptr<Cluster> open_to_check(const Invocation& call) {
  try {
    return open_cluster(call);
  } catch (const PluginFault&) {
    print(scale::start_fault_note());
    throw;
  }
}

int autoscale(const Invocation& call) {
  if (call.has("check")) {
    check_provider(*open_to_check(call));
    return 0;
  }
  if (!call.has("once")) log::configure({.verbose = call.has("verbose"), .timestamps = true});
  const auto open = [&] {
    forget_plugins();
    auto cluster = open_cluster(call);
    require_whole_file(cluster->spec());
    if (cluster->is_bootstrap_due()) cluster->bootstrap(false);
    return cluster;
  };
  try {
    scale::run_autoscaler(open, {.once = call.has("once"), .lock_timeout = lock_timeout(call)});
  } catch (const Cancelled&) {
    if (call.has("once") || call.has("json") || interrupting_signal() != SIGTERM) throw;
    log::info("asked to stop");  // As by every `up` that restarts it.
    return 128 + SIGTERM;
  }
  if (call.has("json")) {
    const auto cluster = open_cluster(call);
    cluster->list();
    print_json(status_json(*cluster));
  }
  return 0;
}

int monitor(const Invocation& call) {
  const bool follow = !call.has("no-follow") && !call.has("json");
  const auto cluster = open_cluster(call);
  cluster->list(Scope::head);
  const Node head = choose_nodes(call, *cluster).front();
  Service service(*cluster, head, scale::AutoscalerFiles::name);
  if (!service.status().alive) {
    const Error absent("no autoscaler is running on the head",
                       "`up` starts one if the file leaves room to scale");
    if (follow || !scale::AutoscalerFiles(*cluster, head).read().exists) throw Error(absent);
    log::warning("{}", absent.what());
  }
  Strings said;
  Lines lines([&](std::string_view line) {
    call.has("json") ? void(said.emplace_back(line)) : print(printable(line) + "\n");
  });
  try {
    service.read_log(call.number("lines").value_or(100), follow, lines.sink());
  } catch (const Cancelled&) {
    if (!follow || interrupting_signal() != SIGINT) throw;  // Ctrl-C is how following ends.
  }
  if (call.has("json")) print_json({{"lines", said}});
  return 0;
}

}  // namespace

Subcommands autoscale_commands() {
  return {{.name = "autoscale",
           .arguments = "CLUSTER",
           .summary = "Scale the cluster with its demand, in the foreground",
           .details = "`up` starts the same loop on the head, and only one runs at a time.",
           .flags = Flags{{"once", 0, "", "Do one round, and wait until it is carried out"},
                          lock_timeout_flag(),
                          {"check"}} +
                    file_flags() + count_flags(),
           .run = autoscale},
          {.name = "monitor",
           .arguments = "CLUSTER",
           .summary = "Follow the decisions of the autoscaler on the head",
           .flags = Flags{{"lines", 0, "N", "Begin with the last N lines (100)"},
                          {"no-follow", 0, "", "Print those and stop, as --json does"}} +
                    file_flags(),
           .run = monitor}};
}

}  // namespace clusterhost::cli
