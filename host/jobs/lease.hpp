#pragma once

#include "jobs/job_record.hpp"
#include "jobs/lease_terms.hpp"
#include "jobs/watchdog_service.hpp"

namespace clusterhost::jobs {

/// The controller's hold on a job's cluster. While it is renewed, the watchdog on the head leaves
/// the cluster be. It also knows whether the watchdog may have acted since.
class Lease {
 public:
  using StartWatchdog = std::function<void(Cluster&, const Node& head, WatchdogStart)>;

  Lease(const Layout& layout, const Order& order, Cluster& cluster, JobRecord& record,
        StartWatchdog start_watchdog);

  /// Keeps renewing the lease on the last listing's head, and makes sure that a watchdog runs
  /// there.
  void hold();
  /// Returns once the watchdog has started or failed to, or after two minutes.
  void await_watchdog();
  /// Stops renewing the lease and the fences. Call it before the nodes are removed.
  void let_go();
  /// Tells the watchdog of the new attempt, and raises the fences. It must succeed before the
  /// attempt starts.
  void announce_attempt();

  /// Lists the cluster, and notes what that tells of the watchdog.
  void list();

  /// What the watchdog has done about the job's attempt.
  struct WatchdogVerdict {
    std::optional<int> status;  ///< The command's exit status, if it ended by itself.
    bool is_cut_short = false;  ///< The watchdog began the removal before the command ended.
    /// Nothing is known, and the cluster has had the time to finish and to end itself.
    bool is_in_doubt = false;
  };
  WatchdogVerdict inquire();

 private:
  /// A time by two clocks. Neither is enough: the steady one stands still while the machine sleeps,
  /// and the wall clock may be reset.
  struct Moment {
    std::optional<Clock::time_point> steady;  ///< Nothing if it was before this process.
    fs::file_time_type wall;

    static Moment now() { return {Clock::now(), fs::file_time_type::clock::now()}; }
    Duration since(const Moment& earlier) const;
  };

  /// Progress in starting one head's watchdog.
  struct Start {
    bool is_done = false;
    bool is_repeated = false;
    int failures = 0;
    Clock::time_point next_try;   ///< After a failure.
    Clock::time_point next_look;  ///< At whether it still lives.
  };

  Node head() const;
  void keep();
  void see_to_watchdog(Start& start);
  void renew(Transport& host);
  std::optional<int> known_status() const;
  void note_contact(const Moment& moment);
  void note_problem(const std::string& problem);
  TransportPtr way_to_report();

  const Order& order_;
  Cluster& cluster_;
  JobRecord& record_;
  const Job& job_;
  StartWatchdog start_watchdog_;
  fs::path file_;  ///< Stores `head_`. Its modification time is `sure_at_`.

  std::optional<Node> head_;  ///< The last head that may have been given a watchdog.
  WatchdogReport report_;
  Moment sure_at_;  ///< When the cluster was last known not to be ending itself.
  Moment renewed_at_;
  bool is_in_doubt_ = false;  ///< At the last listing.
  std::optional<Node> tagged_head_;
  int announced_attempt_ = 0;
  Semaphore renewing_;
  bool has_tried_start_ = false;
  Signal tried_start_;
  std::optional<Tasks> keeper_;
  std::optional<Tasks> fences_;
};

}  // namespace clusterhost::jobs
