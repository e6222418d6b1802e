#pragma once

#include "fleet/cluster.hpp"
#include "plan/plan.hpp"

namespace clusterhost {

/// The cluster as one run knows it: the provider's listing, corrected by what the run has done but
/// the listing may not show yet, and with what each node says of itself.
class Observer {
 public:
  /// What the run knows of one node.
  struct Known {
    Node node;
    std::optional<Probe> probe;
    Clock::time_point booting_since = Clock::now();
    bool launched = false;  ///< By this run.
    bool started = false;
    bool lacks_capacity = false;
    bool updating = false;
    bool updated = false;
    bool removed = false;
    bool removal_refused = false;
    std::optional<Error> failure;
    bool out_of_reach = false;                                ///< The failure was the connection's.
    std::unique_ptr<Tasks> task = std::make_unique<Tasks>();  ///< Last, so that it ends first.
  };

  Observer(Cluster& cluster, const Goal& goal) : cluster_(cluster), goal_(goal) {}

  /// Lists the nodes, probes those that have not been, and plans.
  Plan plan();
  /// Makes the next `plan` probe again, since someone else may have changed the nodes.
  void distrust_probes();
  void add_launched(const Node& node);
  /// Takes at least the next `hosts` new workers of `type` for this run's, where launches have no
  /// ids.
  void expect(const std::string& type, int hosts) {
    expected_[type] = std::max(expected_[type], hosts);
  }

  /// Null if the last listing lacks it.
  Known* find(const NodeId& id);
  std::map<std::string, Known>& all() { return known_; }

  /// Called for a node that is no longer listed, although the run did not remove it.
  std::function<void(const Known&)> on_vanished;
  /// How long each node has been idle. Asked only when that decides which are removed.
  std::function<std::map<NodeId, double>()> idle_seconds;

 private:
  void list();
  void await_whole_groups();
  void probe();
  std::vector<ObservedNode> observed();

  Cluster& cluster_;
  const Goal& goal_;
  std::map<std::string, Known> known_;  ///< By instance.
  std::map<NodeId, std::string> listed_;
  std::map<std::string, Clock::time_point> incomplete_since_;  ///< By group.
  std::map<std::string, int> expected_;                        ///< Hosts, by type.
  std::optional<std::map<NodeId, double>> idle_;
};

}  // namespace clusterhost
