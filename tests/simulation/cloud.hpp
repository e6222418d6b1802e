#pragma once

#include <list>

#include "machine.hpp"

namespace clusterhost::simulation {

/// A provider that keeps the contract, and does all that the contract allows to make life hard.
class Cloud {
 public:
  static constexpr Duration most_lag = 8s;

  /// Chooses its capabilities, and has some nodes that are not the cluster's.
  Cloud();

  sdk::Capabilities can;
  int gpu_group_size = 1;
  bool is_hostile = true;
  std::list<Machine> machines;

  /// Who makes a call, and how the effects are judged.
  struct Caller {
    int run = 0;
    int computer = 0;
    std::function<void(const sdk::LaunchRequest&)> after_launch;
    std::function<void(Machine&)> before_removal;
  };
  /// Takes time, and may fail before or after it has had its effect.
  Json call(const Caller& caller, const std::string& method, const Json& request);

  Machine* find(const NodeId& id);
  /// Those that are pending or running, in the cluster.
  std::vector<Machine*> live();
  static bool is_foreign(const Node& node);

 private:
  Json answer(const Caller& caller, const std::string& method, const Json& request);
  Json list();
  Json find_nodes(const Json& ids);
  Json launch(const Caller& caller, const sdk::LaunchRequest& request);
  Json change(const Caller& caller, const std::string& method, const Json& ids);
  Machine& add(const sdk::Tags& tags);
  bool is_hidden(const Machine& machine) const;
};

}  // namespace clusterhost::simulation
