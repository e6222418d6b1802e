#pragma once

#include <set>

#include "fleet/node.hpp"
#include "support/files.hpp"
#include "transport/transport.hpp"

namespace clusterhost::simulation {

class FunctionTransport final : public Transport {
 public:
  explicit FunctionTransport(std::function<int(const std::string&, const Streams&)> run)
      : run_(std::move(run)) {}
  int run(const std::string& script, const Streams& streams) override {
    return run_(script, streams);
  }
  int run_on_terminal(const std::string&) override {
    throw std::logic_error("there is no terminal");
  }

 private:
  std::function<int(const std::string&, const Streams&)> run_;
};

/// The name and the arguments of a ScriptCall, from its first line: `set -- 'ARGUMENT'... # NAME`.
std::pair<std::string, Strings> parse_call(std::string_view text);

/// One host. It knows the product's scripts by name, and does what bash would.
class Machine {
 public:
  Node node;
  Clock::time_point listed_at;   ///< Listings may lack it until then.
  Clock::time_point settles_at;  ///< When it is no longer pending, stopping or terminating.
  Clock::time_point seems_stopped_until;  ///< In listings, after it has been started.
  int launched_by = 0;                    ///< A run's number.
  int launched_from = 0;                  ///< A computer's.
  std::set<int> readied_by;               ///< The runs that have tagged it as ready.
  Clock::time_point readied_at;           ///< When one last did.
  Clock::time_point started_at;           ///< When it was last started from stopped.
  Clock::time_point queued_until;         ///< If `node.queued`.
  std::chrono::seconds time_limit{};      ///< From then on, unless it is 0.
  bool has_expired = false;
  bool was_expiring = false;  ///< When its limit was lifted. Its removal may have been under way.
  int boots = 0;
  Duration slowest_step = 2s;
  Strings record;
  bool has_autoscaler = false;
  std::set<int> known_to;  ///< The computers whose files have named it as their head.
  fs::path journal;        ///< Where an autoscaler that runs here has it.

  State state();
  bool is_expiring() const {
    return node.expires_at > 0 && node.expires_at - time(nullptr) <= time_limit.count() / 2;
  }
  bool is_live() { return state() == State::pending || state() == State::running; }
  /// Ends all commands, and leaves the disk.
  void cut_power();

  struct Client {
    int run = 0;
    std::function<std::string()> demand;  ///< The output of the demand_command.
    /// Meanwhile nothing passes either way: its scripts start late, its leases run out, and it
    /// learns that on waking.
    std::function<bool()> is_suspended;
    std::function<void()> stop_autoscaler;
    bool& has_taken_journal;
  };
  int run(const std::string& script, const Streams& streams, const Client& client);

  struct Lock {
    int holder = 0;  ///< A run's number.
    Clock::time_point since;
    bool holder_yields = false;
    int queue = 0;
  };
  const Lock& cluster_lock() { return locks_[false]; }

 private:
  class Session;

  int dispatch(const std::string& name, const Strings& arguments, Session& session);
  int hold_lock(const Strings& arguments, Session& session);
  int run_steps(const Strings& arguments, Session& session);

  std::map<bool, Lock> locks_;  ///< By whether it is the autoscaler's seat.
  int step_runs_ = 0;           ///< Each ends the steps of the one before.
  std::map<std::string, std::string> autoscaler_files_;
  int leaving_since_boot_ = -1;  ///< The boot in which an autostop has marked it.
  Signal changed_;
};

}  // namespace clusterhost::simulation
