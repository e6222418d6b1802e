#include "jobs/selection.hpp"

#include <algorithm>
#include <set>

#include "fleet/owner.hpp"
#include "support/error.hpp"

namespace clusterhost::jobs {
namespace {

bool is_named(const Job& job, const std::string& word) {
  return !word.empty() && (job.name == word || job.sweep == word);
}

/// The same for the jobs of one `jobs launch`.
const std::string& launch_of(const Job& job) {
  return job.first_of_sweep.empty() ? job.cluster : job.first_of_sweep;
}

/// People who share a controller may well choose the same names.
void prefer_own(std::vector<Job>& jobs) {
  if (!std::ranges::all_of(jobs, is_colleagues)) std::erase_if(jobs, is_colleagues);
}

[[noreturn]] void fail_to_find(const std::vector<Job>& all, const std::string& word) {
  Strings names;
  for (const Job& job : all) names.push_back(job.sweep.empty() ? job.name : job.sweep);
  const std::string guess = is_id(word) ? "" : suggestion(word, names);
  throw Error(is_id(word) ? "there is no job " + word : "there is no job named \"" + word + "\"",
              guess.empty() ? "see `clusterhost jobs queue`" : guess);
}

std::vector<Job> named_by(const std::vector<Job>& all, const std::string& word) {
  std::vector<Job> jobs;
  std::ranges::copy_if(all, std::back_inserter(jobs), [&](const Job& job) {
    return is_id(word) ? std::to_string(job.id) == word : is_named(job, word);
  });
  if (jobs.empty()) fail_to_find(all, word);
  prefer_own(jobs);
  const Job latest = jobs.back();
  const auto is_earlier = [&](const Job& job) { return launch_of(job) != launch_of(latest); };
  for (const Job& job : jobs) {
    if (!is_earlier(job) || job.is_over()) continue;
    throw UsageError(fmt::format("\"{}\" could mean job {}, which is {}, or job {}", word, job.id,
                                 job.state, latest.id),
                     "give their ids; see `clusterhost jobs queue`");
  }
  std::erase_if(jobs, is_earlier);
  return jobs;
}

}  // namespace

bool is_colleagues(const Job& job) { return !job.owner.empty() && job.owner != own_name(); }

bool is_id(const std::string& word) {
  return !word.empty() && word.find_first_not_of("0123456789") == std::string::npos;
}

std::vector<Job> select_jobs(const std::vector<Job>& all, const Strings& words) {
  std::vector<Job> jobs;
  std::set<int> ids;
  for (const std::string& word : words) {
    for (Job& job : named_by(all, word)) {
      if (ids.insert(job.id).second) jobs.push_back(std::move(job));
    }
  }
  return jobs;
}

bool could_name_job(const std::vector<Job>& jobs, const std::string& word) {
  return is_id(word) ||
         std::ranges::any_of(jobs, [&](const Job& job) { return is_named(job, word); });
}

std::vector<Job> current_jobs(std::vector<Job> jobs) {
  prefer_own(jobs);
  std::set<std::string> launches;
  for (const Job& job : jobs) {
    if (!job.is_over() || &job == &jobs.back()) launches.insert(launch_of(job));
  }
  std::erase_if(jobs, [&](const Job& job) { return !launches.contains(launch_of(job)); });
  return jobs;
}

}  // namespace clusterhost::jobs
