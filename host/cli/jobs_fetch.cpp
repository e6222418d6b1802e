#include "cli/job_report.hpp"
#include "cli/jobs.hpp"
#include "jobs/fetch.hpp"
#include "jobs/selection.hpp"
#include "support/log.hpp"

namespace clusterhost::cli {
namespace {

using jobs::Job;

/// Takes the last word off if it is DIR: if it names no job that the others have not.
std::optional<fs::path> take_directory(Strings& words, std::vector<Job> all) {
  if (words.size() == 1) return std::nullopt;
  for (const Job& named : select_jobs(all, {words.begin(), words.end() - 1}))
    std::erase_if(all, [&](const Job& job) { return job.id == named.id; });
  if (could_name_job(all, words.back())) return std::nullopt;
  if (words.back().empty()) throw UsageError("DIR is empty");
  const fs::path dir = words.back();
  words.pop_back();
  return dir;
}

[[noreturn]] void fail_for_lack_of_results(const Job& job) {
  const std::string message = job.label() + " has no saved results";
  if (!job.saves.problem.empty()) {
    throw Error(message + ": " + job.saves.problem, job.is_over()
                                                        ? "correct that, and launch it again"
                                                        : "try again after its next save");
  }
  if (!job.saves.is_wanted) throw Error(message, "only a job that is launched with --output has");
  if (job.is_over() && job.attempt == 0) throw Error(message, "its command never started");
  throw Error(message, job.is_over() ? "it wrote nothing to its --output paths"
                                     : "try again after its next save");
}

/// Returns the ranks' folders.
Strings fetch_one(jobs::Controller& controller, const Job& job, const fs::path& dir) {
  Strings folders = fetch_results(controller, job, dir);
  if (folders.empty()) fail_for_lack_of_results(job);
  if (!job.saves.problem.empty()) {
    log::warning("the last save of {} failed, so some of this is from an earlier one: {}",
                 job.label(), job.saves.problem);
  } else if (!job.is_over()) {
    log::info("{} is {}, so this is its latest save", job.label(), job.state);
  }
  return folders;
}

int fetch(const Invocation& call) {
  const auto controller = visit_controller(call);
  const std::vector<Job> all = controller->queue();
  Strings words = call.arguments;
  const std::optional<fs::path> given = take_directory(words, all);
  const std::vector<Job> jobs = select_jobs(all, words);
  Json fetched = Json::array();
  int status = 0;
  for (const Job& job : jobs) {
    const fs::path own = fmt::format("job-{}", job.id);
    const fs::path dir = given && jobs.size() == 1 ? *given : given.value_or("") / own;
    Json& entry = fetched.emplace_back(job_json(job));
    entry.update({{"directory", nullptr}, {"folders", Json::array()}, {"error", nullptr}});
    try {
      if (dir != given && fs::is_symlink(dir))
        throw Error(dir.string() + " is a link, which is not followed", "name another directory");
      const Strings folders = fetch_one(*controller, job, dir);
      entry.update({{"directory", fs::absolute(dir)}, {"folders", folders}});
      if (call.has("json")) continue;
      print_verdict(printable(fmt::format("{}: {} in {}\n", job.label(),
                                          counted(folders.size(), "rank"), dir.string())));
    } catch (const Error& error) {
      if (jobs.size() == 1) throw;
      log::write(log::Level::error, error.describe());
      entry["error"] = error.what();
      status = 1;
    }
  }
  if (call.has("json")) print_json({{"jobs", fetched}});
  return status;
}

}  // namespace

Subcommand jobs_fetch_command() {
  return {.name = "jobs fetch",
          .arguments = "ID... [DIR]",
          .summary = "Bring a job's results to this computer",
          .details =
              "Copies the latest save of its --output paths to DIR/rank-0, DIR/rank-1 and so on, "
              "also while it runs. DIR is job-ID by default. Of several jobs, each goes to "
              "DIR/job-ID. An ID may be the name of a job or a sweep. No file of yours is "
              "overwritten.",
          .flags = {provider_flag()},
          .run = fetch};
}

}  // namespace clusterhost::cli
