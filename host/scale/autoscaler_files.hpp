// The autoscaler's files on the head: clients leave orders there, and it leaves its report.
#pragma once

#include "node/lock.hpp"

namespace clusterhost::scale {

/// What the last `up`, `scale` or `down` wants of an autoscaler, wherever that runs.
struct Orders {
  std::string token;  ///< New with each writing. It tells the autoscaler to read its file again.
  std::map<std::string, int> floors;  ///< From `scale`, by node type.
  bool stop = false;
  /// Names the process that `up --no-wait` left in the background, until its work is done or moot.
  std::string finisher;
};

struct AutoscalerState {
  bool exists = false;    ///< An autoscaler has been started here.
  bool occupied = false;  ///< One is running.
  Orders orders;
  Json report;             ///< Null if there is none.
  long report_age_s = 0;   ///< Without a report, the time since it was started.
  std::string stamp;       ///< HeadBundle::stamp, as of the last `up`.
  bool is_frozen = false;  ///< The process on the head has been stopped by a signal.

  /// Whether an autoscaler that should be running is stuck. A working one reports every few
  /// seconds, unless a step takes long, and is without its lock only for a moment.
  bool hangs() const { return is_frozen || report_age_s > (occupied ? 120 : 20); }
};

class AutoscalerFiles {
 public:
  static constexpr const char* name = "autoscaler";

  AutoscalerFiles(Cluster& cluster, Node head) : cluster_(cluster), head_(std::move(head)) {}

  /// Its directory, from the head's home.
  std::string dir() const { return cluster_.relative_node_dir(head_) + "/" + name; }

  AutoscalerState read();
  /// Does nothing where no autoscaler has been started, unless `orders` names a finisher.
  void give(Orders orders);
  void set_stamp(const std::string& stamp);
  /// Leaves `report`, unless it is null, and returns the orders. A full disk is only warned of.
  Orders exchange(const Json& report);
  /// Says whether the autostop is removing the head, to users' commands and to our own successor.
  void mark_leaving(bool is_leaving);
  /// Whether an autoscaler was cut off while it did so. Clears a mark that no longer holds.
  bool was_leaving();
  /// Takes the autoscaler's own lock, so that only one autoscaler acts on the cluster. Throws
  /// ClusterBusy if another holds it.
  std::unique_ptr<HeadLock> take_autoscaler_lock(std::function<void()> on_loss);

 private:
  std::map<std::string, std::string> ask(const std::string& what, ScriptCall call);

  Cluster& cluster_;
  Node head_;
  bool cannot_report_ = false;
};

}  // namespace clusterhost::scale
