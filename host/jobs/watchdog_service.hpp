// Putting the watchdog on a job's head, and taking it off.
#pragma once

#include "fleet/cluster.hpp"

namespace clusterhost::jobs {

/// The hidden command under which this program is the watchdog.
inline constexpr const char* watchdog_command = "__watchdog";

struct WatchdogStart {
  bool anew = false;          ///< Otherwise one that is alive is left alone.
  bool keeps_report = false;  ///< The last one's report may be all that tells how an attempt ended.
};

/// Starts the watchdog, which acts with the head's own identity and key, as an autoscaler would.
void start_watchdog(Cluster& cluster, const Node& head, WatchdogStart start);

/// Keeps a reboot from starting the watchdog. Call it before releasing a head whose machine will be
/// used again. The watchdog keeps running until the head is gone, in case the caller dies first. A
/// failure only warns.
void retire_watchdog(Cluster& cluster);

}  // namespace clusterhost::jobs
