// One VM or TPU slice, as the host's nodes.
#pragma once

#include "api.hpp"

namespace clusterhost::gcp {

struct Machine {
  bool tpu = false;
  std::string project;
  std::string zone;
  std::string name;
  Json record;  ///< Google's Instance or Node.

  /// A request about this machine. `suffix` names a custom method, such as "/stop".
  Call call(const std::string& method = "GET", const std::string& suffix = {}) const;
  sdk::State state() const;
  /// One for a VM, whose id is its name. One for each host of a slice, with the id "NAME.INDEX".
  std::vector<sdk::Node> nodes() const;
  /// The request that merges tags into its nodes', or nothing if they have them already.
  std::optional<Call> retag(const std::map<sdk::NodeId, sdk::Tags>& changes) const;
};

/// How the names of a cluster's new machines begin.
std::string name_stem(const std::string& cluster);

/// The name of the machine that a node is, or is a host of.
std::string machine_name(const sdk::NodeId& id);

}  // namespace clusterhost::gcp
