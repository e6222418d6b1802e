// Finds out now, rather than from a log that nobody reads, whether the head can use the provider.
#pragma once

#include <clusterhost/types.hpp>

#include "transport/transport.hpp"

namespace clusterhost::scale {

/// What the check prints on the head, when the provider has work pending.
std::string waiting_note(const std::string& message);
/// The line by which it tells that the plugin does not even start, for which no credentials help.
std::string start_fault_note();

/// The line by which it tells of a node that it cannot reach.
std::string unreachable_note(const sdk::Node& node);

/// Where the autoscaler is to run, in words for the user.
struct AutoscalerSite {
  std::string name;
  std::string hint;  ///< For when the provider cannot be used there.
};

/// `program` and `file` are paths on `host`. Shows what the provider waits for there, such as a
/// new grant, and throws if it cannot be used. Returns the nodes that are unreachable from there,
/// each with the reason.
std::map<sdk::NodeId, std::string> check_provider_from(Transport& host, const std::string& program,
                                                       const std::string& file,
                                                       const AutoscalerSite& site);

}  // namespace clusterhost::scale
