// Subnets and security groups.
#pragma once

#include "prepare.hpp"

namespace aws {

/// Sets each draft's SubnetIds, in order of preference, and its VPC. Creates nothing.
void choose_subnets(Api& api, Instances& instances, std::vector<Draft>& drafts,
                    const std::string& head_type);
/// Gives the cluster's group to drafts that have none, and adds the rules that it lacks.
void provide_security_groups(Api& api, std::vector<Draft>& drafts, bool read_only);
void remove_security_groups(Api& api, Instances& instances);

}  // namespace aws
