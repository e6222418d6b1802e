#include <unistd.h>

#include <clusterhost/wire.hpp>

#include "cli/jobs.hpp"
#include "fleet/owner.hpp"
#include "jobs/fetch.hpp"
#include "jobs/requests.hpp"
#include "jobs/runner.hpp"
#include "jobs/server.hpp"
#include "jobs/watchdog.hpp"
#include "plugin/discovery.hpp"
#include "plugin/place.hpp"
#include "support/json.hpp"
#include "support/log.hpp"
#include "support/own_disk.hpp"

namespace clusterhost::cli {
namespace {

using jobs::Job;

int controller_status(const Invocation& call) {
  const auto controller = find_controller(call);
  const auto head = controller->head();
  if (!head) {
    call.has("json") ? print_json({{"controller", nullptr}}) : print("There is no controller.\n");
    return 0;
  }
  const jobs::Size size = jobs::Size::of(*head);
  const auto amount = [](double value) { return value > 0 ? Json(value) : Json(); };
  Json shown{{"name", controller->preferences().name()},
             {"node", head->id},
             {"state", sdk::to_string(head->state)},
             {"cloud", controller->site().provider.at("type")},
             {"region", or_null(controller->site().region)},
             {"zone", or_null(head->zone)},
             {"instance_type", or_null(size.instance_type)},
             {"cpus", amount(size.cpus)},
             {"memory", amount(size.memory)},
             {"disk_size", size.disk_size > 0 ? Json(size.disk_size) : Json()},
             {"active_jobs", nullptr}};
  std::string text = fmt::format("The controller {} is {}: node {}, {}.\n",
                                 controller->preferences().name(), sdk::to_string(head->state),
                                 head->id, describe(controller->site(), size, head->zone));
  if (is_ready(*head) && controller->peek()) {
    const auto active = std::ranges::count(controller->queue(), false, &Job::is_over);
    shown["active_jobs"] = active;
    text += fmt::format("It has {}.\n", counted(active, "active job"));
  }
  call.has("json") ? print_json({{"controller", shown}}) : print(printable(text));
  return 0;
}

void require_idle(const std::vector<Job>& jobs, bool force) {
  Strings active;
  for (const Job& job : jobs) {
    if (job.holds_controller(force))
      active.push_back(fmt::format("{} is {}", job.label(), job.state));
  }
  if (active.empty()) return;
  throw Error("the controller has active jobs, so it stays:\n" + join(active, "\n"),
              "wait for them, or run `clusterhost jobs cancel --all`; once removing a job's "
              "cluster has failed, --force goes ahead and leaves that cluster");
}

void warn_of_results(jobs::Controller& controller, const std::vector<Job>& jobs) {
  Strings labels;
  Strings ids;
  for (const Job& job : jobs::unfetched(controller, jobs)) {
    labels.push_back(job.label());
    ids.push_back(std::to_string(job.id));
  }
  if (ids.empty()) return;
  log::warning(
      "the results of {} were never fetched, and go with the controller\n"
      "`clusterhost jobs fetch {}` brings them home",
      abbreviate(join(labels, ", "), 200), join(ids, " "));
}

/// A job may come and end while the user thinks, and then there is more to lose.
void confirm_removal(const Invocation& call, jobs::Controller& controller) {
  for (std::vector<Job> jobs = controller.queue();;) {
    require_idle(jobs, call.has("force"));
    for (const Job& job : jobs) {
      if (job.is_over()) continue;
      log::warning("the cluster {} of {} is not removed yet, and would be left as it is",
                   job.cluster, job.label());
    }
    warn_of_results(controller, jobs);
    name_other_owner(controller.cluster(), own_name());
    confirm(call, "Remove the controller, with its jobs' history, logs and results?");
    if (call.has("yes")) return;
    const std::size_t shown = std::exchange(jobs, controller.queue()).size();
    if (jobs.size() <= shown) return;
    log::warning("{} was launched meanwhile", jobs.back().label());
  }
}

int controller_down(const Invocation& call) {
  const auto controller = find_controller(call);
  const auto head = controller->head();
  if (head) {
    // Only the controller knows whether it has jobs, even if it is stopped.
    try {
      controller->visit();
    } catch (Error& error) {
      error.add_context("so it is not known whether it has active jobs");
      if (!call.has("force")) {
        error.add_context("`clusterhost controller down --force` removes it all the same");
        throw;
      }
      log::warning("{}\ntheir clusters would have names that begin with {}", error.describe(),
                   controller->preferences().job_prefix());
    }
    confirm_removal(call, *controller);
    if (controller->is_equipped()) {
      const Json reply = controller->ask({{"do", "retire"}, {"force", call.has("force")}});
      require_idle(reply.at("jobs"), call.has("force"));
      for (const std::string problem : reply.at("problems")) {
        log::warning(
            "the controller's key may still be authorised on some hosts: {}\n"
            "that lets nobody in, since the private key goes with the controller",
            problem);
      }
    }
    controller->remove(call.has("force"));
    controller->report_orphans();
  } else {
    controller->remove_traces();
  }
  if (call.has("json")) {
    print_json({{"terminated", head ? Json::array({head->id}) : Json::array()}});
  } else {
    print(head ? "The controller is removed.\n" : "There is no controller.\n");
  }
  return 0;
}

int watchdog(const Invocation& call) {
  log::configure({.timestamps = true});
  const fs::path kit = fs::absolute(call.arguments.front()).parent_path();
  jobs::run_watchdog(kit.parent_path(), [&] {
    forget_plugins();
    return open_cluster(call);
  });
  return 0;
}

int work(const Invocation& call) {
  const std::string& verb = call.arguments.at(0);
  const jobs::Layout layout{call.arguments.at(1)};
  log::configure({.timestamps = true});
  set_place(Place::controller);
  own_disk = "the controller's disk";
  if (verb == "serve" || verb == "run") {
    try {
      if (verb == "serve") jobs::serve(layout);
      jobs::run_job(layout, std::stoi(call.arguments.at(2)));
      return 0;
    } catch (const Cancelled&) {
      log::info("asked to stop, as for an update; the next process carries on");
      return 128 + interrupting_signal();
    }
  }
  const auto reply = [&](const Json& json) {
    write_all(verb == "log" ? STDERR_FILENO : STDOUT_FILENO, "\n" + sdk::to_text(json) + "\n");
  };
  try {
    if (verb == "log") {
      jobs::stream_log(layout, parse_object(call.arguments.at(2), "the request"));
    } else {
      std::string request;
      drain(STDIN_FILENO, [&](std::string_view data) { request += data; });
      reply(jobs::answer(layout, parse_object(request, "the request")));
    }
  } catch (const Error& error) {
    reply({{"refusal", error.what()}, {"hint", error.hint()}});
  }
  return 0;
}

}  // namespace

Subcommands controller_commands() {
  return {
      {.name = "controller status",
       .summary = "Show the machine that supervises jobs",
       .details = "Leaves a stopped controller stopped.",
       .flags = {provider_flag()},
       .run = controller_status},
      {.name = "controller down",
       .summary = "Remove that machine, with the jobs' history",
       .details = "Asks first, warns of results that were never fetched, and refuses while jobs "
                  "are active. A stopped controller is started to find that out.",
       .flags = {yes_flag(),
                 {"force", 0, "", "Even if it cannot be asked, or cannot remove a job's cluster"},
                 provider_flag()},
       .run = controller_down},
      {.name = jobs::watchdog_command, .arguments = "FILE", .run = watchdog},
      {.name = jobs::controller_command, .arguments = "VERB DIR [ARGUMENT]", .run = work}};
}

}  // namespace clusterhost::cli
