#include "cli/up.hpp"

#include <unistd.h>

#include "reconcile/executor.hpp"
#include "scale/control.hpp"
#include "scale/source.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost::cli {
namespace {

Flags goal_flags() {
  return file_flags() + count_flags() +
         Flags{{"no-restart", 0, "", "Sync and set up, but leave what is running alone"},
               {"restart-only", 0, "", "Skip setup, and run the start commands again"},
               {"force-setup", 0, "", "Run all commands again, changed or not"}};
}

Goal goal_of(const Invocation& call, Cluster& cluster) {
  call.exclusive({"no-restart", "restart-only"});
  call.exclusive({"force-setup", "restart-only"});
  return {.spec = cluster.spec(),
          .can = cluster.can(),
          .digests = mount_digests(cluster.spec()),
          .no_restart = call.has("no-restart"),
          .restart_only = call.has("restart-only"),
          .force_setup = call.has("force-setup"),
          .workers_only = call.has("finish-workers")};
}

/// Launches that differ in nothing share a row.
std::string action_table(const std::vector<Action>& actions) {
  std::vector<Strings> rows;
  for (auto action = actions.begin(); action != actions.end();) {
    const auto next = std::find_if(action + 1, actions.end(), [&](const Action& other) {
      return !action->node.empty() || !other.node.empty() || other.head != action->head ||
             other.type != action->type;
    });
    const char* kind = action->head ? "head" : "worker";
    rows.push_back(
        {"", std::string(action->keeps_disk ? "stop" : to_string(action->verb)),
         action->node.empty() ? counted(next - action, kind) : kind + (" " + action->node),
         action->type, action->reason});
    action = next;
  }
  return table(rows);
}

void show_and_confirm(const Invocation& call, const std::string& heading,
                      const std::vector<Action>& actions, const Strings& warnings = {}) {
  std::string rows = action_table(actions);
  rows.pop_back();
  log::info("{}\n{}", heading, rows);
  for (const auto& warning : warnings) log::warning("{}", warning);
  const bool loses_head = std::any_of(actions.begin(), actions.end(), [](const Action& action) {
    return action.head && action.removes();
  });
  confirm(call,
          loses_head ? "This terminates the head and all that runs on it. Go ahead?" : "Go ahead?");
}

Executor::Options options_of(const Invocation& call, Cluster& cluster, const char* purpose,
                             std::function<void()> on_locked) {
  call.exclusive({"use-login-shells", "use-normal-shells"});
  return {.purpose = purpose,
          .lock_patience = lock_patience(call),
          .in_background = call.has("finish-workers"),
          .head_only = call.has("no-wait"),
          .shell = {.login = !call.has("use-normal-shells"),
                    .usage_stats = environment("RAY_USAGE_STATS_ENABLED") == "1" &&
                                   !call.has("disable-usage-stats")},
          .confirm =
              [&call](const std::vector<Action>& actions) {
                show_and_confirm(call, "The cluster has changed, and now also needs:", actions);
              },
          .on_locked = std::move(on_locked),
          .idle_seconds = [&cluster] { return scale::idle_seconds(cluster); }};
}

/// False if there was nothing to do.
bool apply(const Invocation& call, Cluster& cluster, Executor& executor) {
  const Plan plan = executor.plan();
  if (plan.actions.empty()) {
    executor.report();
    return false;
  }
  show_and_confirm(call, fmt::format("Plan for the cluster {}:", cluster.spec().name), plan.actions,
                   executor.preview(plan));
  executor.approve(plan);
  try {
    executor.converge();
  } catch (const Cancelled&) {
    log::clear_progress();
    Strings ids;
    for (const auto& [instance, known] : executor.observer().all()) {
      if (!known.removed && !is_off(known.node)) ids.push_back(known.node.id);
    }
    log::warning(
        "stopping the commands in progress. Left running: {}\n"
        "`up` resumes, and `down` removes the cluster",
        ids.empty() ? "whatever was being launched" : abbreviate(join(ids, ", "), 300));
    throw;
  }
  return true;
}

/// Runs this `up` again for the workers alone, in a process that outlives us.
void finish_in_background(const Invocation& call, const Cluster& cluster) {
  Strings argv{this_program(), "up", "--yes", "--finish-workers"};
  for (const auto& [flag, values] : call.flags) {
    if (flag == "no-wait" || flag == "json" || flag == "forget-host-key") continue;
    if (values.empty()) argv.push_back("--" + flag);
    for (const auto& value : values) argv.push_back("--" + flag + "=" + value);
  }
  argv.insert(argv.end(), {"--", call.arguments.front()});
  const fs::path log_file = cluster.local_dir() / "up.log";
  write_file(log_file, "");
  capture_process(
      {"sh", "-c",
       fmt::format("{} </dev/null >{} 2>&1 &", shell_join(argv), shell_quote(log_file.string()))});
  log::info("the workers are being set up in the background; its log is {}", log_file.string());
}

/// The nodes' records name the mounts as they were when the plan was made.
void warn_of_edits(const Goal& goal) {
  try {
    for (const auto& [target, digest] : mount_digests(goal.spec)) {
      if (digest == goal.digests.at(target)) continue;
      log::warning(
          "the source of the mount {} changed during `up`, so the nodes may differ\n"
          "run `up` again",
          target);
    }
  } catch (const Error& error) {
    log::warning("{}", error.describe());
  }
}

void summarize(const Invocation& call, Cluster& cluster, bool changed) {
  if (call.has("json")) return print_json(status_json(cluster));
  const auto workers = std::count_if(
      cluster.nodes().begin(), cluster.nodes().end(),
      [](const Node& node) { return is_worker(node) && node.state == State::running; });
  print(printable(fmt::format("The cluster {} is {}: head {} and {}.\n", cluster.spec().name,
                              changed ? "ready" : "up to date", cluster.head().value_or(Node{}).id,
                              counted(workers, "worker"))));
}

/// False if there was nothing to do.
bool converge(const Invocation& call, Cluster& cluster) {
  bool is_suspended = false;
  const Goal goal = goal_of(call, cluster);
  Executor executor(cluster, goal, options_of(call, cluster, "up", [&] {
                      is_suspended = scale::suspend_autoscaler(cluster) || is_suspended;
                    }));
  const auto deploy = [&](bool is_approved) {
    const bool changed = scale::deploy_autoscaler(
        cluster, executor,
        {!call.has("no-autoscaler"), !call.has("use-normal-shells"), [&](const auto& question) {
           if (!is_approved) confirm(call, question);
         }});
    is_suspended = false;
    return changed;
  };
  const OnExit at_end([&] {
    if (is_suspended) log::warning("the autoscaler stays stopped until an `up` finishes");
  });

  bool changed = false;
  try {
    changed = apply(call, cluster, executor);
  } catch (const Error&) {
    // Some failed workers must not leave all the others without their autoscaler.
    try {
      if (is_suspended && executor.is_head_ready()) deploy(true);
    } catch (const Error& error) {
      log::write(log::Level::error, error.describe());
    }
    throw;
  }
  if (changed) warn_of_edits(goal);
  if (changed && call.has("no-wait")) {
    is_suspended = false;  // The process in the background sees to it.
    return true;
  }
  // A host that was added as a spare needs no action, but has to trust the head.
  if (const auto key = executor.cluster_key();
      !changed && !key.empty() && (call.has("yes") || isatty(STDIN_FILENO))) {
    cluster.provider().authorize(key);
  }
  return deploy(changed) || changed;
}

int up(const Invocation& call) {
  const auto cluster = open_cluster(call);
  bool changed = false;
  try {
    changed = converge(call, *cluster);
  } catch (const Executor::Yielded&) {
    log::info("another client has taken over");
    return 0;
  }
  if (changed && call.has("no-wait")) {
    finish_in_background(call, *cluster);
    call.has("json") ? print_json(status_json(*cluster)) : print("The head is ready.\n");
  } else {
    summarize(call, *cluster, changed);
  }
  return 0;
}

int plan(const Invocation& call) {
  const auto cluster = open_cluster(call);
  Executor executor(*cluster, goal_of(call, *cluster), options_of(call, *cluster, "plan", {}));
  const Plan plan = executor.plan();
  for (const auto& warning : executor.preview(plan)) log::warning("{}", warning);
  for (const auto& node : cluster->nodes()) {
    if (node.state == State::unreachable)
      log::warning("{} is unreachable: {}", label_of(node), node.reason);
  }
  if (call.has("json")) {
    Json actions = Json::array();
    for (const auto& action : plan.actions) {
      actions.push_back({{"action", to_string(action.verb)},
                         {"kind", action.head ? "head" : "worker"},
                         {"type", action.type},
                         {"node", or_null(action.node)},
                         {"reason", action.reason},
                         {"keeps_disk", action.keeps_disk}});
    }
    print_json({{"actions", actions}});
  } else {
    print(plan.actions.empty() ? "Nothing to do.\n" : action_table(plan.actions));
  }
  return call.has("detailed-exitcode") && !plan.actions.empty() ? 3 : 0;
}

std::pair<std::string, int> read_count(const ClusterSpec& spec, const std::string& argument) {
  const auto equals = argument.rfind('=');
  if (equals == std::string::npos) throw UsageError(fmt::format("\"{}\" is not TYPE=N", argument));
  const std::string name = argument.substr(0, equals);
  const auto type = spec.node_types.find(name);
  if (type == spec.node_types.end()) {
    Strings names;
    for (const auto& known : spec.node_types) names.push_back(known.first);
    throw UsageError(fmt::format("there is no node type \"{}\"", name),
                     "node types: " + join(names, ", "));
  }
  const int count = parse_number(name, argument.substr(equals + 1), 0, 1'000'000);
  if (count < type->second.min_workers || count > type->second.max_workers) {
    throw UsageError(fmt::format("{} has min_workers {} and max_workers {}, so it cannot be {}",
                                 name, type->second.min_workers, type->second.max_workers, count));
  }
  return {name, count};
}

int set_counts(const Invocation& call) {
  const auto cluster = open_cluster(call);
  const ClusterSpec& spec = cluster->spec();
  Goal goal = goal_of(call, *cluster);
  goal.workers_only = true;
  for (auto argument = call.arguments.begin() + 1; argument != call.arguments.end(); ++argument) {
    const auto [type, count] = read_count(spec, *argument);
    goal.counts[type] = {count, count, "you asked for " + *argument};
    if (!goal.only_types.insert(type).second) throw UsageError(type + " is given twice");
  }
  std::set<std::string> others;
  for (const auto& node : cluster->list()) {
    const bool lives = node.state == State::running || node.state == State::pending;
    if (is_worker(node) && lives && !goal.only_types.contains(type_of(node))) {
      others.insert(node.group.empty() ? node.id : node.group);
    }
  }
  auto total = std::ssize(others);
  for (const auto& [type, count] : goal.counts) total += count.least;
  if (total > spec.max_workers) {
    throw UsageError(
        fmt::format("that would make {} workers, and max_workers is {}", total, spec.max_workers));
  }
  if (!cluster->head()) throw Error("the cluster has no head", "start it with `clusterhost up`");
  scale::require_same_fleet(*cluster);

  std::map<std::string, int> floors;
  for (const auto& [type, count] : goal.counts) floors[type] = count.least;
  Executor executor(*cluster, std::move(goal), options_of(call, *cluster, "scale", [&] {
    scale::set_floors(*cluster, floors);
  }));
  const bool changed = apply(call, *cluster, executor);
  if (cluster->can().desired_state) {
    const auto& types = executor.goal().only_types;
    cluster->provider().cleanup({.node_types = {types.begin(), types.end()}});
  }
  if (!changed && scale::has_had_autoscaler(*cluster)) executor.lock();
  summarize(call, *cluster, changed);
  return 0;
}

}  // namespace

void bring_up(const Invocation& call, Cluster& cluster) { converge(call, cluster); }

Subcommands up_commands() {
  return {
      {.name = "plan",
       .arguments = "FILE",
       .summary = "Show what `up` would do, and why",
       .details = "Changes nothing.",
       .flags = goal_flags() +
                Flags{{"detailed-exitcode", 0, "", "Exit with 3 if there is anything to do"}},
       .run = plan},
      {.name = "up",
       .aliases = {"create_or_update", "create-or-update"},
       .arguments = "FILE",
       .summary = "Create the cluster, or bring it up to date",
       .details =
           "Shows the plan and asks first. Launches the head and each type's min_workers, "
           "copies file_mounts, and runs the initialization, setup and start commands, on all "
           "nodes at once. Only what changed is done again, and an interrupted run is resumed.",
       .flags =
           Flags{yes_flag()} + goal_flags() +
           Flags{
               {"no-wait", 0, "", "Return when the head is ready; workers go on in the background"},
               {"no-autoscaler", 0, "", "Run no autoscaler on the head, and stop one that runs"},
               lock_timeout_flag(),
               {"use-normal-shells", 0, "", "Run commands without the user's start-up files"},
               {"use-login-shells"},
               {"disable-usage-stats"},
               {"redirect-command-output"},
               {"finish-workers"}},
       .run = up},
      {.name = "scale",
       .arguments = "FILE TYPE=N...",
       .summary = "Set the number of workers of some types",
       .details =
           "Within the file's limits. Workers that are not ready or are idle are removed first.",
       .flags = Flags{yes_flag(), lock_timeout_flag()} + file_flags(),
       .run = set_counts},
  };
}

}  // namespace clusterhost::cli
