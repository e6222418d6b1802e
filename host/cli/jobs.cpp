#include "cli/jobs.hpp"

#include "cli/job_report.hpp"
#include "fleet/cluster_record.hpp"
#include "jobs/selection.hpp"

namespace clusterhost::cli {
namespace {

using jobs::Controller;
using jobs::Job;

int queue(const Invocation& call) {
  const auto controller = find_controller(call);
  if (controller->head()) controller->visit();
  const std::vector<Job> jobs = controller->queue();
  if (call.has("json")) {
    print_jobs_json(jobs);
    return 0;
  }
  // The jobs of a sweep would all say the same.
  for (const auto& job : jobs) {
    if (warn_if_unguarded(job)) break;
  }
  print(!jobs.empty()        ? queue_table(jobs)
        : controller->head() ? "No jobs.\n"
                             : "No controller, and so no jobs.\n");
  return 0;
}

int job_logs(const Invocation& call) {
  const auto controller = visit_controller(call);
  return show_logs(call, *controller, select_jobs(controller->queue(), call.arguments),
                   call.has("follow"));
}

int wait_for_jobs(const Invocation& call) {
  const auto controller = visit_controller(call);
  const std::vector<Job> all = controller->queue();
  if (all.empty() && call.arguments.empty())
    throw Error("there is no job to wait for", "`clusterhost jobs launch` starts one");
  return await(call, *controller,
               call.arguments.empty() ? current_jobs(all) : select_jobs(all, call.arguments));
}

std::vector<Job> request_cancel(const Invocation& call, Controller& controller) {
  if (call.has("all")) return controller.ask({{"do", "cancel"}}).at("jobs");
  std::vector<Job> jobs = select_jobs(controller.queue(), call.arguments);
  std::ranges::sort(jobs, {}, &Job::id);
  // The last first, so that none starts in the place of one that was cancelled. And one at a time:
  // to release 1.0, a request without "id" means all jobs.
  for (auto job = jobs.rbegin(); job != jobs.rend(); ++job) {
    if (!job->is_over())
      *job = controller.ask({{"do", "cancel"}, {"id", job->id}}).at("jobs").at(0);
  }
  return jobs;
}

int cancel(const Invocation& call) {
  if (call.has("all") != call.arguments.empty()) throw UsageError("give either an ID or --all");
  const auto controller = visit_controller(call);
  std::vector<Job> jobs = request_cancel(call, *controller);
  std::string report = jobs.empty() ? "No job is active.\n" : "";
  for (Job& job : jobs) report += printable(describe(job = await_end(*controller, job))) + "\n";
  call.has("json") ? print_jobs_json(jobs) : print(report);
  return 0;
}

/// The name follows the user's name and the settings, and either may have changed.
void warn_of_other_controllers(const std::string& name) {
  for (const ClusterRecord& record : load_records()) {
    if (!record.is_controller || record.is_foreign || record.name == name) continue;
    log::warning(
        "there is no controller {}, but this computer knows of {}\n"
        "jobs.controller.name in your settings chooses which one is meant",
        name, record.name);
  }
}

}  // namespace

Flag provider_flag() {
  return {"provider", 0, "FILE", "Look for the controller with this cluster file's provider"};
}

std::unique_ptr<Controller> find_controller(const Invocation& call) {
  jobs::Preferences preferences = jobs::read_preferences(call.all("plugin"));
  if (const auto path = call.text("provider")) {
    preferences.file = read_named_file(*path, preferences.plugins);
    jobs::require_sound(*preferences.file);
  }
  auto controller = std::make_unique<Controller>(std::move(preferences));
  controller->head() ? controller->remembered().add_to_users_list() : controller->report_orphans();
  if (!controller->head()) warn_of_other_controllers(controller->preferences().name());
  return controller;
}

std::unique_ptr<Controller> visit_controller(const Invocation& call) {
  auto controller = find_controller(call);
  if (controller->head()) controller->visit();
  if (controller->is_equipped()) return controller;
  throw Error("there is no controller with jobs",
              "if it was made from another computer, pass --provider FILE");
}

Subcommands jobs_commands() {
  return {
      jobs_launch_command(),
      {.name = "jobs queue",
       .aliases = {"jobs ls", "jobs list"},
       .summary = "List the jobs",
       .details = "Also `jobs ls` and `jobs list`. Starts the controller if it is stopped.",
       .flags = {provider_flag()},
       .run = queue},
      {.name = "jobs logs",
       .arguments = "ID...",
       .summary = "Show a job's output",
       .details = "Of all its attempts. An ID may be the name of a job or a sweep. Starts the "
                  "controller if it is stopped.",
       .flags = {{"follow", 'f', "", "Go on until the job ends, and exit with its status"},
                 {"rank", 0, "N", "Show only what this rank printed, without a prefix"},
                 {"controller", 0, "", "Show what the controller did for the job instead"},
                 provider_flag()},
       .run = job_logs},
      {.name = "jobs wait",
       .arguments = "[ID...]",
       .summary = "Wait for jobs to end, and exit with their status",
       .details = "An ID may be the name of a job or a sweep. Without any, waits for your latest "
                  "launch and your active jobs. The status is that of the first job that "
                  "did not succeed. Ctrl-C only detaches.",
       .flags = {provider_flag()},
       .run = wait_for_jobs},
      jobs_fetch_command(),
      {.name = "jobs cancel",
       .arguments = "[ID...]",
       .summary = "End a job, and remove its cluster",
       .details = "An ID may be the name of a job or a sweep. Waits until the cluster is gone.",
       .flags = {{"all", 'a', "", "Every job that has not ended, also a colleague's"},
                 provider_flag(),
                 {"yes", 'y'}},
       .run = cancel}};
}

}  // namespace clusterhost::cli
