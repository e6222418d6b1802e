#pragma once

#include "fleet/cluster.hpp"

namespace clusterhost {

inline bool may_pass(sdk::Code code) {
  return code == sdk::Code::capacity || code == sdk::Code::throttled ||
         code == sdk::Code::unavailable;
}

/// Asks the provider for nodes, and keeps track of what it could not give.
class Launcher {
 public:
  explicit Launcher(Cluster& cluster) : cluster_(cluster) {}

  /// Lets the provider make, or with `read_only` find, what launches need.
  void prepare(bool read_only);
  /// Further public keys for new nodes to trust.
  void add_key(const std::string& key);
  /// Makes the next launches of every type try `zone` last.
  void avoid_zone(const std::string& zone);

  sdk::LaunchRequest request(const std::string& type, bool head, int count) const;
  /// See Inventory::must_wait.
  bool must_wait(const std::string& type, bool head, int count);
  /// Returns what was launched, which may be less than was asked for or nothing. The type then has
  /// to rest, or has an error.
  sdk::Launched launch(const std::string& type, bool head, int count);
  /// Counts a new node that failed or vanished before it was ready.
  void note_loss(const std::string& type, const std::string& reason, int wanted);

  struct Standing {
    Clock::time_point rests_until;
    std::optional<Error> error;  ///< Why no more are asked for.
    /// Its last launch withheld nodes for a reason that may pass, such as a lack of capacity.
    bool is_put_off = false;
    bool is_refused = false;  ///< Its last launch was called invalid, as it is under a quota.
    int refusals = 0;
    int losses = 0;
  };
  Standing& standing(const std::string& type) { return standings_[type]; }

 private:
  void note_refusal(const std::string& type, const ProviderError& error);

  Cluster& cluster_;
  std::optional<sdk::NodeConfigs> configs_;
  Strings keys_;
  bool is_waiting_ = false;
  std::map<std::string, Standing> standings_;
  std::map<std::string, std::map<std::string, Clock::time_point>> empty_zones_;
};

}  // namespace clusterhost
