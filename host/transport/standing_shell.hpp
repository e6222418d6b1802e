#pragma once

#include "transport/transport.hpp"

namespace clusterhost {

/// A bash that stays on a node and runs scripts in turn, each in a subshell. A script then costs
/// one round trip and a fork, where a new session costs three round trips and two shells. With
/// OpenSSH it holds a process on this computer, so only small clusters use it there.
class StandingShell {
 public:
  explicit StandingShell(Transport& node);
  ~StandingShell();

  /// As Transport::ask. While the shell is busy, a script takes a session of its own.
  Output capture(const std::string& script);
  bool is_busy() const { return is_busy_; }

  /// Whether a shell stands idle, and so can `converse`.
  bool is_idle() const;
  /// As Transport::converse. The script may take hours, so `capture` meanwhile starts another
  /// shell.
  int converse(const std::string& script, const Streams& streams);

 private:
  class Session;

  Transport& node_;
  bool is_busy_ = false;
  std::unique_ptr<Session> session_;
};

}  // namespace clusterhost
