// What one running node needs. Pure.
#pragma once

#include "plan/goal.hpp"

namespace clusterhost {

/// What a worker's work depends on.
struct HeadState {
  std::string identity;   ///< Changes when workers must join again. Empty if it is not known.
  bool restarts = false;  ///< The head is about to restart, which changes `identity`.
  std::string synced_files;
  /// The head is about to run commands, which may change `synced_files`.
  bool runs_commands = false;
  /// The head's `identity` while it still runs what Ray's launcher started.
  std::string adopted_identity;
  bool stays_dead = false;  ///< Its service is dead, and is not about to be started.
  std::string ray_access;   ///< See Probe.
  /// The variables that the head has or is about to get. Nothing until it has been probed.
  std::optional<Variables> variables;
};

struct Work {
  NodeRecord record;  ///< As it stands before the work.
  std::vector<const Mount*> mounts;
  bool container = false;
  bool synced_files = false;
  bool guest_keys = false;
  // The first command to run of each list, if the list is to be run.
  std::optional<std::size_t> initialization;
  std::optional<std::size_t> setup;
  std::optional<std::size_t> start;
  Strings reasons;                     ///< Empty if there is nothing to do.
  std::optional<Variables> variables;  ///< To be stored on the node.
  std::vector<const BucketMount*> bucket_mounts;

  bool runs_commands() const { return initialization || container || setup || start; }
};

/// `observed` must have a probe.
Work plan_work(const Goal& goal, const ObservedNode& observed, const HeadState& head);

/// Nothing if the node's start commands have run since `boot`, and its `stop_commands` have not.
std::string why_unstarted(const NodeRecord& record, const std::string& boot);

/// The node's commands. A saved copy of the file has none, so there they are the record's.
Recipe recipe_to_follow(const Goal& goal, const ObservedNode& observed);

/// `work` is what the head is about to do.
HeadState head_state(const Goal& goal, const ObservedNode& head, const Work& work);

/// For NodeRecord::resources and NodeRecord::prepared.
Json written_resources(const ClusterSpec& spec, const Node& node);
std::string preparation_hash(const ClusterSpec& spec);

}  // namespace clusterhost
