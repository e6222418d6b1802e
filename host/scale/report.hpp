// What the autoscaler tells `status`.
#pragma once

#include <deque>

#include "scale/decision.hpp"

namespace clusterhost::scale {

struct Report {
  std::string source;
  std::string unreadable;  ///< Why the load is not known, if so.
  Resources used;
  Resources total;
  Demands pending;
  Demands requested;
  Demands infeasible;
  Demands held_back;
  std::map<std::string, std::string> resting;
  std::string autostop;
  std::deque<std::pair<std::string, std::string>> failures;  ///< Times and messages, newest last.

  void take_in(const Situation& situation, const Load& load, const Decision& decision);
  void add_failure(const std::string& message);
  Json to_json() const;
};

/// Indented lines for a report's JSON.
std::string describe_report(const Json& report);

}  // namespace clusterhost::scale
