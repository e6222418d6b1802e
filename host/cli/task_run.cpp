// `run CLUSTER TASK`.
#include <unistd.h>

#include <deque>

#include "cli/task_access.hpp"
#include "cli/up.hpp"
#include "cli/variable_flags.hpp"
#include "config/variables.hpp"
#include "fleet/guards.hpp"
#include "jobs/rank_lines.hpp"
#include "node/buckets.hpp"
#include "node/container.hpp"
#include "node/variables.hpp"
#include "ops/copy.hpp"
#include "ops/mounts.hpp"
#include "scale/users.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"
#include "task/assignment.hpp"
#include "task/node_mounts.hpp"
#include "task/translation.hpp"

namespace clusterhost::cli {
namespace {

/// Ends the other ranks.
struct RankFailed {
  std::size_t rank = 0;
  int status = 0;
};

/// Shows what the ranks print, in lines that name their rank if there are several.
class RankOutput {
 public:
  RankOutput(std::size_t ranks, int fd)
      : show_([fd](std::string_view data) {
          fd == STDOUT_FILENO ? print(data) : void(write_all(fd, data));
        }) {
    for (std::size_t rank = 0; ranks > 1 && rank < ranks; ++rank) lines_.emplace_back(rank, show_);
  }

  void feed(std::size_t rank, std::string_view data) {
    if (lines_.empty()) return show_(data);
    lines_[rank].feed(data);
    lines_[rank].show_progress();
  }

  void finish() {
    for (jobs::RankLines& lines : lines_) lines.finish();
  }

 private:
  Sink show_;
  std::deque<jobs::RankLines> lines_;
};

void guard_task(const task::Task& task, const sdk::Capabilities& can, ClusterFile& source) {
  task::guard_scripts(task, can, source);
  if (!can.shares_computer) return;
  ClusterFile mounts{.spec = {.mounts = task.mounts, .bucket_mounts = task.bucket_mounts}};
  guard_file(mounts);
  for (const Diagnostic& found : mounts.diagnostics) source.report(found.problem);
}

/// Copies what comes from this computer. Returns bash for the nodes that does the rest.
std::string send_mounts(const task::Task& task, Cluster& cluster, const std::vector<Node>& ranks) {
  const task::NodeMounts placed =
      task::mounts_on_nodes(task, std::string(task::usual_directory), cluster.can(),
                            cluster.spec().head.container.has_value());
  for (const Mount& mount : placed.mounts) {
    const auto own = placed.rules.find(mount.target);
    const SyncRules rules = own == placed.rules.end() ? SyncRules() : own->second;
    warn_of_differences(mount, rules);
    Transfer transfer = mount_transfer(mount, mount.target, rules);
    transfer.options.emplace_back(
        "--checksum");  // Another task's file may be of one size and time.
    ops::copy_path(cluster, transfer, mount.source, ranks,
                   std::bind_front(on_each_node_advising, "the task has not been started"));
  }
  Strings commands;
  for (const auto& [target, url] : placed.bucket_mounts)
    commands.push_back(copy_bucket_script(url, plain_remote_path(target), false));
  commands.insert(commands.end(), placed.commands.begin(), placed.commands.end());
  std::string script;
  for (const std::string& command : commands)
    script += shell_join(bash_argv(command)) + " || exit\n";
  return script;
}

void set_up(Cluster& cluster, const std::vector<Node>& ranks, const task::Execution& execution,
            const Variables& variables) {
  RankOutput output(ranks.size(), STDERR_FILENO);
  const OnExit at_end([&] { output.finish(); });
  task::set_up(cluster, ranks, execution, variables, std::bind_front(&RankOutput::feed, &output));
}

int run_ranks(const Invocation& call, Cluster& cluster, const std::vector<Node>& ranks,
              const task::Task& task, const task::Execution& execution) {
  RankOutput out(ranks.size(), STDOUT_FILENO);
  RankOutput err(ranks.size(), STDERR_FILENO);
  std::vector<Output> kept(ranks.size(), {.status = -1});
  const auto run_rank = [&](std::size_t rank) {
    const Streams streams = call.has("json")
                                ? kept[rank].streams()
                                : Streams{.out = std::bind_front(&RankOutput::feed, &out, rank),
                                          .err = std::bind_front(&RankOutput::feed, &err, rank)};
    Environment environment = node_environment(cluster, ranks[rank], cluster.head());
    const std::string script =
        task::run_script(cluster, ranks, rank, execution, task.run, environment);
    const TransportPtr place =
        workplace(cluster, ranks[rank], scale::reach_for_user(cluster, ranks[rank]));
    kept[rank].status = with_lent_variables(
        *place, cluster.spec(), task.variables, environment, [&](const Environment& lent) {
          return run_interruptibly(*place, user_shell(script, lent), streams);
        });
    if (kept[rank].status != 0) throw RankFailed{rank, kept[rank].status};
  };
  RankFailed failure;
  try {
    run_concurrently(ranks.size(), ranks.size(), run_rank);
  } catch (const RankFailed& first) {
    failure = first;
  }
  out.finish();
  err.finish();
  if (failure.status != 0) {
    log::write(log::Level::error,
               fmt::format("the task's `run` exited with status {}{}", failure.status,
                           ranks.size() > 1 ? fmt::format(" on rank {}", failure.rank) : ""));
  }
  if (!call.has("json")) return failure.status;
  Json nodes = Json::array();
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const auto& [status, printed, complained] = kept[rank];
    nodes.push_back({{"id", ranks[rank].id},
                     {"rank", rank},
                     {"exit_status", status < 0 ? Json() : Json(status)},
                     {"stdout", printed},
                     {"stderr", complained}});
  }
  print_json({{"nodes", nodes}});
  return failure.status;
}

/// Those that are set up, and have the cluster's own mounts as they are now.
std::vector<Node> ready_nodes(const Invocation& call, Cluster& cluster) {
  std::map<NodeId, std::string> stale;
  if (cluster.spec().why_saved_copy.empty()) {
    stale = ops::update_mounts(cluster, lock_timeout(call));
  } else {
    cluster.list();
  }
  choose_nodes(call, cluster);  // It has a running head, and is not somebody else's.
  cluster.add_addresses(sdk::AddressKind::internal);
  std::vector<Node> ready;
  for (const Node& node : cluster.nodes()) {
    if (!is_ready(node) || !(is_head(node) || is_worker(node))) continue;
    if (stale.contains(node.id)) {
      log::warning("{} is left out, since it lacks the mounts: {}", label_of(node), stale[node.id]);
    } else {
      ready.push_back(node);
    }
  }
  return ready;
}

int carry_out(const Invocation& call, Cluster& cluster, const FileRules& rules,
              const task::Task& task) {
  const task::Assignment assigned =
      task::assign_nodes(task, cluster, rules, ready_nodes(call, cluster));
  if (!assigned.unchecked.empty()) {
    log::warning("the nodes are not checked against these of the task's resources: {}",
                 join(assigned.unchecked, ", "));
  }
  if (task.recovery != task::Recovery()) log::warning("job_recovery applies only to `jobs launch`");
  task::Execution execution = task::execution_of(task);
  execution.gpus = assigned.gpus;
  std::optional<scale::KeepAwake> awake(std::in_place, cluster, assigned.ranks);
  awake->require_staying();
  execution.setup.insert(0, send_mounts(task, cluster, assigned.ranks));
  int status = cut_short_status;
  std::exception_ptr failed_setup;
  try {
    if (!trim(execution.setup).empty()) require_still_held(cluster, assigned.ranks, Scope::all);
    set_up(cluster, assigned.ranks, execution, task.variables);
    require_still_held(cluster, assigned.ranks, Scope::all);
    status = run_ranks(call, cluster, assigned.ranks, task, execution);
  } catch (const OutputClosed&) {
    // The cluster may still have to be stopped.
  } catch (const ConnectionError& error) {
    if (!is_cut_off(error)) throw;
    throw ConnectionError(error.cause(), error.what(),
                          "the task may still be running there, so look before you start it again");
  } catch (const Error& error) {
    if (error.failures().empty()) throw;
    failed_setup = std::current_exception();
  }
  awake.reset();
  if (call.has("stop")) stop_after_command(cluster, assigned.ranks.front());
  if (failed_setup) std::rethrow_exception(failed_setup);
  return status;
}

}  // namespace

int run_task(const Invocation& call, const ClusterFile& document) {
  refuse_flags(call, {{"node"}, {"node-ip"}, {"all-nodes"}}, "a task, whose num_nodes decides");
  refuse_flags(call, {{"tmux"}, {"screen"}, {"port-forward"}, {"run-env"}}, "a task");
  const ClusterFile cluster_file = read_file_argument(call);
  const auto cluster = open_cluster(call, cluster_file);
  task::TaskFile file = read_task_file(call, document, cluster->spec().variables);
  task::Task& task = file.task;
  if (file.source.ok()) guard_task(task, cluster->can(), file.source);
  report_diagnostics(file.source);
  require_values(task.variables);
  // A source that is missing must show before there are machines to pay for.
  for (const Mount& mount : task.mounts) mount_transfer(mount, mount.target, {});
  if (cluster->can().shares_computer) forget_secrets(task.variables);
  Variables given = task.variables;
  std::erase_if(given, [&](const auto& entry) {
    return !entry.second.is_from_flag || !cluster->spec().variables.contains(entry.first);
  });
  // So they take the place of what the nodes have stored.
  for (auto& [name, variable] : task.variables) variable.is_from_flag = true;

  if (call.has("start")) {
    cluster->list();
    start_if_need_be(call, *cluster, given);
  }
  warn_of_stop(call, *cluster);
  const RuleSource rules =
      rules_from(cluster_file.plugins.empty() ? call.all("plugin") : cluster_file.plugins);
  return carry_out(call, *cluster, rules(cluster->spec().provider), task);
}

}  // namespace clusterhost::cli
