#include "ops/down.hpp"

#include "cli/help.hpp"
#include "cli/jobs.hpp"
#include "config/type_names.hpp"
#include "fleet/recorder.hpp"
#include "fleet/saved_copy.hpp"
#include "ops/listing.hpp"
#include "support/log.hpp"

namespace clusterhost::cli {
namespace {

void show_plan(const Cluster& cluster, const std::vector<Action>& actions, bool stops) {
  std::vector<Strings> rows;
  for (const auto& action : actions) {
    rows.push_back({"", action.keeps_disk ? "stop" : "terminate",
                    (action.head ? "head " : "worker ") + action.node, shown_type(action.type)});
    if (stops && !action.keeps_disk) rows.back().push_back(action.reason + ", so its disk is lost");
  }
  if (!rows.empty()) {
    std::string text = table(rows);
    text.pop_back();
    log::info("Plan for the cluster {}:\n{}", cluster.spec().name, text);
  }
}

std::string place_of(const Cluster& cluster) {
  const ClusterSpec& spec = cluster.spec();
  const std::string settings = plain_settings(
      cluster.recorder ? cluster.recorder->draft().copy.at("provider") : spec.provider);
  return settings.empty() ? spec.provider_type
                          : fmt::format("{} ({})", spec.provider_type, settings);
}

/// Only `controller down` knows what would be lost with it.
int down_controller(Invocation call, Cluster& named, const ClusterRecord& record) {
  call.flags["provider"] = {record.handle()};
  named.list();
  const auto head = find_controller(call)->head();
  if (head.has_value() != named.head().has_value() ||
      (head && instance_of(*head) != instance_of(named.head().value_or(Node{})))) {
    throw Error(
        record.name + " is a controller, but not the one that your settings name",
        std::string(
            "put its settings back under jobs.controller, and run `clusterhost controller down`") +
            (record.is_discovered ? "; or give --take-over to remove it even if it has active jobs"
                                  : ""));
  }
  return std::ranges::find(all_commands(), "controller down", &Subcommand::name)->run(call);
}

/// Only its name gives away a controller that was discovered, or is named with a file. True if
/// `controller down` is to remove it.
bool check_found_controller(const Invocation& call, const ClusterRecord& record, bool is_removal) {
  constexpr std::string_view prefix = "jobs-controller-";
  if (!record.name.starts_with(prefix)) return false;
  if (!record.is_discovered) {
    if (record.is_controller) return false;
    log::warning(
        "{} is the name of a controller, and this does not check for active jobs\n"
        "`clusterhost controller down` does",
        record.name);
    return false;
  }
  if (call.has("take-over")) {
    log::warning(
        "{} is a controller, and --take-over does not check for active jobs\n"
        "their clusters would stay; `clusterhost list --discover` shows them as job-{}-*",
        record.name, record.name.substr(prefix.size()));
    return false;
  }
  if (is_removal && record.name == jobs::read_preferences(call.all("plugin")).name()) return true;
  throw Error(record.name + " is a controller, whose jobs may need it",
              "--take-over goes ahead without asking it");
}

int take_down(const Invocation& call, Goal::Down goal) {
  const auto cluster = open_cluster(call);
  const std::string& name = cluster->spec().name;
  const ClusterRecord role = cluster->recorder ? cluster->recorder->draft() : ClusterRecord();
  const bool is_removal = !call.has("workers-only") && !goal.resumable;
  if (check_found_controller(call, role, is_removal) || (role.is_controller && is_removal))
    return down_controller(call, *cluster, role);
  const bool is_of_job = !role.controller.empty();
  if (is_of_job && goal.resumable) {
    throw UsageError(name + " is a job's cluster, which its controller would replace",
                     "`clusterhost jobs cancel` ends the job");
  }
  if (is_of_job) {
    log::info(
        "this is a job's cluster: if its controller runs, `jobs cancel` keeps it from coming back");
  }
  goal.purge = goal.purge || is_of_job;
  const Outcome result = ops::down(
      *cluster, {.goal = goal,
                 .workers_only = call.has("workers-only"),
                 .takes_over = call.has("take-over"),
                 .lock_timeout = lock_timeout(call),
                 .is_approved = call.has("yes"),
                 .show = [&](const auto& actions) { show_plan(*cluster, actions, goal.resumable); },
                 .confirm = [&](const auto& question) { confirm(call, question); }});
  const bool was_found = !result.terminated.empty() || !cluster->nodes().empty();
  if (!was_found) ops::warn_of_left_behind(*cluster);
  const std::string absence = fmt::format(
      "No cluster named {} was found on {}.\n"
      "If it should be there, check its name, the file's provider section and your credentials.",
      name, place_of(*cluster));
  if (call.has("json")) {
    if (!was_found) log::info("{}", absence);
    print_json({{"cluster", name}, {"terminated", result.terminated}, {"stopped", result.stopped}});
  } else if (!was_found) {
    print(printable(absence) + "\n");
  } else if (goal.resumable) {
    print(printable(fmt::format(
        "The cluster {} is stopped: {} stopped, {} terminated.\n"
        "{}. `start` starts it again, and `down --purge` removes it.\n",
        name, result.stopped.size(), result.terminated.size(),
        cluster->can().shares_computer ? "Its files stay" : "Its disks still cost money")));
  } else {
    const std::size_t running = cluster->nodes().size() - result.stopped.size();
    print(printable(fmt::format("The cluster {} {}: {} terminated, {} stopped{}.\n", name,
                                running == 0 ? "is down" : "is smaller", result.terminated.size(),
                                result.stopped.size(),
                                running == 0 ? "" : fmt::format(", {} kept", running))));
  }
  return 0;
}

int down(const Invocation& call) {
  return take_down(call,
                   {.keep_min_workers = call.has("keep-min-workers"), .purge = call.has("purge")});
}

int stop(const Invocation& call) { return take_down(call, {.stop = true, .resumable = true}); }

}  // namespace

Subcommands down_commands() {
  return {
      {.name = "down",
       .aliases = {"teardown"},
       .arguments = "CLUSTER",
       .summary = "Remove the cluster",
       .details = "Asks first. Works from any computer that has the file and the credentials. "
                  "Exits with 1, and names the node, if one remains against the request.",
       .flags =
           Flags{yes_flag(),
                 {"workers-only", 0, "", "Keep the head"},
                 {"keep-min-workers", 0, "", "Keep each type's min_workers"},
                 {"purge", 0, "",
                  "Terminate stopped nodes too, and remove what was made for this cluster alone"},
                 take_over_flag(),
                 lock_timeout_flag()} +
           file_flags(),
       .run = down},
      {.name = "stop",
       .arguments = "CLUSTER",
       .summary = "Power the cluster off, and keep its disks",
       .details =
           "Asks first. A worker that cannot be stopped, such as a spot machine, is named in "
           "the plan and terminated. If the head cannot be stopped, nothing is done.",
       .flags = Flags{yes_flag(), take_over_flag(), lock_timeout_flag()} + file_flags(),
       .run = stop}};
}

}  // namespace clusterhost::cli
