#pragma once

#include "fleet/node.hpp"
#include "support/files.hpp"
#include "transport/transport.hpp"

namespace clusterhost::simulation {

/// One host. It knows the product's scripts by sight, and does what bash would.
class Machine {
 public:
  Node node;
  Clock::time_point listed_at;   ///< Listings may lack it until then.
  Clock::time_point settles_at;  ///< When it is no longer pending, stopping or terminating.
  int launched_by = 0;           ///< A run's number.
  int launched_from = 0;         ///< A computer's.
  int boots = 0;
  Strings record;
  fs::path journal;  ///< Where an autoscaler that runs here has it.

  State state();
  bool is_live() { return state() == State::pending || state() == State::running; }
  /// Ends all commands, and leaves the disk.
  void cut_power();

  /// `demand` gives the output of the demand_command.
  int run(const std::string& script, const Streams& streams,
          const std::function<std::string()>& demand);

 private:
  struct Lock {
    bool held = false;
    bool holder_yields = false;
    int queue = 0;
  };

  void pause(Duration duration, int boot);
  void hold_lock(const std::string& script, const Streams& streams);
  void run_steps(const std::string& script, const Streams& streams);
  void attend_desk(const std::string& script, const Streams& streams);

  std::map<bool, Lock> locks_;  ///< By whether it is the autoscaler's seat.
  std::map<std::string, std::string> autoscaler_;
  Signal changed_;
};

}  // namespace clusterhost::simulation
