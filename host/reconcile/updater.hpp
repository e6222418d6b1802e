#pragma once

#include "reconcile/observer.hpp"
#include "reconcile/pace.hpp"
#include "reconcile/update.hpp"

namespace clusterhost {

/// Takes nodes from booting to updated or failed, each in a task of its own.
class Updater {
 public:
  /// `on_failure` is told of each node that fails.
  Updater(Cluster& cluster, const Goal& goal, ShellOptions shell, Pace& pace,
          std::function<void(const std::string&)> on_failure);

  HeadProgress& head() { return head_; }
  const HeadProgress& head() const { return head_; }
  bool is_busy() const { return updates_ > 0; }
  /// See UpdateContext.
  const std::set<std::string>& readied() const { return readied_; }

  /// True if there is nothing to do for the node but wait, or give up.
  bool is_booting(NodeState& state);
  /// Until when a node that does not answer is taken to be booting.
  Clock::time_point boot_deadline(const NodeState& state) const;
  void update(NodeState& state);
  void fail(NodeState& state, const Error& error);

 private:
  std::size_t workers_to_serve() const;

  const Goal& goal_;
  Pace& pace_;
  std::function<void(const std::string&)> on_failure_;
  HeadProgress head_;
  Semaphore slots_{concurrency_limit()};
  Semaphore head_slot_;  ///< Workers may hold all the others while they wait for the head's files.
  Delivery delivery_;
  std::size_t updates_ = 0;
  std::set<std::string> readied_;
  TagWriter tags_;
  UpdateContext context_;
  UpdateContext head_context_;
};

}  // namespace clusterhost
