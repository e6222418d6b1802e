// Machines that outlive their clusters, so that an id is a different node from one day to the next.
#include "chance.hpp"
#include "cloud.hpp"

namespace clusterhost::simulation {
namespace {

class StaticHosts final : public Cloud {
 public:
  StaticHosts() { can.reuses_machines = true; }

 private:
  // It releases whatever holds the host, as a provider may.
  Json answer(const Caller& caller, const std::string& method, const Json& request) override {
    Json reply = Cloud::answer(caller, method, request);
    if (method != "terminate") return reply;
    for (const NodeId id : request["ids"]) find(id)->node.state = State::terminated;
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
      return &machine;
    }
    return nullptr;
  }

  Node shown(const Caller& caller, Machine& machine) override {
    Node node = machine.node;
    if (is_head(node) && node.id != caller.spec.provider.at("head")) {
      node.outdated = node.id + " is no longer in the file";
    } else {
      machine.known_to.insert(caller.computer);
    }
    return node;
  }
};

}  // namespace

std::unique_ptr<Cloud> make_static_hosts() { return std::make_unique<StaticHosts>(); }

}  // namespace clusterhost::simulation
