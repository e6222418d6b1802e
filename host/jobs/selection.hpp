// Which jobs a user's words mean. A colleague's count only where none of the user's own would.
#pragma once

#include "jobs/store.hpp"

namespace clusterhost::jobs {

/// False for a job of release 1.0, which may be anybody's.
bool is_colleagues(const Job& job);

/// Such a word is never taken for a name.
bool is_id(const std::string& word);

/// The jobs that `words` name among `all`, each once, in the order of the words. A word is an id,
/// or else the name of a job or a sweep. A name that was used several times means its latest
/// launch. Throws if a word names nothing, or if an earlier launch of that name is still active.
std::vector<Job> select_jobs(const std::vector<Job>& all, const Strings& words);

/// Whether `word` has the form of an id, or is the name of any of `jobs`.
bool could_name_job(const std::vector<Job>& jobs, const std::string& word);

/// The jobs of the latest launch, and of all launches that still have an active one.
std::vector<Job> current_jobs(std::vector<Job> jobs);

}  // namespace clusterhost::jobs
