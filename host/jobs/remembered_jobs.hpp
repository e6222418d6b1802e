#pragma once

#include "jobs/site.hpp"

namespace clusterhost::jobs {

/// The clusters of the jobs that this computer has handed to one controller, until each job is seen
/// to be over. If the controller is lost, nothing else knows of them.
class RememberedJobs {
 public:
  RememberedJobs(fs::path dir, const Preferences& preferences)
      : dir_(std::move(dir)), preferences_(preferences) {}

  /// A task has no `file`, but only its records in the user's list.
  void add(const std::string& cluster, const fs::path& file);
  /// A cluster that has nodes left stays in the user's list, as an orphan.
  void forget(const std::string& cluster, bool has_nodes = false);
  /// For those that an earlier release has remembered, which had no such list.
  void add_to_users_list() const;
  /// Warns of each cluster that may still have nodes. It forgets the others, unless the controller
  /// `may_be_elsewhere`.
  void report_orphans(bool may_be_elsewhere);

 private:
  fs::path dir_;
  const Preferences& preferences_;
};

}  // namespace clusterhost::jobs
