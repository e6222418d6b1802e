// `autoscaler.idle_down_minutes` and `idle_stop_minutes`.
#pragma once

#include "fleet/cluster.hpp"
#include "plan/goal.hpp"
#include "scale/autoscaler_files.hpp"
#include "scale/decision.hpp"
#include "scale/own_removal.hpp"
#include "scale/report.hpp"
#include "scale/users.hpp"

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
    const std::set<NodeId>& known_workers;  ///< Also those that have fallen silent.
    Semaphore& asking;                      ///< Held while demand is read.
    /// Reports a failure, and goes on.
    std::function<bool(const std::function<void()>&)> attempt;
    /// Leaves the report, unless it is null. False once a client has given new orders.
    std::function<bool(const Json&)> has_same_orders;
    std::function<std::string()> work_of_head;  ///< By a new reading.
    std::function<void()> hand_over;            ///< The cluster's lock, and its nodes.
    std::function<void()> stop_polling;
  };

  /// What the cluster is doing. The texts are a few words, or empty.
  struct Activity {
    std::string work;  ///< It restarts the countdown.
    /// The autoscaler's own doing. It only delays the end, since a launch or a setup that keeps
    /// failing is tried for ever.
    std::string change;
    std::set<std::string> serving;  ///< The workers' instances. A new one restarts the countdown.
  };

  Autostop(Cluster& cluster, Node head, std::optional<std::string> life, Autoscaler autoscaler);

  void note(Activity activity, const Load& load);
  /// True if the cluster is down.
  bool run_if_due();
  /// Tries until a client takes the cluster back, and is false then. A head whose work has been
  /// shut down could never be found idle again.
  bool remove_head();

 private:
  bool is_due();
  double seconds_left() const;
  double idle_time_s() const;
  std::vector<Node> workers() const;
  std::vector<Node> still_listed(const std::vector<Node>& earlier) const;
  void ask_of_commands(const std::vector<Node>& workers);
  bool are_still_unused(const std::vector<Node>& workers);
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
  Activity activity_;
  CommandFinder commands_{cluster_};
  WorkerUse workers_use_;  ///< By the last answers.
  Clock::time_point used_at_ = Clock::now();
};

}  // namespace clusterhost::scale
