// Fills in what a cluster file leaves out: subnets, addresses and the head's service account.
#pragma once

#include "firewall.hpp"

namespace clusterhost::gcp {

sdk::NodeConfigs prepare_cluster(Api& api, Firewall& firewall, const sdk::PrepareRequest& request);

/// The properties of the instance template that a config names, or null.
Json template_of(Api& api, const Json& config);

}  // namespace clusterhost::gcp
