#pragma once

#include <deque>

#include "reconcile/observer.hpp"

namespace clusterhost::scale {

/// Tells the autoscaler's log what befalls the nodes: which are lost or failing, and why, and which
/// take their places.
class NodeEvents {
 public:
  explicit NodeEvents(Cluster& cluster) : cluster_(cluster) {}

  /// Call it after every round. `floors` are those that `scale` has set.
  void take_in(const NodeStates& nodes, const std::map<std::string, int>& floors);
  /// The nodes are about to be removed on purpose, so their going is no loss.
  void expect_departures();

 private:
  struct Sighting {
    Node node;
    bool is_in_service = false;  ///< It is live, and we have not sent it away.
    bool is_failing = false;
  };

  void tell_expiry(const Node& head);
  void tell_loss(const Node& node, const std::string& why);
  void tell_vanished(const std::vector<Node>& nodes);
  void tell_arrival(const Node& node, const std::map<std::string, int>& floors);

  Cluster& cluster_;
  std::map<std::string, Sighting> seen_;              ///< By instance.
  std::map<std::string, std::deque<NodeId>> missed_;  ///< Lost and not replaced, by type.
  bool has_told_expiry_ = false;
};

}  // namespace clusterhost::scale
