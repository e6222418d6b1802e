// What the commands for jobs and for their controller share.
#pragma once

#include "cli/cluster_access.hpp"
#include "jobs/controller.hpp"

namespace clusterhost::cli {

Flag provider_flag();
/// Finds the controller, and warns of jobs' clusters that a vanished one has left behind.
std::unique_ptr<jobs::Controller> find_controller(const Invocation& call);

}  // namespace clusterhost::cli
