#pragma once

#include <set>

#include "cloud.hpp"

namespace clusterhost::simulation {

/// One command, from its start to its end.
struct Run {
  enum class Verb { up, down, autoscale };

  Verb verb;
  int number = 0;
  int computer = 0;
  const ClusterSpec* spec = nullptr;
  bool has_crashed = false;
  /// The most that there have been while it ran: workers by type, all workers, and heads.
  std::map<std::string, int> peak;
  std::set<NodeId> told_idle;
};

/// Holds what the cloud is asked to do against the product's promises.
class Referee {
 public:
  explicit Referee(Cloud& cloud) : cloud_(cloud) {}

  /// Every launch is in a journal that the next client reads. Otherwise a client cannot know of
  /// another's nodes before they are listed.
  bool has_one_journal = true;

  void note_counts(Run& run);
  void check_launch(const Run& run, const sdk::LaunchRequest& request);
  void check_removal(const Run& run, Machine& machine);
  void check_converged(const ClusterSpec& spec);
  void check_nothing_runs();
  void check_nothing_is_left();

  void expect(bool holds, const std::string& promise);
  const std::string& verdict() const { return verdict_; }

 private:
  std::map<std::string, int> count(const std::function<bool(const Machine&)>& counts);
  bool is_current(const Run& run, Machine& machine);

  Cloud& cloud_;
  std::string verdict_;
};

}  // namespace clusterhost::simulation
