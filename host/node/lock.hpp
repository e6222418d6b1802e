#pragma once

#include "fleet/cluster.hpp"

namespace clusterhost {

class ClusterBusy : public Error {
 public:
  using Error::Error;
};

/// The right to change a cluster. It is a file lock on the head, held by a command that lives on
/// our heartbeats, so it works between computers and dies with its holder.
class HeadLock {
 public:
  struct Options {
    std::string purpose;     ///< Such as "up"; others are told.
    Duration patience = 5s;  ///< How long to wait for a holder that does not yield.
    bool yields = false;     ///< Ask to be relieved as soon as another wants the lock.
    std::function<void()> on_wait;
    /// Called when the lock is lost or, with `yields`, wanted.
    std::function<void()> on_change;
    std::string subject;  ///< Names a lock for something else than the cluster.
  };

  /// Throws ClusterBusy, naming the holder, if patience runs out.
  HeadLock(Cluster& cluster, const Node& head, Options options);

  /// Why the lock is no longer held, or may not be. That is never taken back.
  const std::string& lost() const;
  /// Whether the lock is held now, by the head's own word. It costs one round trip. If this is
  /// false, the lock is lost.
  bool confirm();
  bool wanted() const { return wanted_; }

 private:
  void hear(std::string_view line);
  void beat();
  void lose(const std::string& why);

  Options options_;
  Pipe heartbeats_ = make_pipe();
  Duration last_heard_;  ///< When we sent the last heartbeat that the head has answered.
  bool held_ = false;
  bool wanted_ = false;
  std::string holder_;
  bool holder_yields_ = false;
  std::string lost_;
  Strings launches_;
  Signal changed_;
  Tasks tasks_;
};

/// Leaves our launches on the head, for the lock's next holder, whose listing may still lack them.
void leave_journal(Cluster& cluster, const Node& head);

}  // namespace clusterhost
