#include "cli/job_report.hpp"

#include <unistd.h>

#include "fleet/cost.hpp"
#include "jobs/rank_lines.hpp"
#include "jobs/selection.hpp"
#include "support/log.hpp"

namespace clusterhost::cli {
namespace {

using jobs::Controller;
using jobs::Job;

/// About an hour's worth, for a command that is to last as long as its job.
constexpr int tries_while_following = 120;

std::string age(std::time_t seconds) {
  if (seconds < 120) return fmt::format("{} s", std::max<std::time_t>(seconds, 0));
  return seconds < 7200 ? fmt::format("{} min", seconds / 60) : fmt::format("{} h", seconds / 3600);
}

/// Release 1.0 kept no time.
bool has_run_time(const Job& job) { return !job.command.empty(); }

std::string shown_command(const Job& job) {
  std::string text;
  for (const auto& [name, value] : job.variation) text += fmt::format("{}={} ", name, value);
  return job.command.empty() ? "unknown" : abbreviate(text + job.command, 60);
}

std::string shown_cost(const Job& job, std::time_t now) {
  const bool has_had_no_node = has_run_time(job) && !job.usage.spent && job.attempt == 0;
  return has_had_no_node ? "-" : dollars_text(job.usage.cost(now));
}

std::string shown_reason(const Job& job) {
  if (job.saves.problem.empty() || !job.outcome.empty()) return job.reason;
  return fmt::format("{}{}its last save failed: {}", job.reason, job.reason.empty() ? "" : "; ",
                     job.saves.problem);
}

Json candidates_json(const Job& job) {
  Json list = Json::array();
  for (const jobs::Itinerary::Stop& stop : job.itinerary.stops) {
    if (stop.name.empty()) continue;
    list.push_back({{"name", stop.name},
                    {"answer", or_null(stop.answer)},
                    {"answered_at", stop.answered_at == 0 ? Json() : Json(stop.answered_at)},
                    {"may_hold_nodes", stop.may_hold_nodes && !job.is_over()},
                    {"removal_problem", job.is_over() ? Json() : or_null(stop.removal_problem)}});
  }
  return list;
}

/// Empty unless the job is active, and one of them has answered.
std::string candidates_table(const Job& job, std::time_t now) {
  const auto& stops = job.itinerary.stops;
  const auto is_silent = [](const auto& stop) { return stop.name.empty() || stop.answer.empty(); };
  if (job.is_over() || std::ranges::all_of(stops, is_silent)) return "";
  std::vector<Strings> rows;
  for (const jobs::Itinerary::Stop& stop : stops) {
    Strings facts;
    if (job.itinerary.is_there && rows.size() == job.itinerary.current) {
      facts.push_back("the job is here");
    } else if (stop.may_hold_nodes && stop.removal_problem.empty()) {
      facts.push_back("its nodes are being removed");
    }
    if (!stop.answer.empty())
      facts.push_back(fmt::format("{} ago: {}", age(now - stop.answered_at), stop.answer));
    if (!stop.removal_problem.empty())
      facts.push_back("it may still hold nodes: " + stop.removal_problem);
    rows.push_back({"  " + stop.name, facts.empty() ? "not tried" : join(facts, "; ")});
  }
  return fmt::format("\nThe candidates of {}:\n{}", printable(job.label()), table(rows));
}

/// The end is told after the last of the output, and when the cluster is gone.
std::function<void(const Job&)> state_teller() {
  return [shown = std::string(), has_warned = false](const Job& job) mutable {
    has_warned = has_warned || warn_if_unguarded(job);
    if (job.is_over() || (!job.outcome.empty() && job.state == jobs::state::running)) return;
    if (describe(job) != shown) log::info("{}", shown = describe(job));
  };
}

void tell_end(const Job& job) {
  log::write(job.state == jobs::state::succeeded ? log::Level::info : log::Level::error,
             describe(job));
}

int status_of(const std::vector<Job>& jobs) {
  for (const Job& job : jobs) {
    if (job.state != jobs::state::succeeded) return std::max(job.exit_status, 1);
  }
  return 0;
}

int detach(const std::vector<Job>& jobs) {
  if (jobs.size() > 1) {
    log::info("detached; the jobs go on, and `clusterhost jobs queue` shows them");
  } else {
    log::info(
        "detached; job {0} goes on. `clusterhost jobs logs {0} --follow` shows it again, and "
        "`clusterhost jobs cancel {0}` ends it",
        jobs.front().id);
  }
  return 128 + interrupting_signal();
}

/// A job's ranks are known once it has begun.
void require_rank(const Job& job, std::size_t rank) {
  const std::size_t count = std::max<std::size_t>(job.ranks.size(), 1);
  if (job.attempt == 0 || rank < count) return;
  throw UsageError(
      fmt::format("{} has {}, and so no rank {}", job.label(), counted(count, "rank"), rank),
      job.ranks.empty() ? "it was launched without -A" : "the first is 0");
}

Job show_log(const Invocation& call, Controller& controller, const Job& known, bool follow,
             const Sink& output) {
  call.exclusive({"rank", "controller"});
  Controller::LogRequest request{known, follow, call.has("controller"), output};
  const std::size_t rank = call.number("rank").value_or(0);
  require_rank(known, rank);
  jobs::RankFilter filter(rank, output);
  if (call.has("rank") && (known.attempt == 0 || !known.ranks.empty()))
    request.output = std::bind_front(&jobs::RankFilter::feed, &filter);
  if (follow) {
    request.on_state = state_teller();
    request.most_tries = tries_while_following;
  }
  Job job = controller.read_log(request);
  filter.finish();
  require_rank(job, rank);
  if (follow) {
    tell_end(job);
  } else if (job.outcome == jobs::state::failed && job.exit_status < 0 && !request.of_runner) {
    output(printable(describe(job)) + "\n");  // No command has run that could have said why.
  } else if (job.attempt == 0) {
    log::info("{}", describe(job));
  }
  return job;
}

}  // namespace

Json job_json(const Job& job) {
  const std::time_t now = std::time(nullptr);
  const std::optional<double> cost = job.usage.cost(now);
  const Json results{{"saved_at", job.saves.last == 0 ? Json() : Json(job.saves.last)},
                     {"problem", or_null(job.saves.problem)}};
  return {{"id", job.id},
          {"name", job.name},
          {"owner", or_null(job.owner)},
          {"state", job.state},
          {"reason", or_null(job.reason)},
          {"recoveries", job.recoveries},
          {"restarts", job.restarts},
          {"exit_status", job.exit_status < 0 ? Json() : Json(job.exit_status)},
          {"failures", job.failures},
          {"cluster", job.cluster},
          {"place", or_null(job.itinerary.place())},
          {"candidates", candidates_json(job)},
          {"unguarded", or_null(job.unguarded)},
          {"command", or_null(job.command)},
          {"sweep", or_null(job.sweep)},
          {"each", job.variation},
          {"run_seconds", has_run_time(job) ? Json(job.usage.run_time(now)) : Json()},
          {"cost", cost ? Json(*cost) : Json()},
          {"results", job.saves.is_wanted ? results : Json()},
          {"submitted_at", job.submitted},
          {"ended_at", job.is_over() ? Json(job.ended) : Json()}};
}

void print_jobs_json(const std::vector<Job>& jobs) {
  Json list = Json::array();
  for (const Job& job : jobs) list.push_back(job_json(job));
  print_json({{"jobs", list}});
}

std::string describe(const Job& job) {
  const std::string reason = shown_reason(job);
  const std::string place = job.outcome.empty() ? job.itinerary.place() : "";
  return fmt::format("{} {} {}{}{}{}{}", job.label(), job.is_over() ? "has ended:" : "is",
                     job.state, place.empty() ? "" : " on ", place, reason.empty() ? "" : "; ",
                     reason);
}

bool warn_if_unguarded(const Job& job) {
  if (job.unguarded.empty() || !job.outcome.empty()) return false;
  log::warning(
      "the cluster of {} cannot end itself: {}\nif the controller is lost, it runs on until you "
      "remove it; `clusterhost list` then shows it as an orphan",
      job.label(), job.unguarded);
  return true;
}

std::string queue_table(const std::vector<Job>& jobs) {
  const std::time_t now = std::time(nullptr);
  const bool has_places =
      std::ranges::any_of(jobs, [](const Job& job) { return !job.itinerary.place().empty(); });
  const bool is_shared = std::ranges::any_of(jobs, jobs::is_colleagues);
  std::vector<Strings> rows{{"ID", "NAME", is_shared ? "OWNER" : "", "STATE", "AGE", "RUN TIME",
                             "COST", "RECOVERIES", "CLUSTER", has_places ? "PLACE" : "", "COMMAND",
                             "REASON"}};
  std::string details;
  for (const Job& job : jobs) {
    rows.push_back({std::to_string(job.id), abbreviate(job.name, 30), is_shared ? job.owner : "",
                    job.state, age(now - job.submitted),
                    has_run_time(job) ? age(job.usage.run_time(now)) : "unknown",
                    shown_cost(job, now), std::to_string(job.recoveries), job.cluster,
                    job.itinerary.place(), shown_command(job), abbreviate(shown_reason(job), 100)});
    details += candidates_table(job, now);
  }
  return table(rows) + details;
}

int show_logs(const Invocation& call, Controller& controller, std::vector<Job> jobs, bool follow) {
  bool ends_line = true;
  const auto output = [&](std::string_view data) {
    if (!data.empty()) ends_line = data.ends_with('\n');
    call.has("json") ? void(write_all(STDERR_FILENO, data)) : print(data);
  };
  try {
    for (Job& job : jobs) {
      if (jobs.size() > 1)
        output(fmt::format("{}==> {} <==\n", ends_line ? "" : "\n", printable(job.label())));
      job = show_log(call, controller, job, follow, output);
    }
  } catch (const OutputClosed&) {
    return follow ? cut_short_status : 0;
  } catch (const Cancelled&) {
    return detach(jobs);
  }
  if (call.has("json"))
    jobs.size() == 1 ? print_json(job_json(jobs.front())) : print_jobs_json(jobs);
  return follow ? status_of(jobs) : 0;
}

Job await_end(Controller& controller, const Job& job) {
  if (job.is_over()) return job;
  return controller.read_log({.job = job,
                              .follow = true,
                              .of_runner = true,  // That log is the short one.
                              .output = [](std::string_view) {},
                              .on_state = state_teller(),
                              .most_tries = tries_while_following});
}

int await(const Invocation& call, Controller& controller, std::vector<Job> jobs) {
  try {
    for (Job& job : jobs) tell_end(job = await_end(controller, job));
  } catch (const Cancelled&) {
    return detach(jobs);
  }
  if (call.has("json")) print_jobs_json(jobs);
  return status_of(jobs);
}

}  // namespace clusterhost::cli
