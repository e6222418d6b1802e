// Users' own commands and terminals, of which the source of demand knows nothing.
#pragma once

#include "fleet/cluster.hpp"

namespace clusterhost::scale {

/// The way to a node's host for a user's command. The node notes that as use. A head that is
/// leaving refuses it.
TransportPtr reach_for_user(Cluster& cluster, const Node& node);

/// While it lives, the nodes count as in use. For work that takes many connections, such as a copy.
class KeepAwake {
 public:
  KeepAwake(Cluster& cluster, std::vector<Node> nodes);

  /// Throws if one of them is being removed, so that what is put on it would be lost.
  void require_staying() const;

 private:
  void note_use();

  Cluster& cluster_;
  std::vector<Node> nodes_;
  std::optional<Node> going_;
  Tasks noting_;
};

/// Who is using the head, in a few words, or nothing.
std::string find_user(Cluster& cluster, const Node& head);

struct WorkerUse {
  std::vector<Node> in_use;               ///< Those on which a command is running.
  std::optional<Clock::time_point> last;  ///< When any of them last ran one.
};

/// A worker that does not answer counts as unused, or it would never be removed.
WorkerUse find_commands(Cluster& cluster, const std::vector<Node>& workers);

}  // namespace clusterhost::scale
