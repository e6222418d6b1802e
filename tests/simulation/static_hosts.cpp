// Machines that outlive their clusters, so that an id is a different node from one day to the next.
#include "chance.hpp"
#include "cloud.hpp"
#include "plugin/client.hpp"

namespace clusterhost::simulation {
namespace {

class StaticHosts final : public Cloud {
 public:
  StaticHosts() { can.reuses_machines = true; }

 private:
  // It releases only the claim that the caller last saw, as the contract asks.
  Json answer(const Caller& caller, const std::string& method, const Json& request) override {
    if (method != "terminate") return Cloud::answer(caller, method, request);
    NodeIds ids = request["ids"];
    std::erase_if(ids, [&](const NodeId& id) { return seen_[{caller.run, id}] != find(id); });
    Json reply = Cloud::answer(caller, method, {{"ids", ids}});
    for (const NodeId& id : ids) find(id)->node.state = State::terminated;
    return reply;
  }

  Machine* make(const Caller& caller, const sdk::LaunchRequest& request) override {
    const Json& file = caller.spec.provider;
    const bool head = request.tags.at(tag::kind) == "head";
    for (const NodeId id : head ? Json::array({file.at("head")}) : file.at("workers")) {
      if (Machine* holder = find(id); holder && holder->state() != State::terminated) continue;
      Machine& machine = add(request.tags);
      machine.node.id = id;
      machine.node.state = State::running;
      machine.settles_at = Clock::now();
      machine.known_to.insert(caller.computer);
      return seen_[{caller.run, id}] = &machine;
    }
    return nullptr;
  }

  Node shown(const Caller& caller, Machine& machine) override {
    Node node = machine.node;
    seen_[{caller.run, node.id}] = &machine;
    if (is_head(node) && caller.spec.provider.at("head") != node.id) {
      node.outdated = node.id + " is no longer in the file";
    } else {
      machine.known_to.insert(caller.computer);
    }
    return node;
  }

  std::map<std::pair<int, NodeId>, Machine*> seen_;  ///< By run.
};

}  // namespace

std::unique_ptr<Cloud> make_static_hosts() { return std::make_unique<StaticHosts>(); }

}  // namespace clusterhost::simulation
