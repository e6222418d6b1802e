// Bringing one running node up to date.
#pragma once

#include "fleet/tag_writer.hpp"
#include "node/delivery.hpp"
#include "plan/work.hpp"

namespace clusterhost {

/// What workers wait for. They set up while the head does; only their start needs it ready.
struct HeadProgress {
  enum class Stage { unknown, equipped, synced, ready, failed };

  void advance(Stage to) {
    stage = to;
    changed.notify();
  }
  /// Throws HeadFailed if it will not get there.
  void await(Stage wanted);

  Stage stage = Stage::unknown;
  HeadState state;
  std::string cluster_key;
  Signal changed;
};

/// Ends a worker's update through no fault of the worker's.
struct HeadFailed {};

struct ShellOptions {
  bool login = true;
  bool usage_stats = false;
};

/// What the updates of one run share.
struct UpdateContext {
  Cluster& cluster;
  const Goal& goal;
  ShellOptions shell;
  TagWriter& tags;
  Delivery& delivery;
  HeadProgress& head;
  Semaphore& slots;
  std::set<std::string>& readied;  ///< The instances that the run has asked to be tagged as ready.
};

/// Does the node's work and marks it ready, or else marks it failed and throws. Returns the node's
/// probe as it is afterwards. It works on copies of `node` and `probe`. For `was_updated`, see
/// ObservedNode::updated.
Probe update_node(const UpdateContext& context, const Node& node, const Boxed<Probe>& probe,
                  bool was_updated, Clock::time_point boot_deadline);

}  // namespace clusterhost
