#pragma once

#include "reconcile/executor.hpp"
#include "scale/decision.hpp"
#include "scale/source.hpp"

namespace clusterhost::scale {

/// What the autoscaler remembers of nodes and node types: which are sound, which are given up, and
/// which types have to rest. Once it is made, nothing here waits.
class WorkerPool {
 public:
  /// The executor's nodes as the decision takes them.
  struct View {
    Situation situation;
    std::vector<std::vector<Node>> members;  ///< Of each unit.
    std::map<std::string, int> live;         ///< Units by type, as the planner counts them.
    struct Casualty {
      std::size_t unit;
      std::string reason;
    };
    std::vector<Casualty> casualties;  ///< Units that will never take work again.
  };

  WorkerPool(Cluster& cluster, Executor& executor, const std::map<std::string, int>& floors,
         std::function<void(const std::string&)> on_failure);

  View view(const Load& load);
  /// Takes in the executor's failures, and with `retry` lets it try again what has rested enough.
  void tend(bool retry);
  /// Has the executor remove these hosts. With `at_fault`, that counts against a new node's type.
  void give_up(const std::vector<Node>& hosts, const std::string& reason, bool at_fault);
  /// Why, for each type that cannot be launched now.
  std::map<std::string, std::string> resting();

 private:
  using Known = Observer::Known;

  struct Track {
    bool is_new = false;  ///< We have seen it come, and it has not taken work yet.
    bool has_served = false;
    std::optional<Clock::time_point> joined_at;
    std::optional<Clock::time_point> missed_since;  ///< By Ray.
    std::optional<Clock::time_point> retry_at;
    int failures = 0;
    int setup_failures = 0;
    std::optional<Goal::Dismissal> unwanted;
  };
  struct Health {
    int refusals = 0;
    int bad_setups = 0;
    bool has_worked = false;
    std::optional<Clock::time_point> rests_until;
  };

  Track& track(const Known& known);
  void add_host(View& view, std::size_t index, const Known& known, const Matching& matching);
  std::string fault(const Known& known, const Matching& matching);
  void learn(const Node& node, const RayNode& ray_node);
  void tend_node(Known& known, bool retry);
  void rest(const std::string& type, const Error& why, std::optional<Duration> delay);
  void publish();

  Cluster& cluster_;
  Executor& executor_;
  std::function<void(const std::string&)> on_failure_;
  SourceKind source_;
  std::map<std::string, Offer> offers_;
  std::map<std::string, Track> tracks_;  ///< By instance.
  std::map<std::string, Health> health_;
  bool has_looked_ = false;
};

}  // namespace clusterhost::scale
