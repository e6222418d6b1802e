// What a client's commands do about the autoscaler.
#pragma once

#include "cluster/executor.hpp"
#include "scale/desk.hpp"

namespace clusterhost::scale {

/// Whether the file gives an autoscaler anything to do.
bool wants_autoscaler(const Cluster& cluster);

struct Deployment {
  bool wanted = true;
  bool login_shells = true;
  /// Called, with what is about to be done, before anything changes. It throws to refuse.
  std::function<void(const std::string&)> confirm;
};

/// For `up`, once the cluster is ready: starts, updates or stops the autoscaler on the head, and
/// has any other read its file again. False if there was nothing to do.
bool deploy_autoscaler(Cluster& cluster, Executor& executor, const Deployment& deployment);

/// For `scale`: keeps a running autoscaler from going below these counts, until the next `up`.
void set_floors(Cluster& cluster, Executor& executor, const std::map<std::string, int>& floors);

/// For `down`, which must hold the cluster. With `for_good`, also removes what the head was given.
void stop_autoscaler(Cluster& cluster, const Node& head, bool for_good);

/// For `status`: {"alive", "floors", "report_age_s"} and the last report's fields, or
/// {"alive": null, "error"}. Null if the cluster neither has nor wants an autoscaler.
Json autoscaler_status(Cluster& cluster);

}  // namespace clusterhost::scale
