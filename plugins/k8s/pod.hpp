// What a pod's status and manifest say about it as a node.
#pragma once

#include <optional>

#include "object.hpp"

namespace clusterhost::k8s {

/// The container that is the node: the first. Null if the pod or template has none.
const Json& main_container(const Json& pod);

/// All of a node but its tags.
sdk::Node read_pod(const Json& pod);

/// The number that "1500m", "3Gi" or 2 stands for.
std::optional<double> quantity(const Json& value);

/// CPU, GPU, TPU and memory from a container's limits, or else its requests, rounded up.
sdk::Resources container_resources(const Json& container);

}  // namespace clusterhost::k8s
