#pragma once

#include "node/sweep.hpp"
#include "reconcile/backend.hpp"
#include "reconcile/gate.hpp"
#include "reconcile/updater.hpp"

namespace clusterhost {

/// Brings a cluster to a goal. Each round lists the nodes once, plans again, and starts whatever is
/// not yet under way. So a node that vanishes or a launch that comes up short needs no handling of
/// its own, and success means that a fresh listing left nothing to do.
class Reconciler {
 public:
  struct Options {
    std::string purpose = "up";  ///< For the lock.
    Duration lock_timeout = 5s;
    bool yields = false;          ///< Give way to any other client.
    bool head_only = false;       ///< Finish when the head is ready and the workers are launched.
    bool warns_of_losses = true;  ///< Also of those for which the provider gives no reason.
    ShellOptions shell;
    RemovalGate::Authority authority;
    Launcher::Options launches;
    /// Called before a head is launched. It throws if the run is only for a cluster that exists.
    std::function<void()> before_new_head;
    /// Called each time that the cluster has been locked, before anything is changed. It returns
    /// false to yield.
    std::function<bool()> on_locked;
    /// See Observer::Options.
    std::function<std::map<NodeId, double>()> idle_seconds;
    /// Set for a run without end, such as the autoscaler's. Problems then go here and are retried
    /// later.
    std::function<void(const std::string&)> on_problem;
    /// Where nodes queue, it is called in each round with what waits and why, or with an empty
    /// string.
    std::function<void(const std::string&)> on_queue;
    /// Called when only queued workers are left to wait for, just before the lock is given up.
    std::function<void(Reconciler&)> before_waiting;
  };

  Reconciler(Cluster& cluster, Goal goal, Options options);
  ~Reconciler();

  /// Looks, and changes nothing. Throws Refused if the cluster is somebody else's.
  Plan propose();
  /// What the provider wants the user to know of the plan. Throws if it cannot be carried out.
  Strings preview(const Plan& plan) { return launcher_.preview(plan); }
  std::string caveat() const { return backend_->caveat(); }
  /// Allows the plan's removals, and holds on to the worker counts that it leads to.
  void approve(const Plan& plan);
  /// Runs rounds until nothing more can be done.
  Outcome converge();

  /// Returns once the cluster, which must have a running head, is locked. False if we yield.
  bool hold();
  /// Ends the work on nodes, waits for the answers to launches, and lets go of the cluster.
  void release();

  // A run without end makes its own rounds.

  enum class Step { under_way, settled, yielded };
  Step round();
  /// Waits until another round is worth while, `wake` is called, or `most` has passed.
  void pause(Duration most) { pace_.pause(most); }
  void wake() { pace_.wake(); }
  /// Updates the goal's digests, counts, and what it says of the workers and their load.
  void aim(const Goal& goal);
  /// Retries the nodes and types whose pause is over, and has the nodes probed again when that is
  /// due.
  void refresh();

  const NodeStates& nodes() const { return observer_.all(); }
  /// What the last listing's head said of itself, if it has been asked.
  std::optional<Probe> head_probe() const;
  /// Why, for each type that cannot be launched now.
  std::map<std::string, std::string> resting();
  bool is_launching() const { return !backend_->launching().empty(); }
  bool is_busy() const { return updater_.is_busy() || is_launching() || hold_.is_taking(); }

 private:
  using Removals = std::vector<RemovalGate::Removal>;

  bool needs_last_look();
  void prepare();
  void act(const Plan& plan, const std::set<std::string>& launching);
  void start(const std::vector<Action>& actions);
  void make_spares(const Plan& plan);
  void launch(const Plan& plan, const std::set<std::string>& launching);
  void update(const Plan& plan);
  bool has_waited_too_long();
  void on_vanished(const NodeState& state);
  void cancel_work();
  void end_work();

  // reconciler_removal.cpp
  bool remove(const Plan& plan);
  void note_removals(const Removals& removals, const Strings& problems);

  // reconciler_head.cpp
  bool take_head(const Plan& plan);
  void launch_head(const std::string& type);
  bool is_head_going(const std::string& instance) const;
  void require_not_going(const Node& head);
  void lock_head(const NodeState* head, bool for_removal);
  bool regain(const Node& head);
  void leave_notes();
  void unlock();
  void check_rivals(const Plan& plan);
  std::vector<sdk::LaunchRequest> open_launches() const;
  void give_way(const Refused& refusal);
  [[noreturn]] void withdraw(const std::string& reason);

  // reconciler_queue.cpp
  struct Queue {
    NodeIds nodes;        ///< Those that the run needs.
    bool is_all = false;  ///< The plan has nothing to do until one of them starts.
  };
  Queue look_at_queue(const Plan& plan);
  void wait_in_queue();
  void require_awaited_head();

  // reconciler_alternatives.cpp
  int allow_alternatives(const std::string& type, bool head, int count, int wanted);
  void pass_over_queued();
  void note_passed_over(const Node& node, const std::string& reason);

  // reconciler_down.cpp
  bool clear_the_way(Plan& plan);
  bool lock_for_removal();
  bool resolve_launches();
  void wait_out_lag(const Plan& plan);
  Duration listing_lag() const;
  bool sweeps() const;
  void sweep_from(const Node& head);
  void conclude_down();

  // reconciler_outcome.cpp
  void require_ready();
  Outcome outcome(const std::exception_ptr& error);

  /// What has happened so far, which no listing shows.
  struct History {
    bool has_looked = false;
    bool has_looked_last = false;
    bool needs_nothing = false;
    bool has_yielded = false;
    bool has_quieted_head = false;
    bool has_withdrawn_key = false;
    bool has_made_spares = false;
    std::optional<Clock::time_point> head_launched_at;
    std::string head_loss;
    std::optional<Node> awaited_head;  ///< The one that a wait in the queue is for.
    bool has_let_go = false;           ///< The lock was released, to wait for queued workers.
    bool has_outlived_head = false;
    Queue queue;  ///< In the last round.
    std::optional<Clock::time_point> waiting_since;
    std::optional<Clock::time_point> quiet_since;  ///< For `down`: nothing was launched after this.
    bool has_told_of_lag = false;
    Clock::time_point probed_at = Clock::now();
    std::set<std::string> short_types;
    /// By launch token: why repeating that launch did not settle it.
    std::map<std::string, std::string> repeats;
    std::vector<Node> lost;
    NodeIds terminated;
    Strings problems;
  };

  Cluster& cluster_;
  Goal goal_;
  Options options_;
  History history_;
  HomeSweeper sweeper_{cluster_};
  Pace pace_;
  LaunchPolicy policy_;
  RemovalGate gate_;
  Launcher launcher_;
  Updater updater_;
  Observer observer_;
  std::unique_ptr<Backend> backend_;
  HeadHold hold_;
};

}  // namespace clusterhost
