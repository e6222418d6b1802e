#pragma once

#include "plan/plan.hpp"
#include "reconcile/head_hold.hpp"

namespace clusterhost {

/// The cluster is somebody else's, or is no longer the one that was planned against.
class Refused : public Error {
 public:
  using Error::Error;
};

/// The only way to terminate or stop a node. docs/architecture.md has its rules as a table.
class RemovalGate {
 public:
  /// Who has approved removals. By default, nobody has.
  struct Authority {
    std::string owner;  ///< By default, `own_name`.
    bool takes_over = false;
    /// Whatever the goal calls for is approved: the autoscaler's limits, a job's own cluster.
    bool is_standing = false;
    /// Asked about removals that were not approved. It throws to refuse.
    std::function<void(const std::vector<Action>&)> confirm;
    /// The head's life when the approval was given, if that was before this run's first listing.
    std::optional<std::string> life;
    /// The instance of that head, if known. A provider may hide the life of one that it is
    /// deleting.
    std::string head;
    /// Is shown the nodes of each `remove`, before anything is done to them. It throws to refuse.
    std::function<void(const std::vector<Node>&)> before_removal;
    /// Is shown the head before it is locked or anything is removed. It throws Refused if the
    /// cluster is not ours to change, although it may take our key.
    std::function<void(const Node&)> require_own_head;
  };
  struct Checks {
    /// The state of the lock. It may use an answer that the head gave a moment ago.
    std::function<HeadHold::State()> hold;
    /// Throws if the provider knows that a replacement cannot launch.
    std::function<void(const std::vector<Action>&)> replacements;
    /// Takes the lock again, if it was only the head's own `stop_commands` that ended it.
    std::function<bool(const Node& head)> regain = [](const Node&) { return false; };
    /// Asks the head about the lock now. Called before anything that can destroy a machine or its
    /// work.
    std::function<void()> confirm = [] {};
    /// Tries the lock again if the head was last found silent a while ago. True if it did.
    std::function<bool()> retry_silent_head = [] { return false; };
    /// Is told of each node that has been readied for its removal.
    std::function<void(const Node&, bool shares_home)> vacated = [](const Node&, bool) {};
    /// Called just before a head that we hold is removed, if nothing has gone wrong.
    std::function<void(const Node& head)> leave_head = [](const Node&) {};
  };

  RemovalGate(Cluster& cluster, const Goal& goal, Authority authority, Checks checks);

  const std::string& owner() const { return authority_.owner; }
  /// After each listing. The first that has nodes settles which lives may be touched.
  void note_listing();
  /// From now on a listing adds no life, even if none has shown a node yet.
  void admit_no_other_life() { admits_lives_ = false; }
  void add_life(const std::string& life) { lives_.insert(life); }
  /// These throw Refused. The node must be of the cluster as this run first saw it.
  void require_same_cluster(const Node& node) const;
  /// With `for_removal`, another owner's cluster must also be shown to accept our key.
  void require_ours(bool for_removal = false);

  /// The user agrees to these removals or, if the goal is `down`, to all that it takes.
  void approve(const std::vector<Action>& actions);
  bool is_approved(const Action& action) const;
  bool approves_all() const { return authority_.is_standing || approves_all_; }
  /// Gets the user's approval, or throws.
  void ask(const std::vector<Action>& actions);
  /// Asks again if a head is to go that the user has not been shown.
  void ask_for_new_head(const std::vector<Action>& actions);

  /// Whether this run may change the cluster now. Throws if it has lost that right for good.
  bool is_clear();
  bool has_removed(const Node& head) const { return heads_.contains(instance_of(head)); }

  struct Removal {
    Node node;
    Action action;
    bool is_own = false;  ///< This run launched it.

    enum class Result {
      held_back,  ///< The head is not ours yet, or not gone yet.
      accepted,
      put_off,  ///< The provider cannot do it yet.
      failed,
    } result = Result::held_back;
  };
  /// Runs the nodes' `stop_commands`, clears what the cluster put on machines that live on, and
  /// then stops or terminates them. A node that cannot be cleaned up is removed all the same.
  /// Returns what went wrong, and leaves each node's result in `removals`.
  Strings remove(std::vector<Removal>& removals);
  /// Like `remove`, for nodes that this run has launched. That needs no lock, so it holds back a
  /// node that another client has put to use: one that is ready, and not among the instances that
  /// this run has `readied`.
  Strings withdraw(std::vector<Removal>& removals, const std::set<std::string>& readied);

 private:
  using Batch = std::vector<Removal*>;
  enum class HeadFate { terminated, stopping, stopped };

  std::string approval_of(const Action& action) const;
  void require_same_life(const Node& node) const;
  void require_not_started_since() const;
  void require_vouched();
  bool is_put_to_use(const Node& node, const std::set<std::string>& readied) const;
  void look_again();
  void require_clear(const Batch& batch);
  void require_not_reclaimed(const Batch& batch) const;
  void check_before_repeating(const Batch& heads, const std::function<void()>& check);
  void vacate_all(const Batch& batch, bool runs_commands, const std::function<void()>& check,
                  Strings& problems);
  void send(const Batch& batch, const std::function<void()>& check, Strings& problems);

  Cluster& cluster_;
  const Goal& goal_;
  Authority authority_;
  Checks checks_;
  std::set<std::string> lives_;
  Clock::duration quickest_listing_ = 1h;
  std::set<std::string> vouched_;  ///< The heads under which the cluster was shown to be ours.
  bool has_seen_nodes_ = false;
  /// The head, if it was off when `down` first looked. Whoever starts it wants the cluster.
  std::optional<NodeId> stopped_head_;
  std::set<std::string> approved_;
  bool admits_lives_ = true;
  bool approves_all_ = false;
  std::map<std::string, int> times_accepted_;  ///< Removals, by instance.
  std::map<std::string, HeadFate> heads_;      ///< Those that we removed, by instance.
};

}  // namespace clusterhost
