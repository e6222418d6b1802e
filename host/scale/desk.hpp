// The autoscaler's desk on the head, where clients leave orders and it leaves its report.
#pragma once

#include "node/lock.hpp"

namespace clusterhost::scale {

/// What the last `up`, `scale` or `down` wants of an autoscaler, wherever that runs.
struct Orders {
  std::string token;  ///< New with each writing. It tells the autoscaler to read its file again.
  std::map<std::string, int> floors;  ///< From `scale`, by node type.
  bool stop = false;
};

struct DeskState {
  bool exists = false;    ///< An autoscaler has been started here.
  bool occupied = false;  ///< One is running.
  Orders orders;
  Json report;  ///< Null if there is none.
  long report_age_s = 0;
  std::string stamp;  ///< Of all that `up` last gave the autoscaler on the head.
};

class Desk {
 public:
  static constexpr const char* name = "autoscaler";

  Desk(Cluster& cluster, Node head) : cluster_(cluster), head_(std::move(head)) {}

  /// Bash for its directory.
  std::string dir() const { return cluster_.node_dir(head_) + "/" + name; }

  DeskState read();
  void give(Orders orders);
  /// Leaves `report`, unless it is null, and returns the orders.
  Orders exchange(const Json& report);
  /// Only the holder may scale the cluster. Throws ClusterBusy if there is another.
  std::unique_ptr<HeadLock> take_seat(std::function<void()> on_loss);

 private:
  std::map<std::string, std::string> ask(const std::string& what, const std::string& script);

  Cluster& cluster_;
  Node head_;
};

}  // namespace clusterhost::scale
