#pragma once

#include "reconcile/reconciler.hpp"
#include "scale/users.hpp"
#include "scale/worker_pool.hpp"

namespace clusterhost::scale {

/// Drains the workers that are idle, broken or about to expire, and takes them out of the goal. The
/// reconciler's next round removes them.
class Shrinker {
 public:
  /// What it needs of the loop that it runs in.
  struct Autoscaler {
    Reconciler& reconciler;
    Goal& goal;
    WorkerPool& pool;
    Source& source;
    Semaphore& asking;  ///< Held while `source` is used.
    const Load& load;   ///< The last reading.
    std::function<void()> read_load;
    std::function<Node()> head;  ///< Throws unless it runs.
    bool runs_once = false;
  };

  Shrinker(Cluster& cluster, Autoscaler autoscaler)
      : cluster_(cluster), autoscaler_(std::move(autoscaler)) {}

  /// False if a client has given new orders.
  bool shrink(bool idle_too);

 private:
  WorkerPool::View survey() const;
  std::set<NodeId> find_unused(const WorkerPool::View& view, const std::vector<std::size_t>& idle);
  void wind_down(const WorkerPool::View& view);
  bool set_aside_if_locked_out(const std::vector<Node>& hosts);
  void drain(const WorkerPool::View& view, const std::vector<std::size_t>& idle);

  Cluster& cluster_;
  Autoscaler autoscaler_;
  CommandFinder commands_{cluster_};
};

}  // namespace clusterhost::scale
