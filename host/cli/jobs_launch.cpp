#include <set>

#include "cli/command_text.hpp"
#include "cli/job_report.hpp"
#include "cli/jobs.hpp"
#include "cli/task_access.hpp"
#include "cli/time_flag.hpp"
#include "cli/variable_flags.hpp"
#include "config/variables.hpp"
#include "fleet/guards.hpp"
#include "jobs/output_path.hpp"
#include "jobs/selection.hpp"
#include "jobs/submission.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"
#include "sync/mounts.hpp"
#include "task/node_mounts.hpp"
#include "task/translation.hpp"

namespace clusterhost::cli {
namespace {

using jobs::Controller;
using jobs::Job;

/// Whether the user, as opposed to a default, has left room for more workers than the minimum.
bool asks_to_scale(const ClusterFile& file) {
  long least = 0;
  long most = 0;
  bool is_written = file.positions.contains({"max_workers"});
  for (const auto& [name, type] : file.spec.node_types) {
    least += type.min_workers;
    most += type.max_workers;
    is_written =
        is_written || (type.max_workers > type.min_workers &&
                       file.positions.contains({"available_node_types", name, "max_workers"}));
  }
  return is_written && std::min<long>(most, file.spec.max_workers) > least;
}

void check_job(const Cluster& cluster, const ClusterFile& file, const jobs::Order& order) {
  const ClusterSpec& spec = cluster.spec();
  if (cluster.can().desired_state) {
    throw UsageError(
        fmt::format("the {} provider cannot give a job a cluster of its own", spec.provider_type),
        "run the command on the manager's cluster, with `clusterhost exec`");
  }
  if (cluster.can().bootstrap || cluster.can().client_key) {
    throw UsageError(
        fmt::format("the {} provider cannot run managed jobs: its nodes would not admit the "
                    "controller, or it needs a bootstrap that the controller cannot run",
                    spec.provider_type),
        "run the command with `clusterhost exec --start`");
  }
  if (cluster.can().shares_computer) guard_command(order.command);
  if (cluster.can().reuses_machines && !order.task) warn_of_tmux(order.command);
  for (const auto& mount : spec.mounts) mount_transfer(mount, mount.target, spec.rules_for(mount));
  int least = 0;
  for (const auto& [name, type] : spec.node_types) least += type.min_workers;
  if (asks_to_scale(file)) {
    log::warning(
        "a job's cluster does not autoscale: it gets the head and {}\nraise min_workers for more",
        counted(least, "worker"));
  }
}

void check_outputs(const Cluster& cluster, const jobs::Outputs& outputs,
                   const std::vector<jobs::Member>& members) {
  const std::string home = home_dir() / "";
  std::set<std::string> taken;
  Job job;
  for (const jobs::Member& member : members) {
    ++job.id;
    job.variation = member.variation;
    for (const jobs::OutputPath& path : jobs::output_paths(outputs, job)) {
      const bool is_in_home = path.on_node.starts_with('~');
      if (!taken.insert(path.on_node).second && is_in_home && cluster.can().shares_hosts) {
        throw UsageError(
            fmt::format("the sweep's jobs share a home, and would all write to {}", path.on_node),
            "give each a path of its own, such as --output 'out-$CLUSTERHOST_JOB_ID'");
      }
      if (job.id > 1 || !path.on_node.starts_with(home)) continue;
      log::warning("--output {} is in this computer's home\nfor the node's home, write --output {}",
                   path.on_node, shell_quote(path.on_node.substr(home.size())));
    }
  }
}

jobs::Outputs outputs_from(const Invocation& call) {
  jobs::Outputs outputs{.paths = call.all("output")};
  for (const char* flag : {"output-interval", "output-limit"}) {
    if (call.has(flag) && outputs.paths.empty())
      throw UsageError(fmt::format("--{} needs --output PATH", flag));
  }
  outputs.interval_seconds = call.number("output-interval", 1).value_or(outputs.interval_seconds);
  if (const auto megabytes = call.number("output-limit", 1))
    outputs.most_bytes = *megabytes * std::uintmax_t{1'000'000};
  return outputs;
}

/// What the command line alone says.
jobs::Order order_from(const Invocation& call) {
  jobs::Order order{.name = call.text("name").value_or(fs::path(call.arguments.front()).stem()),
                    .max_restarts = call.number("max-restarts").value_or(0)};
  order.all_nodes = call.has("all-nodes");
  order.outputs = outputs_from(call);
  order.max_recoveries = call.number("max-recoveries").value_or(order.max_recoveries);
  if (const auto text = call.text("timeout")) order.timeout_s = parse_time("--timeout", *text);
  return order;
}

/// `variables` are the file's and the flags'. Those that a sweep varies are left to each of its
/// jobs.
Variables common_variables(const Invocation& call, Variables variables,
                           const jobs::Variation& varied) {
  for (const auto& [name, value] : varied) {
    if (const auto flaw = flaw_of_variable(name, {value}); !flaw.empty())
      throw UsageError("--each: " + flaw);
    const auto other = variables.extract(name);
    if (other && other.mapped().is_secret)
      throw UsageError(
          name +
          " is a secret, so it cannot be given with --each, whose values `jobs queue` shows");
    const auto is_named = [&](const std::string& env) {
      return (env + "=").starts_with(other.key() + "=");
    };
    if (other && std::ranges::any_of(call.all("env"), is_named))
      throw UsageError("both --each and --env give " + name, "keep one of them");
  }
  require_values(variables);
  return variables;
}

/// A launch while it is being put together.
struct Launch {
  jobs::Preferences preferences;
  std::vector<jobs::Member> members;
  jobs::Order order;
  std::vector<jobs::OpenCandidate> candidates;
};

void take_cluster_file(const Invocation& call, ClusterFile file, Launch& launch) {
  auto& [preferences, members, order, candidates] = launch;
  auto cluster = open_provider(call, file, false);
  report_diagnostics(file);
  refuse_flags(call, {task_provider_flag()}, "a cluster file");
  if (call.arguments.size() == 1)
    throw UsageError("CMD... is missing", "usage: clusterhost jobs launch FILE CMD...");
  order.command = command_text({call.arguments.begin() + 1, call.arguments.end()});
  if (trim(order.command).empty()) throw UsageError("CMD is empty");
  check_job(*cluster, file, order);
  check_outputs(*cluster, order.outputs, members);
  const Variables variables = overlaid(cluster->spec().variables, given_variables(call, *cluster));
  if (cluster->can().self_setup && (!variables.empty() || call.has("each"))) {
    throw UsageError("this provider's nodes set themselves up, so a job can have no variables",
                     "set them in the command, or where the nodes are defined");
  }
  order.variables = common_variables(call, variables, members.front().variation);
  candidates.push_back({.file = file, .cluster = std::move(cluster)});
  jobs::vet(preferences, candidates);
  preferences.file = std::move(file);
}

/// On a provider whose jobs all have one home, each launch needs a directory of its own.
std::string directory_for(const task::Task& task, const task::Candidates& found,
                          const jobs::Order& order) {
  std::string usual(task::usual_directory);
  const auto shares_home = [](const task::Candidate& candidate) {
    return candidate.can.shares_hosts && !candidate.can.shares_computer;
  };
  const auto shared = std::ranges::find_if(found.ranked, shares_home);
  if (shared == found.ranked.end()) return usual;
  if (!task::names_workdir(task, order.outputs.paths))
    return fmt::format("sky_jobs/{}/{}", order.cluster, usual);
  log::warning(
      "on {}, all your jobs that name {} share that directory, and overwrite each other's files\n"
      "use relative paths or $PWD, and each launch gets a directory of its own",
      shared->region_label(), task::remote_workdir);
  return usual;
}

/// What the flags have not settled.
void order_task(const Invocation& call, const task::Task& task, const task::Candidates& found,
                Launch& launch) {
  jobs::Order& order = launch.order;
  if (!call.has("name") && !task.name.empty()) order.name = task.name;
  order.command = trim(task.run).empty() ? "# the task has only a setup" : task.run;
  order.task = task::execution_of(task);
  order.task->job_count = static_cast<int>(launch.members.size());
  order.outputs.directory = order.task->directory = directory_for(task, found, order);
  const auto has_hosts = [](const task::Candidate& each) { return each.offer.group_size > 1; };
  order.all_nodes =
      order.all_nodes || task.num_nodes > 1 || std::ranges::any_of(found.ranked, has_hosts);
  if (!call.has("max-restarts")) order.max_restarts = task.recovery.max_restarts;
  order.recover_on_exit_codes = task.recovery.exit_codes;
  if (task.recovery.retries_same_place) order.recovery = Recovery::same_place_first;
}

/// A provider without `configure` makes the controller like the model's head, which must then not
/// be the task's machine.
ClusterFile controller_model(const task::Candidate& candidate, const ClusterFile& translated) {
  if (candidate.can.configure) return translated;
  ClusterFile model = *candidate.file;
  model.resolved["provider"] = model.spec.provider = candidate.provider;
  model.resolved["auth"] = candidate.auth;
  return model;
}

/// The jobs of a sweep share their mounts, so each would get those of the file's own value.
void refuse_varied_paths(const ClusterFile& document, const task::Task& task,
                         const jobs::Variation& varied) {
  const Json mounts = task::resolved(task).at("file_mounts");
  for (const auto& [name, value] : varied) {
    const Variables other =
        overlaid(task.variables, {{name, {.value = random_token(), .is_from_flag = true}}});
    if (task::resolved(task::read_task(document, other).task).at("file_mounts") == mounts) continue;
    throw UsageError(
        fmt::format("--each cannot vary {}, since a path of the task's files has it", name),
        fmt::format("launch a job for each value, with --env {}=VALUE", name));
  }
}

void tell_first_choice(const task::Candidates& found,
                       const std::vector<jobs::OpenCandidate>& kept) {
  const auto first = std::ranges::find(found.ranked, kept.front().name, &task::Candidate::label);
  const std::optional<double> price = first->cost.per_hour;
  log::info("The task goes to {}, at {}.{}", kept.front().name,
            price ? dollars_text(price) + " an hour" : "an unknown price",
            kept.size() > 1
                ? fmt::format(" If that has no room, it has {}; `clusterhost plan` lists them.",
                              counted(kept.size() - 1, "other choice"))
                : "");
}

void take_task(const Invocation& call, const ClusterFile& document, Launch& launch) {
  auto& [preferences, members, order, candidates] = launch;
  if (call.arguments.size() > 1)
    throw UsageError("a task has its own `run`, and takes no CMD", "give it values with --env");
  task::TaskFile file = read_task_file(call, document);
  const task::SearchOptions options = check_task(call, file);
  order.variables = common_variables(call, file.task.variables, members.front().variation);
  refuse_varied_paths(document, file.task, members.front().variation);
  task::Candidates found = task::find_candidates(file.task, options);
  order_task(call, file.task, found, launch);

  std::map<std::string, ClusterFile> models;
  bool is_on_this_computer = false;
  for (TaskCluster& each :
       open_candidates(call, file, found, order.cluster, order.outputs.directory)) {
    check_job(*each.cluster, each.file, order);
    check_outputs(*each.cluster, order.outputs, members);
    is_on_this_computer = is_on_this_computer || each.cluster->can().shares_computer;
    models.emplace(each.candidate.label(), controller_model(each.candidate, each.file));
    candidates.push_back({.name = each.candidate.label(),
                          .region = each.candidate.region_label(),
                          .file = std::move(each.file),
                          .cluster = std::move(each.cluster)});
  }
  jobs::vet(preferences, candidates);
  if (is_on_this_computer) forget_secrets(order.variables);
  preferences.file = options.provider_file.value_or(models.at(candidates.front().name));
  tell_first_choice(found, candidates);
}

Launch launch_from(const Invocation& call) {
  Launch launch{.preferences = jobs::read_preferences(call.all("plugin"))};
  for (auto& variation : jobs::expand_sweep(call.all("each")))
    launch.members.push_back(
        {launch.preferences.job_prefix() + random_token().substr(0, 8), std::move(variation)});
  launch.order = order_from(call);
  launch.order.cluster = launch.members.front().cluster;
  launch.order.patience = launch.preferences.settings.controller.patience;
  const ClusterFile file =
      read_named_file(call.arguments.front(), launch.preferences.plugins, {launch.order.cluster});
  file.task_document ? take_task(call, file, launch) : take_cluster_file(call, file, launch);
  // Release 1.0 took such a name, and so it is not refused.
  if (jobs::is_id(launch.order.name)) {
    log::warning(
        "`jobs cancel {0}` and the like will mean the job with the id {0}, and not this one\n"
        "give a --name with a letter in it, or give those commands this job's id",
        launch.order.name);
  }
  return launch;
}

int launch(const Invocation& call) {
  auto [preferences, members, order, candidates] = launch_from(call);
  const bool is_sweep = call.has("each");
  const std::string subject = is_sweep ? fmt::format("the sweep {} of {}", printable(order.name),
                                                     counted(members.size(), "job"))
                                       : "the job " + printable(order.name);
  Controller controller(preferences);
  if (const auto head = controller.head()) {
    require_match(preferences, controller.site(), *head);
    confirm(call, fmt::format("Launch {}?", subject));
  } else {
    controller.report_orphans();
    const jobs::Size size = choose_size(preferences, controller.site());
    log::info("The job needs a controller, {}: {}", preferences.name(),
              describe(controller.site(), size));
    confirm(call, is_sweep ? fmt::format("Launch it, and {}?", subject) : "Launch both?");
    controller.create(size);
  }
  controller.visit();
  const std::vector<Job> jobs = submit(controller, std::move(candidates), order, members);

  std::string ids;
  for (const Job& job : jobs) ids += fmt::format("{}\n", job.id);
  if (!call.has("json")) print_verdict(ids);
  if (!call.has("detach"))
    return is_sweep ? await(call, controller, jobs) : show_logs(call, controller, jobs, true);
  if (is_sweep) {
    if (call.has("json")) print_jobs_json(jobs);
    log::info("{} is with the controller; `clusterhost jobs queue` shows it", subject);
  } else {
    if (call.has("json")) print_json(job_json(jobs.front()));
    log::info("{} is with the controller; `clusterhost jobs logs {} --follow` shows it",
              jobs.front().label(), jobs.front().id);
  }
  return 0;
}

}  // namespace

Subcommand jobs_launch_command() {
  return {
      .name = "jobs launch",
      .arguments = "FILE [CMD...]",
      .summary = "Run a task or a command on a cluster of its own, and recover it",
      .details =
          "FILE is a task file, or a cluster file that is followed by -- and CMD. A task runs in "
          "the first place that has room, of those that `plan` lists.\n"
          "Starts or reuses the controller, hands it the file with a "
          "snapshot of its mounts, and prints the job's id. The controller launches the "
          "cluster, runs CMD on its head, does both again if a node is lost, and removes the "
          "cluster at the end. CMD sees CLUSTERHOST_JOB_ID and CLUSTERHOST_JOB_ATTEMPT.\n"
          "Follows the output and exits with the job's status. Ctrl-C only detaches.",
      .flags =
          Flags{
              yes_flag(),
              task_provider_flag(),
              {"name", 0, "NAME", "What to call the job (the task's name, or the file's)"},
              {"detach", 'd', "", "Return once the controller has the job"},
              {"all-nodes", 'A', "", "Run CMD on every node, each with its CLUSTERHOST_NODE_RANK"},
              {"max-restarts", 0, "N", "Run a command that fails up to N more times (0)"},
              {"max-recoveries", 0, "N", "Recover from lost nodes up to N times (20)"},
              {"timeout", 0, "TIME",
               "Fail the job this long after its launch, such as 90s, 30m or 2h"},
              {"each", 0, "NAME=A,B,...", "Launch a job for each value of this variable"},
              {"output", 0, "PATH", "Save this file or directory, and restore it after a recovery"},
              {"output-interval", 0, "SECONDS", "The time between saves (300)"},
              {"output-limit", 0, "MB", "The most that the saved files may take (10000)"}} +
          variable_flags(),
      .run = launch};
}

}  // namespace clusterhost::cli
