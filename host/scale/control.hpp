// What a client's commands do about the autoscaler.
#pragma once

#include "reconcile/reconciler.hpp"
#include "scale/autoscaler_files.hpp"

namespace clusterhost::scale {

/// Whether the file is one for which `up` starts an autoscaler on the head.
bool needs_autoscaler(const Cluster& cluster);

/// For `up`, as soon as it holds the cluster: stops the autoscaler on the head, which would undo
/// what a new file changes, and has any other read its file again. True if it stopped one.
bool suspend_autoscaler(Cluster& cluster, bool keeps_floors);

/// Sends this program to the head while that is set up, if it is going to run an autoscaler.
class EarlyBundle {
 public:
  /// Starts anew, for the head that has just been locked.
  void begin(Cluster& cluster);
  /// Waits for the upload, and ignores a failure. The deployment meets that again, and reports it.
  void await() { sending_->join(); }

 private:
  std::unique_ptr<Tasks> sending_ = std::make_unique<Tasks>();
};

struct Deployment {
  bool wanted = true;
  bool login_shells = true;
  bool keeps_floors = false;     ///< It is a `start`, or a `scale` came after this `up`.
  bool is_head_leaving = false;  ///< By its own word. The report may be too old to tell.
  /// Called, with what is about to be done, before anything changes. It throws to refuse.
  std::function<void(const std::string&)> confirm;
  EarlyBundle* early = nullptr;
};

/// For `up`, once the head is ready: starts, updates or stops the autoscaler on the head. The
/// reconciler must suspend it when it locks. False if there was nothing to do.
bool deploy_autoscaler(Cluster& cluster, Reconciler& reconciler, const Deployment& deployment);

/// For `up --no-wait`, which must hold the cluster: returns a token for the background process that
/// is to finish its work. The next `up` or `down` revokes it. Empty if the nodes set themselves up.
std::string issue_finisher_token(Cluster& cluster);
bool is_finisher(Cluster& cluster, const std::string& name);

/// For a command that releases the lock while its workers are queued: returns a token that is
/// revoked as soon as another client changes the cluster. `floors` are the counts of a `scale`.
std::string leave_wait_token(Cluster& cluster, const std::map<std::string, int>& floors = {});
/// Throws if the token of `leave_wait_token` has been revoked, since the command would undo the
/// other client's work.
void require_wait_token(Cluster& cluster, const std::string& name,
                        const std::map<std::string, int>& floors = {});

/// Whether `set_floors` has an autoscaler to tell, be it a later one.
bool takes_floors(Cluster& cluster);
/// Whether `down` would stop an autoscaler.
bool is_autoscaler_active(Cluster& cluster);
/// Throws if the file allows other workers than the copy that the head's autoscaler has.
void require_same_fleet(Cluster& cluster);
/// For `scale`, which must hold the cluster: keeps an autoscaler from going below these counts
/// until the next `up`.
void set_floors(Cluster& cluster, const std::map<std::string, int>& floors);

struct StopOptions {
  bool for_good = false;      ///< Also removes what the head was given.
  bool keeps_floors = false;  ///< The next autoscaler still keeps what `scale` asked for.
};
/// For `down` and `stop`, which must hold the cluster.
void stop_autoscaler(Cluster& cluster, const Node& head, StopOptions options);

/// For `status`: {"alive", "hangs", "floors", "report_age_s"} and the last report's fields, or
/// {"alive": null, "error"}. Null if the cluster neither has nor wants an autoscaler.
Json autoscaler_status(Cluster& cluster);

}  // namespace clusterhost::scale
