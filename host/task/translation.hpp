// A task on one candidate, as an ordinary cluster file. Its scripts and variables are no part of
// that: they are the same for all candidates, and go with the job. See execution.hpp.
#pragma once

#include "task/candidates.hpp"
#include "task/execution.hpp"

namespace clusterhost::task {

/// A new launch of the task, in its usual directory.
Execution execution_of(const Task& task);

/// The cluster of the task's nodes, with its mounts and without Ray. It has an error for whatever
/// the candidate cannot do, at the key of the task's file that asks for it. `directory` is that of
/// the Execution.
ClusterFile translate(const Task& task, const Candidate& candidate, const std::string& cluster_name,
                      const std::string& directory, const RuleSource& rules);

/// The key of the task's file that has led to a key of its translation. Empty for one of the
/// place's own.
Strings origin_of(const Strings& path, const Candidate& candidate);

/// Reports each script of the task's that could harm other work. See fleet/guards.hpp.
void guard_scripts(const Task& task, const sdk::Capabilities& can, ClusterFile& file);

}  // namespace clusterhost::task
