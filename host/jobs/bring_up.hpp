// One try at starting a job's cluster in its current place.
#pragma once

#include "jobs/lease.hpp"
#include "reconcile/outcome.hpp"

namespace clusterhost::jobs {

/// Keeps the job's reason up to date while nodes are queued. If the job has other places to try, a
/// long wait in the queue ends as `no_capacity`.
Outcome bring_up(Cluster& cluster, const Order& order, JobRecord& record, Lease& lease);

/// Turns `outcome` into `no_capacity` if the provider has stopped answering. Both an attempt and
/// the search for a lost node wait for a listing without end, so this is the last moment at which
/// the job can leave such a place.
void require_answer(Cluster& cluster, const Order& order, Outcome& outcome);

}  // namespace clusterhost::jobs
