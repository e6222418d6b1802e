// The rules of the provider contract, as `plugin check` tests them.
#pragma once

#include "conformance/trial.hpp"

namespace clusterhost::conformance {

enum class Outcome { passed, failed, skipped };
std::string_view to_string(Outcome outcome);

struct Verdict {
  std::string rule;
  std::string promise;  ///< What the rule demands.
  Outcome outcome = Outcome::passed;
  std::string message;               ///< How it was broken, or why it was skipped.
  std::optional<Exchange> exchange;  ///< The last call before it was found broken.
};

/// A name that no cluster has, and that a provider must encode if its service restricts labels.
std::string scratch_cluster_name();

/// The name of the clean-up's own verdict.
inline constexpr const char* last_rule = "nothing-left";

/// Tests each rule and then cleans up, even if it is cancelled.
void run_suite(Trial& trial, const std::function<void(const Verdict&)>& report);

}  // namespace clusterhost::conformance
