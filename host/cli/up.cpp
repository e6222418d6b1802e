#include "cli/up.hpp"

#include <unistd.h>

#include "cli/prices.hpp"
#include "cli/task_access.hpp"
#include "cli/variable_flags.hpp"
#include "config/type_names.hpp"
#include "ops/down.hpp"
#include "ops/start.hpp"
#include "ops/up.hpp"
#include "support/log.hpp"

namespace clusterhost::cli {
namespace {

/// Beyond this a count is a slip of the finger, and merely planning for it would take minutes.
constexpr int most_workers_at_once = 10'000;

/// Those of `up` and `plan` that mean nothing to a task.
Flags cluster_flags() {
  return file_flags() + count_flags() +
         Flags{{"no-restart", 0, "", "Sync and set up, but leave what is running alone"},
               {"restart-only", 0, "", "Skip setup, and run the start commands again"},
               {"force-setup", 0, "", "Run all commands again, changed or not"},
               take_over_flag()};
}

Flags goal_flags() { return variable_flags() + cluster_flags(); }

Goal goal_of(const Invocation& call, Cluster& cluster, Digests digests) {
  call.exclusive({"no-restart", "restart-only"});
  call.exclusive({"force-setup", "restart-only"});
  return {.spec = cluster.spec(),
          .can = cluster.can(),
          .digests = std::move(digests),
          .no_restart = call.has("no-restart"),
          .restart_only = call.has("restart-only"),
          .force_setup = call.has("force-setup")};
}

/// Launches that differ in nothing share a row.
std::string action_table(const std::vector<Action>& actions, const PlanPrices* prices) {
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
         shown_type(action->type), action->reason});
    if (prices) {
      const Strings cells = prices->cells(*action, next - action);
      rows.back().insert(rows.back().end() - 1, cells.begin(), cells.end());
    }
    action = next;
  }
  return table(rows) + (prices ? prices->summary() : "");
}

void show_and_confirm(const Invocation& call, Cluster& cluster, const std::string& heading,
                      const std::vector<Action>& actions, const Strings& warnings) {
  // Only somebody who is asked has a use for prices, and the time to wait for them.
  std::optional<PlanPrices> prices;
  if (!call.has("yes") && isatty(STDIN_FILENO) && has_prices(cluster))
    prices.emplace(cluster, actions);
  std::string rows = action_table(actions, prices ? &*prices : nullptr);
  rows.pop_back();
  log::info("{}\n{}", heading, rows);
  for (const auto& warning : warnings) log::warning("{}", warning);
  const bool loses_head = std::any_of(actions.begin(), actions.end(), [](const Action& action) {
    return action.head && action.removes();
  });
  confirm(call,
          loses_head ? "This terminates the head and all that runs on it. Go ahead?" : "Go ahead?");
}

/// It comes before the plan, since it may change what the plan is made from.
void bootstrap_if_due(const Invocation& call, Cluster& cluster) {
  if (!cluster.is_bootstrap_due()) return;
  confirm(call,
          "The provider's bootstrap runs first, and may create keys, networks and roles. "
          "Go ahead?");
  cluster.bootstrap(false);
}

ops::Up request_of(const Invocation& call, Cluster& cluster, Digests digests) {
  call.exclusive({"use-login-shells", "use-normal-shells"});
  return {.goal = goal_of(call, cluster, std::move(digests)),
          .lock_timeout = lock_timeout(call),
          .shell = {.login = !call.has("use-normal-shells"),
                    .usage_stats = environment("RAY_USAGE_STATS_ENABLED") == "1" &&
                                   !call.has("disable-usage-stats")},
          .takes_over = call.has("take-over"),
          .wants_autoscaler = !call.has("no-autoscaler"),
          .waits = !call.has("no-wait"),
          .is_attended = call.has("yes") || isatty(STDIN_FILENO),
          .confirm_plan = std::bind_front(show_and_confirm, std::cref(call), std::ref(cluster)),
          .confirm = [&call](const std::string& question) { confirm(call, question); }};
}

ops::Up request_of(const Invocation& call, Cluster& cluster) {
  return request_of(call, cluster, mount_digests(cluster.spec()));
}

/// For `up` and `plan`, whose flags take the place of any earlier ones.
ops::Up with_own_variables(ops::Up request, Variables given) {
  if (request.goal.can.self_setup && !given.empty()) {
    throw UsageError("this provider's nodes set themselves up, so `up` can give them no variables",
                     "give the flags to `exec`, or set the variables where the nodes are defined");
  }
  request.goal.given_variables = std::move(given);
  request.goal.resets_variables = true;
  return request;
}

/// Runs this `up` again for the workers alone, in a process that outlives us.
void finish_in_background(const Invocation& call, const Cluster& cluster,
                          const std::string& finisher) {
  Strings argv{this_program(), "up", "--yes", "--finish-workers"};
  if (!finisher.empty()) argv.push_back("--finisher=" + finisher);
  for (const auto& [flag, values] : call.flags) {
    if (flag == "no-wait" || flag == "json" || flag == "forget-host-key") continue;
    if (std::ranges::count(variable_flags(), flag, &Flag::name) > 0)
      continue;  // The head has them.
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

void summarize(const Invocation& call, Cluster& cluster, const ops::Result& result) {
  if (call.has("json")) return print_json(status_json(cluster));
  const auto workers = std::ranges::count_if(cluster.nodes(), [](const Node& node) {
    return is_worker(node) && node.state == State::running;
  });
  const char* state = result.unready > 0 ? "scaled" : result.changed ? "ready" : "up to date";
  print(printable(fmt::format("The cluster {} is {}: head {} and {}.\n", cluster.spec().name, state,
                              cluster.head().value_or(Node{}).id, counted(workers, "worker"))));
  if (result.unready == 0) return;
  print(fmt::format("Of its other nodes, {} not ready; see `status`.\n",
                    result.unready == 1 ? "1 is" : fmt::format("{} are", result.unready)));
}

int up(const Invocation& call) {
  const auto cluster = open_cluster(call);
  const Variables given = given_variables(call, *cluster);
  bootstrap_if_due(call, *cluster);
  if (call.has("finish-workers")) {
    ops::finish(*cluster, request_of(call, *cluster), call.text("finisher").value_or(""));
    return 0;
  }
  const ops::Result result =
      ops::up(*cluster, with_own_variables(request_of(call, *cluster), given));
  if (result.finisher) {
    finish_in_background(call, *cluster, *result.finisher);
    call.has("json") ? print_json(status_json(*cluster)) : print("The head is ready.\n");
  } else {
    summarize(call, *cluster, result);
  }
  return 0;
}

int start(const Invocation& call) {
  const auto cluster = open_cluster(call);
  ops::Up request = request_of(call, *cluster, {});
  request.goal.given_variables = given_variables(call, *cluster);
  summarize(call, *cluster, ops::start(*cluster, request));
  return 0;
}

int plan(const Invocation& call) {
  ClusterFile file = read_file_argument(call);
  if (file.task_document) {
    refuse_flags(call, cluster_flags(), "a task");
    return plan_task(call, file);
  }
  refuse_flags(call, {task_provider_flag()}, "a cluster file");
  const auto cluster = open_cluster(call, std::move(file));
  if (cluster->is_bootstrap_due()) {
    log::warning("`up` will first run the provider's bootstrap, which may change this plan");
  }
  const Variables given = given_variables(call, *cluster);
  PlanPrices::prefetch(*cluster);
  const Plan plan = ops::plan(*cluster, with_own_variables(request_of(call, *cluster), given));
  const PlanPrices prices(*cluster, plan.actions);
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
    Json document{{"actions", actions}};
    prices.add_to(document);
    print_json(document);
  } else if (plan.actions.empty()) {
    print_verdict("Nothing to do.\n");
    if (has_prices(*cluster)) log::info("{}", trim(prices.summary()));
  } else {
    print_verdict(action_table(plan.actions, &prices));
  }
  return call.has("detailed-exitcode") && !plan.actions.empty() ? 3 : 0;
}

/// The type that a bare number means.
std::string only_worker_type(const ClusterSpec& spec, const std::string& count) {
  Strings types;
  for (const auto& [name, type] : spec.node_types) {
    if (type.max_workers > 0) types.push_back(name);
  }
  if (types.size() == 1) return types.front();
  if (types.empty()) throw UsageError("the file allows no workers", "raise max_workers in it");
  throw UsageError("there are several types of worker: " + join(types, ", "),
                   fmt::format("say which, as in {}={}", types.front(), count));
}

std::string named_type(const ClusterSpec& spec, const std::string& name) {
  if (spec.node_types.contains(name)) return name;
  Strings names;
  for (const auto& [known, type] : spec.node_types) {
    if (!shown_type(known).empty()) names.push_back(known);
  }
  throw UsageError(fmt::format("there is no node type \"{}\"", name),
                   names.empty() ? "the file names no types, so give the number alone"
                                 : "node types: " + join(names, ", "));
}

std::pair<std::string, int> read_count(const ClusterSpec& spec, const std::string& argument) {
  const auto equals = argument.rfind('=');
  const bool is_bare = equals == std::string::npos;
  if (is_bare && argument.find_first_not_of("0123456789") != std::string::npos) {
    throw UsageError(fmt::format("\"{}\" is neither N nor TYPE=N", argument));
  }
  const std::string number = is_bare ? argument : argument.substr(equals + 1);
  const int count = parse_number("N", number, 0, most_workers_at_once);
  const std::string name =
      is_bare ? only_worker_type(spec, number) : named_type(spec, argument.substr(0, equals));
  const NodeType& type = spec.node_types.at(name);
  if (count < type.min_workers || count > type.max_workers) {
    throw UsageError(fmt::format("{} has min_workers {} and max_workers {}, so it cannot be {}",
                                 shown_type(name).empty() ? "the cluster" : name, type.min_workers,
                                 type.max_workers, count),
                     fmt::format("set {} to {} in the file, and run `up`",
                                 count < type.min_workers ? "min_workers" : "max_workers", count));
  }
  return {name, count};
}

int set_counts(const Invocation& call) {
  const auto cluster = open_cluster(call);
  std::map<std::string, int> counts;
  for (auto argument = call.arguments.begin() + 1; argument != call.arguments.end(); ++argument) {
    const auto [type, count] = read_count(cluster->spec(), *argument);
    if (!counts.emplace(type, count).second) {
      throw UsageError(fmt::format("the number of workers{} is given twice", of_type(type)));
    }
  }
  bootstrap_if_due(call, *cluster);
  summarize(call, *cluster, ops::set_counts(*cluster, request_of(call, *cluster), counts));
  return 0;
}

}  // namespace

void start_if_need_be(const Invocation& call, Cluster& cluster, const Variables& given,
                      bool always) {
  if (const auto head = cluster.head(); !always && head && is_ready(*head)) return;
  Invocation up = call;
  up.flags["yes"];
  bootstrap_if_due(up, cluster);
  ops::Up request = request_of(up, cluster);
  request.goal.given_variables = given;
  ops::up(cluster, request);
}

void warn_of_stop(const Invocation& call, const Cluster& cluster) {
  if (!call.has("stop") || !cluster.can().shares_computer) return;
  log::warning(
      "--stop will remove this sandbox with its files; `clusterhost stop` would keep them");
}

void stop_after_command(Cluster& cluster, const Node& node) {
  // The flag is the user's word for it.
  ops::down(cluster, {.goal = {.stop = !cluster.can().shares_computer},
                      .life = tag_of(node, tag::life),
                      .is_approved = true});
}

Subcommands up_commands() {
  return {
      {.name = "plan",
       .arguments = "CLUSTER|TASK",
       .summary = "Show what `up` would do and why, or where a task would run",
       .details = "Changes nothing. For a task file, lists the places and machines that `jobs "
                  "launch` would try, in order and with their prices.",
       .flags = goal_flags() +
                Flags{task_provider_flag(),
                      {"detailed-exitcode", 0, "", "Exit with 3 if there is anything to do"}},
       .run = plan},
      {.name = "up",
       .aliases = {"create_or_update", "create-or-update"},
       .arguments = "CLUSTER",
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
               {"finish-workers"},
               {"finisher", 0, "NAME"}},
       .run = up},
      {.name = "start",
       .arguments = "CLUSTER",
       .summary = "Power a stopped cluster on again",
       .details =
           "Asks first. Starts the same nodes, with their disks, and then their services and "
           "the autoscaler. It makes no cluster that does not exist.",
       .flags =
           Flags{yes_flag(),
                 take_over_flag(),
                 {"no-autoscaler", 0, "", "Run no autoscaler on the head"},
                 {"use-normal-shells", 0, "", "Run commands without the user's start-up files"},
                 lock_timeout_flag()} +
           variable_flags() + file_flags(),
       .run = start},
      {.name = "scale",
       .arguments = "CLUSTER TYPE=N...",
       .summary = "Set the number of workers of some types",
       .details = "Within the file's limits. Where there is one type of worker, N alone will do. "
                  "Workers that are not ready or are idle are removed first.",
       .flags = Flags{yes_flag(), lock_timeout_flag()} + file_flags(),
       .run = set_counts},
  };
}

}  // namespace clusterhost::cli
