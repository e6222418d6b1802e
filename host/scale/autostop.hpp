// `autoscaler.idle_down_minutes` and `idle_stop_minutes`.
#pragma once

#include "fleet/cluster.hpp"
#include "plan/goal.hpp"
#include "scale/autoscaler_files.hpp"
#include "scale/decision.hpp"
#include "scale/own_removal.hpp"
#include "scale/report.hpp"

namespace clusterhost::scale {

/// The report's outlook once the autostop has begun.
inline constexpr const char* autostop_under_way = "under way";

/// What work the cluster has, in a few words, or nothing.
std::string find_work(const Situation& situation, const Load& load);

/// Why a cluster that is to stop when idle cannot, by the last listing. Otherwise nothing.
std::string why_never_stopped(const Cluster& cluster);

/// Takes the cluster down, or stops it, once it has had no work and no user for long enough.
class Autostop {
 public:
  /// What it needs of the loop that it runs in.
  struct Autoscaler {
    AutoscalerFiles& files;
    Report& report;
    Semaphore& asking;  ///< Held while demand is read.
    /// Reports a failure, and goes on.
    std::function<bool(const std::function<void()>&)> attempt;
    /// Leaves the report, unless it is null. False once a client has given new orders.
    std::function<bool(const Json&)> has_same_orders;
    std::function<std::string()> work_of_head;  ///< By a new reading.
    std::function<void()> let_go;               ///< Of the cluster's lock.
    std::function<void()> stop_polling;
  };

  Autostop(Cluster& cluster, Node head, std::optional<std::string> life, Autoscaler autoscaler);

  /// `work` is what the cluster is doing, in a few words, or nothing.
  void note(std::string work, const Load& load);
  /// True if the cluster is down.
  bool run_if_due();
  /// Tries until a client takes the cluster back, and is false then. A head whose work has been
  /// shut down could never be found idle again.
  bool remove_head();

 private:
  bool is_due();
  double seconds_left() const;
  void look_at_workers();
  bool announce();
  bool is_head_unused();
  OwnRemoval removal_while(std::function<bool()> is_wanted) const;
  bool has_head_gone();
  std::string find_user();

  Cluster& cluster_;
  Node head_;
  std::optional<std::string> life_;
  Autoscaler autoscaler_;
  Goal::Down down_;
  std::string work_;
  std::vector<Node> workers_in_use_;
  Clock::time_point used_at_ = Clock::now();
};

}  // namespace clusterhost::scale
