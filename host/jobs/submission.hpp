#pragma once

#include "jobs/controller.hpp"

namespace clusterhost::jobs {

/// What the settings would have the controller get. Throws if they would not last.
Credentials credentials_for(const Preferences& preferences, Cluster& cluster);

/// Hands a job to a controller that is being visited. `cluster` is the job's, opened on this
/// computer; `order` has its name, file and command. Once this returns, the job will be run.
Job submit(Controller& controller, Cluster& cluster, Order order);

}  // namespace clusterhost::jobs
