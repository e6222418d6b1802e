#pragma once

#include "reconcile/launcher.hpp"
#include "reconcile/observer.hpp"
#include "reconcile/removal.hpp"
#include "reconcile/update.hpp"

namespace clusterhost {

/// Carries out plans. Each round lists the nodes once, plans again, and starts whatever is not yet
/// under way. So a node that vanishes or a launch that comes up short needs no handling of its own,
/// and success means that a fresh listing left nothing to do.
class Executor {
 public:
  struct Options {
    std::string purpose = "up";  ///< For the lock.
    Duration lock_patience = 5s;
    /// Give way to any other client, and use only what an earlier `prepare` made.
    bool in_background = false;
    /// Finish when the head is ready and the workers are launched.
    bool head_only = false;
    ShellOptions shell;
    /// Asked about removals that come up after `approve`. It throws to refuse.
    std::function<void(const std::vector<Action>&)> confirm;
    /// Called each time that the cluster has been locked, before anything is changed.
    std::function<void()> on_locked;
    /// How long each node has had no work. Asked only when that decides which are removed.
    std::function<std::map<NodeId, double>()> idle_seconds;
    /// Told of each node that this run launched, and that then failed or vanished.
    std::function<void(const Node&)> on_loss;
  };

  /// Thrown in the background when a client wants the cluster.
  struct Yielded {};

  Executor(Cluster& cluster, Goal goal, Options options);
  ~Executor();

  /// Looks, and changes nothing.
  Plan plan() { return observer_.plan(); }
  /// What the provider wants the user to know of the plan's launches.
  Strings preview(const Plan& plan);
  /// Allows the plan's removals, and holds on to the worker counts that it leads to.
  void approve(const Plan& plan);

  /// Runs rounds until nothing is left to do. Throws unless every node is ready.
  void converge();
  /// Throws if the last round left a node failed or missing.
  void report();
  /// One round. True if nothing is under way and nothing more can be done.
  bool round();
  /// Waits until another round is worth while, or for `most`.
  void pause(Duration most);
  /// Ends a pause.
  void wake();
  /// Returns once the cluster is locked. It must have a running head.
  void lock();
  /// Leaves on the head what the lock's next holder needs to know.
  void leave_notes();
  /// Lets go of the cluster. The next round that needs it locks it again.
  void unlock();

  bool is_head_ready() const { return gate_.stage == HeadProgress::Stage::ready; }
  bool is_launching() const { return !launching_.empty(); }
  bool is_busy() const { return updates_ > 0 || is_launching() || locking_.running(); }
  bool has_lost_lock() const { return lock_ && !lock_->lost().empty(); }
  /// Waits for the answers to the launches that have been sent.
  void settle_launches() { launches_.join(); }
  /// What has gone wrong in removals since the last call.
  Strings take_problems() { return std::exchange(problems_, {}); }

  Delivery& delivery() { return delivery_; }
  Goal& goal() { return goal_; }
  Observer& observer() { return observer_; }
  Launcher& launcher() { return launcher_; }
  /// The cluster key, if it is known.
  std::string cluster_key();

 private:
  using Known = Observer::Known;

  bool take_head(const Plan& plan);
  void launch_head(const Action& action);
  void lock_head(Known& head, bool for_removal);
  void check_rivals(const Plan& plan);
  [[noreturn]] void withdraw(const std::string& reason);

  void prepare();
  bool remove(const Plan& plan);
  void start(const Plan& plan);
  void launch(const Plan& plan, const std::set<std::string>& launching);
  void update(const Plan& plan);
  bool is_booting(Known& known);
  void run_update(Known& known);
  void commit();

  void fail(Known& known, const Error& error);
  void on_vanished(const Known& known);

  Clock::time_point boot_deadline(const Known& known) const;

  Cluster& cluster_;
  Goal goal_;
  Options options_;
  Launcher launcher_;
  HeadProgress gate_;
  Semaphore slots_{concurrency_limit()};
  Delivery delivery_;
  std::size_t updates_ = 0;
  TagWriter tags_;
  UpdateContext context_;

  std::set<NodeId> approved_;
  std::set<std::string> launching_;
  std::map<std::string, std::pair<int, Clock::time_point>> promised_;
  std::set<std::string> short_types_;
  Strings problems_;
  Retries commit_retries_;

  std::optional<HeadLock> lock_;
  std::string locked_head_;
  bool has_turn_ = false;  ///< In place of the lock, where a manager takes one request at a time.
  bool lock_is_new_ = false;
  bool lock_is_contended_ = false;
  bool head_is_out_of_reach_ = false;
  std::optional<Clock::time_point> head_launched_at_;
  std::optional<Error> head_refusal_;
  std::string head_loss_;
  std::optional<Clock::time_point> waiting_since_;

  bool waiting_ = false;  ///< For the provider, which has to be polled.
  int idle_rounds_ = 0;
  bool woken_ = false;
  Signal wake_;

  // Last, since their tasks use all of the above.
  Observer observer_;
  Tasks launches_;
  Tasks locking_;
};

}  // namespace clusterhost
