// A provider of desired states: it owns the head, and keeps each type at the count last committed.
#include <clusterhost/wire.hpp>

#include "chance.hpp"
#include "cloud.hpp"

namespace clusterhost::simulation {
namespace {

class Manager final : public Cloud {
 public:
  Manager() {
    can.desired_state = can.self_setup = can.connect = true;
    can.writable_tags = can.launch_tokens = can.ids_at_launch = false;
  }

 private:
  /// What a client has asked for since its last listing.
  struct Round {
    int version = 0;
    std::map<std::string, int> listed;
    std::vector<sdk::LaunchRequest> launches;
    std::set<NodeId> deletions;
  };

  Json answer(const Caller& caller, const std::string& method, const Json& request) override {
    Round& round = rounds_[caller.run];
    if (method == "node_types") return {{"node_types", Json::array()}};
    if (method == "safe_to_scale") return {{"safe", Clock::now() >= busy_until_}};
    if (method == "commit") return commit(caller, std::exchange(round, {}));
    if (method == "launch") {
      round.launches.push_back(request);
      return sdk::Launched{.accepted = round.launches.back().count};
    }
    if (method == "terminate") {
      for (const NodeId id : request["ids"]) round.deletions.insert(id);
      return {{"failures", Json::object()}};
    }
    if (method == "list") {
      mend(caller.spec);
      round = {version_, counts()};
    }
    return Cloud::answer(caller, method, request);
  }

  std::map<std::string, int> counts() {
    std::map<std::string, int> found;
    for (const Machine* machine : live()) ++found[type_of(machine->node)];
    return found;
  }

  Json commit(const Caller& caller, Round round) {
    if (round.launches.empty() && round.deletions.empty()) return Json::object();
    if (round.version != version_) refuse(sdk::Code::unavailable, "it has changed since");
    ++version_;
    busy_until_ = Clock::now() + up_to(2s);
    for (const NodeId& id : round.deletions) {
      const Node& node = find(id)->node;
      if (find(id)->is_live()) wanted_[type_of(node)] = --round.listed[type_of(node)];
    }
    Cloud::answer(caller, "terminate", {{"ids", round.deletions}});
    for (const auto& launch : round.launches) {
      wanted_[launch.node_type] = round.listed[launch.node_type] + launch.count;
    }
    mend(caller.spec);
    for (const auto& launch : round.launches) caller.after_launch(launch);
    return Json::object();
  }

  void mend(const ClusterSpec& spec) {
    for (Machine& machine : machines) {
      if (is_head(machine.node) && machine.state() == State::failed) {
        machine.node.state = State::terminated;
      }
    }
    auto present = counts();
    for (const auto& [name, type] : spec.node_types) {
      const bool head = name == spec.head_type;
      for (int i = present[name]; i < (head ? 1 : std::max(wanted_[name], type.min_workers)); ++i) {
        ++version_;
        add({{tag::cluster, spec.name},
             {tag::kind, head ? "head" : "worker"},
             {tag::node_type, name},
             {tag::status, status::up_to_date}});
      }
    }
  }

  std::map<int, Round> rounds_;  ///< By run.
  std::map<std::string, int> wanted_;
  int version_ = 1;
  Clock::time_point busy_until_;
};

}  // namespace

std::unique_ptr<Cloud> make_manager() { return std::make_unique<Manager>(); }

}  // namespace clusterhost::simulation
