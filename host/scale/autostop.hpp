// `autoscaler.idle_down_minutes` and `idle_stop_minutes`.
#pragma once

#include "fleet/cluster.hpp"
#include "scale/decision.hpp"

namespace clusterhost::scale {

/// The report's outlook once the autostop has begun.
inline constexpr const char* autostop_under_way = "under way";

/// What work the cluster has, in a few words, or nothing.
std::string find_work(const Situation& situation, const Load& load);

/// Who is using the head, in a few words, or nothing.
std::string find_user(Cluster& cluster, const Node& head);

/// Why a cluster that is to stop when idle cannot, by the last listing. Otherwise nothing.
std::string why_never_stopped(const Cluster& cluster);

/// Tells how long the cluster has had no work and no user.
class IdleClock {
 public:
  struct Reading {
    bool is_due = false;
    std::string outlook;  ///< When the cluster stops, in the words of `status`.
  };

  /// `work` is what the cluster is doing, in a few words, or nothing.
  void note(std::string work, const Load& load);
  /// `user` is asked only while there is no work. The file must have a limit on idleness.
  Reading read(const Cluster& cluster, const std::function<std::string()>& user);
  void restart() { used_at_ = Clock::now(); }

 private:
  std::string work_;
  Clock::time_point used_at_ = Clock::now();
};

}  // namespace clusterhost::scale
