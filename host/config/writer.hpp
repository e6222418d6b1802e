#pragma once

#include "config/spec.hpp"

namespace clusterhost {

/// A resolved file as YAML that reads back the same, with these mounts in place of its own.
std::string write_cluster_file(Json resolved, const std::vector<Mount>& mounts);

}  // namespace clusterhost
