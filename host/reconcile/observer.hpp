#pragma once

#include "fleet/cluster.hpp"
#include "plan/plan.hpp"

namespace clusterhost {

/// What one run knows of a node.
struct NodeState {
  /// What the run has done to it, which listings may not show yet.
  enum class Phase {
    observed,
    starting,  ///< It was stopped, and has been told to start.
    no_room,   ///< It is stopped or queued, and another is launched for want of room.
    updating,
    updated,
    failed,
    leaving,  ///< It has been through the removal gate.
    stuck,    ///< It should go, and could not be removed.
  };

  Node node;
  Boxed<Probe> probe;
  Clock::time_point probed_at;
  Phase phase = Phase::observed;
  Clock::time_point since = Clock::now();  ///< When it began to boot, or was last asked to go.
  bool launched = false;                   ///< By this run, which may take it back.

  std::optional<Clock::time_point> queued_since;
  /// It is listed as off, too long after it was told to start for the listing to be merely late.
  bool stays_off = false;

  /// While it is leaving: how, and whether the provider has agreed and has shown that.
  struct Departure {
    Action action;
    bool is_accepted = false;
    bool is_seen = false;
  } departure{};

  /// What has gone wrong since the node last worked.
  struct Trouble {
    std::optional<Error> last;
    bool is_cut_off = false;  ///< The last was a connection that broke or was not answered.
    int failures = 0;
    int setup_failures = 0;  ///< The failures that were not caused by the connection.
    Clock::time_point retry_at;
  } trouble;

  std::unique_ptr<Tasks> task = std::make_unique<Tasks>();  ///< Last, so that it ends first.
};
using Phase = NodeState::Phase;
using NodeStates = std::map<std::string, NodeState>;  ///< By instance.

/// The cluster as one run knows it: the provider's listing, corrected by what the run has done, and
/// with what each node says of itself.
class Observer {
 public:
  struct Options {
    /// Called for a node that is no longer listed, although the run did not remove it.
    std::function<void(const NodeState&)> on_vanished;
    /// How long each node has been idle. Asked only when that decides which are removed.
    std::function<std::map<NodeId, double>()> idle_seconds;
  };

  Observer(Cluster& cluster, const Goal& goal, Options options)
      : cluster_(cluster), goal_(goal), options_(std::move(options)) {}

  void list();
  /// Probes the nodes that have not been, and plans.
  Plan plan();
  /// Makes the next `plan` probe again, since someone else may have changed the nodes.
  void distrust_probes();
  /// The same for the probes that are older than `age`. False if there is none.
  bool distrust_probes_older_than(Duration age);
  void add_launched(const Node& node);
  /// For providers whose launches return no ids: counts at least the next `hosts` new workers of
  /// `type` as launched by this run.
  void expect(const std::string& type, int hosts) {
    expected_[type] = std::max(expected_[type], hosts);
  }

  /// Null if the last listing lacks it.
  NodeState* find(const NodeId& id);
  NodeStates& all() { return states_; }
  const NodeStates& all() const { return states_; }

 private:
  void correct(NodeState& state, Node listed) const;
  void await_whole_groups();
  void probe();
  std::vector<ObservedNode> observed();

  Cluster& cluster_;
  const Goal& goal_;
  Options options_;
  NodeStates states_;
  std::map<NodeId, std::string> listed_;
  std::map<std::string, Clock::time_point> incomplete_since_;  ///< By group.
  std::map<std::string, int> expected_;                        ///< Hosts, by type.
  std::optional<std::map<NodeId, double>> idle_;
};

}  // namespace clusterhost
