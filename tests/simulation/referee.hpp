#pragma once

#include <set>

#include "cloud.hpp"

namespace clusterhost::simulation {

/// One command, from its start to its end.
struct Run {
  enum class Verb { up, scale, down, autoscale, stop, start };

  Verb verb;
  bool consents = true;
  bool takes_over = false;
  bool purges = false;
  std::map<std::string, int> counts;  ///< For `scale`.

  int number = 0;
  int computer = 0;
  std::string owner;
  const ClusterSpec* spec = nullptr;
  bool has_crashed = false;
  bool has_taken_journal = false;  ///< From the head.
  bool is_incomplete = false;
  int cuts = 0;  ///< Of its connections to heads.
  std::set<std::string> tokens;
  /// How many had ever been made when it first saw the cluster.
  std::optional<std::size_t> machines_at_plan;
  Machine* stopped_head = nullptr;  ///< If that is all the head that there was by then.
  /// The most that there have been while it ran: workers by type, all workers, and heads.
  std::map<std::string, int> peak;
  std::set<NodeId> told_idle;
  std::set<NodeId> named_as_lost;  ///< In what `stop` has shown to the user.
};

/// Holds what the cloud is asked to do against the product's promises.
class Referee {
 public:
  explicit Referee(Cloud& cloud) : cloud_(cloud) {}

  /// Every launch is in a journal that the next client reads. Otherwise a client cannot know of
  /// another's nodes before they are listed.
  bool has_one_journal = true;
  /// A client may launch on old news: it was suspended, or its journal was taken and lost.
  bool has_stale_plans = false;
  /// The users have not given each other their keys.
  bool has_strangers = false;
  /// No node has work, and none is waiting.
  bool is_unused = false;
  bool refuses_key(const Machine& machine, const Run& run) const;

  void note_counts(Run& run);
  void note_first_sight(Run& run, const std::vector<Machine*>& listed);
  void check_launch(const Run& run, const sdk::LaunchRequest& request);
  void check_removal(const Run& run, Machine& machine, bool keeps_disk);
  /// After an `up` has been told that the cluster is somebody else's, or says that it has
  /// withdrawn.
  void check_refusal(const Run& run);
  void check_converged(const ClusterSpec& spec);
  void check_nothing_runs();
  void check_nothing_is_left(const ClusterSpec& spec);

  void expect(bool holds, const std::string& promise);
  const std::string& verdict() const { return verdict_; }

 private:
  std::map<std::string, int> count(const std::function<bool(const Machine&)>& counts);
  bool is_current(const Run& run, Machine& machine);
  bool is_of_a_later_life(const Run& run, const Machine& machine) const;
  bool is_beyond_keeping(Machine& machine);
  void check_heads(const Run& run, const Machine& removed);
  void check_not_started_since(const Run& run, const Machine& removed);
  void check_taking_back(const Run& run, Machine& machine);

  Cloud& cloud_;
  std::string verdict_;
};

}  // namespace clusterhost::simulation
