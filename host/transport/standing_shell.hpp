#pragma once

#include "transport/transport.hpp"

namespace clusterhost {

/// A bash that stays on a node and runs short scripts in turn, each in a subshell with no input.
/// A script then costs one round trip and a fork, and not three and a new session.
class StandingShell {
 public:
  explicit StandingShell(Transport& node);
  ~StandingShell();

  Output capture(const std::string& script);

 private:
  class Session;

  Transport& node_;
  Semaphore turn_;
  std::unique_ptr<Session> session_;
};

}  // namespace clusterhost
