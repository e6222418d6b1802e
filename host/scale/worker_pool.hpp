#pragma once

#include "reconcile/observer.hpp"
#include "scale/decision.hpp"
#include "scale/source.hpp"
#include "scale/succession.hpp"

namespace clusterhost::scale {

/// What the autoscaler remembers of nodes: which take work, which never will, and which it has
/// given up. Once it is made, nothing here waits for the provider or a node.
class WorkerPool {
 public:
  /// The nodes as the decision takes them.
  struct View {
    Situation situation;
    std::vector<std::vector<Node>> members;  ///< Of each unit.
    std::map<std::string, int> live;         ///< Units by type, as the planner counts them.
    struct Casualty {
      std::size_t unit;
      std::string reason;
    };
    std::vector<Casualty> casualties;  ///< Units that will never take work again.
    Succession::Steps expiry;
  };

  /// `nodes` are the reconciler's. What the pool concludes of them goes into `goal`.
  WorkerPool(Cluster& cluster, const NodeStates& nodes, Goal& goal,
             const std::map<std::string, int>& floors);

  /// Takes the prices that are cached by now, and has the others asked for.
  void update_prices();
  View view(const Load& load, const std::map<std::string, std::string>& resting);
  /// For a type that `decision` adds to: how many it would add of each alternative's machine.
  std::vector<int> launches_by_alternative(const View& view, const Load& load,
                                           const Decision& decision, const std::string& type) const;
  /// Forgets the nodes that are going or gone. One that is started again counts as new.
  void forget_departed();
  /// Has these hosts removed. With `at_fault`, that counts against a new node's type.
  void give_up(const std::vector<Node>& hosts, const std::string& reason, bool at_fault);
  /// A user's command has run on this node, which is therefore idle only since then.
  void note_use(const Node& node, Clock::time_point at) { track(node).used_at = at; }
  void note_drained(const Unit& unit) { succession_.note_drained(unit); }
  /// Which of the decision's spare units to take out of the queue now. With `waits`, each is kept
  /// for a while first, since demand comes in waves and a place in the queue is hard to regain.
  std::vector<std::size_t> overdue(const View& view, const Decision& decision, bool waits);

 private:
  struct Track {
    bool is_new = false;  ///< We have seen it come, and it has not taken work yet.
    std::optional<Clock::time_point> joined_at;
    std::optional<Clock::time_point> used_at;
    std::optional<Clock::time_point> missed_since;  ///< Since when Ray has not listed it.
  };

  Track& track(const Node& node);
  /// The first choice's, while nothing is known of an alternative's machine.
  const Offer& offer_for(const std::string& type, int choice) const;
  void add_host(View& view, std::size_t index, const NodeState& host, const Matching& matching);
  std::string fault(const NodeState& host, const Matching& matching);
  void learn(const Node& node, const RayNode& ray_node);

  Cluster& cluster_;
  const NodeStates& nodes_;
  Goal& goal_;
  SourceKind source_;
  std::map<std::string, Offer> offers_;
  std::map<std::string, Offer> alternatives_;  ///< By `choice_name`. Only their machines count.
  /// The types whose resources neither the provider nor Ray has told.
  std::set<std::string> unknown_;
  Resources heads_resources_;            ///< As far as the file has them.
  std::map<std::string, Track> tracks_;  ///< By instance.
  Succession succession_;
  std::map<std::string, Clock::time_point> spare_since_;  ///< By the unit's name.
  Clock::time_point prices_due_;
  bool has_looked_ = false;
};

}  // namespace clusterhost::scale
