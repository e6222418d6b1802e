#pragma once

#include "fleet/node.hpp"
#include "support/files.hpp"
#include "transport/transport.hpp"

namespace clusterhost::simulation {

/// One host. It knows the product's scripts by name, and does what bash would.
class Machine {
 public:
  Node node;
  Clock::time_point listed_at;   ///< Listings may lack it until then.
  Clock::time_point settles_at;  ///< When it is no longer pending, stopping or terminating.
  int launched_by = 0;           ///< A run's number.
  int launched_from = 0;         ///< A computer's.
  int boots = 0;
  Duration slowest_step = 2s;
  Strings record;
  fs::path journal;  ///< Where an autoscaler that runs here has it.

  State state();
  bool is_live() { return state() == State::pending || state() == State::running; }
  /// Ends all commands, and leaves the disk.
  void cut_power();

  /// `demand` gives the output of the demand_command. While the client `is_suspended`, nothing
  /// passes either way: its scripts start late, its leases run out, and it learns that on waking.
  int run(const std::string& script, const Streams& streams,
          const std::function<std::string()>& demand,
          const std::function<bool()>& is_suspended = {});

 private:
  class Session;
  struct Lock {
    bool held = false;
    bool holder_yields = false;
    int queue = 0;
  };

  int dispatch(const std::string& name, const Strings& arguments, Session& session);
  int hold_lock(const Strings& arguments, Session& session);
  int run_steps(const Strings& arguments, Session& session);

  std::map<bool, Lock> locks_;  ///< By whether it is the autoscaler's seat.
  int step_runs_ = 0;           ///< Each ends the steps of the one before.
  bool has_autoscaler_ = false;
  std::map<std::string, std::string> autoscaler_files_;
  Signal changed_;
};

}  // namespace clusterhost::simulation
