#pragma once

#include <list>

#include "machine.hpp"

namespace clusterhost::simulation {

/// A provider that keeps the contract, and does all that the contract allows to make life hard.
class Cloud {
 public:
  static constexpr Duration usual_lag = 8s;
  /// Until so long after a machine has started, `connect` answers "not yet".
  static constexpr Duration agent_lag = 20s;

  /// A cloud of some capabilities, static hosts, a manager of desired states, or a scheduler.
  static std::unique_ptr<Cloud> choose();
  /// It has some nodes that are not the cluster's.
  Cloud();
  virtual ~Cloud() = default;

  sdk::Capabilities can;
  Duration most_lag = 0s;
  bool is_stopped_by_users = false;  ///< The story has `stop` and `start`.
  bool has_spot_gpus = false;
  int gpu_group_size = 1;
  bool is_hostile = true;
  bool has_hidden_a_start = false;
  bool is_sold_out = false;  ///< For good.
  bool has_long_waits = false;
  bool has_time_limits = false;
  /// Types that have alternatives often need them. Once all is calm, they always do.
  bool has_shortages = false;
  std::list<Machine> machines;

  /// Who makes a call, and how the effects are judged.
  struct Caller {
    int run = 0;
    int computer = 0;
    const ClusterSpec& spec;
    std::function<void(Machine&)> on_listed;
    std::function<void(const sdk::LaunchRequest&)> after_launch;
    std::function<void(Machine&, bool keeps_disk)> before_removal;
  };
  /// Takes time, and may fail before or after it has had its effect.
  Json call(const Caller& caller, const std::string& method, const Json& request);

  /// The latest with that id.
  Machine* find(const NodeId& id);
  /// Those that are pending or running, in the cluster.
  std::vector<Machine*> live();
  /// The index in `machines` of the first that has the same life.
  std::size_t birth_of_life(const Machine& machine) const;
  static bool is_foreign(const Node& node);
  void lift_time_limits();

 protected:
  virtual Json answer(const Caller& caller, const std::string& method, const Json& request);
  /// Null if there is no room.
  virtual Machine* make(const Caller&, const sdk::LaunchRequest& request) {
    return &add(request.tags);
  }
  virtual Node shown(const Caller&, Machine& machine) { return machine.node; }
  Machine& add(const sdk::Tags& tags);

 private:
  Json list(const Caller& caller);
  Json find_nodes(const Json& ids);
  static void check_size(const sdk::LaunchRequest& request);
  void check_market(const Caller& caller, const sdk::LaunchRequest& request) const;
  Json launch(const Caller& caller, const sdk::LaunchRequest& request);
  Json change(const Caller& caller, const std::string& method, const Json& ids);
  bool is_hidden(const Machine& machine) const;
};

std::unique_ptr<Cloud> make_static_hosts();
std::unique_ptr<Cloud> make_manager();
std::unique_ptr<Cloud> make_scheduler();

[[noreturn]] void refuse(sdk::Code code, const char* message);

}  // namespace clusterhost::simulation
