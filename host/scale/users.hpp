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

  bool is_any_going() const { return going_.has_value(); }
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
  std::vector<Node> silent;               ///< Those that did not answer, and get another chance.
  std::optional<Clock::time_point> last;  ///< When any of them last ran one.
};

/// Asks workers about users' commands. A heavy command may be the very reason why one is silent, so
/// it gets a few chances. After those it counts as unused, or it would never be removed.
class CommandFinder {
 public:
  explicit CommandFinder(Cluster& cluster) : cluster_(cluster) {}

  /// The chances are `idle_time_s` apart, or two minutes if that is less.
  WorkerUse ask(const std::vector<Node>& workers, double idle_time_s);

 private:
  struct Silence {
    int count = 0;  ///< Of questions in a row.
    Clock::time_point ask_again_at;
  };

  void ask_one(const Node& worker, Duration pause, WorkerUse& use);
  void forget_departed();

  Cluster& cluster_;
  std::map<std::string, Silence> silences_;  ///< By instance.
};

}  // namespace clusterhost::scale
