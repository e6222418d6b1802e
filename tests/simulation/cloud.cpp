#include "cloud.hpp"

#include <clusterhost/wire.hpp>

#include "chance.hpp"
#include "plugin/process.hpp"

namespace clusterhost::simulation {
namespace {

using sdk::Code;

[[noreturn]] void refuse(Code code, const char* message) {
  throw ProviderError(message, {code, message});
}

}  // namespace

Cloud::Cloud() {
  can.find = percent(70);
  can.launch_tokens = percent(80);
  can.stop = can.keep_stopped = percent(25);
  can.machine_types = true;
  gpu_group_size = percent(25) ? 2 : 1;
  for (const auto& [cluster, kind] :
       {std::pair("sim2", "head"), {"Sim", "worker"}, {"sim", "unmanaged"}}) {
    add({{tag::cluster, cluster}, {tag::kind, kind}, {tag::node_type, "cpu"}});
  }
}

bool Cloud::is_foreign(const Node& node) {
  return tag_of(node, tag::cluster) != "sim" || tag_of(node, tag::kind) == "unmanaged";
}

Machine* Cloud::find(const NodeId& id) {
  const auto found = std::find_if(machines.begin(), machines.end(),
                                  [&](const Machine& machine) { return machine.node.id == id; });
  return found == machines.end() ? nullptr : &*found;
}

std::vector<Machine*> Cloud::live() {
  std::vector<Machine*> found;
  for (Machine& machine : machines) {
    if (machine.is_live() && !is_foreign(machine.node)) found.push_back(&machine);
  }
  return found;
}

Machine& Cloud::add(const sdk::Tags& tags) {
  Machine& machine = machines.emplace_back();
  // Ids are in no order, as a cloud's are.
  machine.node = {.id = fmt::format("m{}-{}", between(10, 99), machines.size()),
                  .tags = tags,
                  .internal_ip = fmt::format("10.0.0.{}", machines.size())};
  machine.listed_at = Clock::now() + (can.find && is_hostile ? up_to(most_lag) : 0ms);
  machine.settles_at = Clock::now() + up_to(percent(50) ? 1ms : 10s);
  return machine;
}

bool Cloud::is_hidden(const Machine& machine) const {
  return Clock::now() < machine.listed_at && percent(85);
}

Json Cloud::call(const Caller& caller, const std::string& method, const Json& request) {
  if (method == "describe") return sdk::Description{can};
  try {
    sleep_for(up_to(200ms));
  } catch (const Cancelled&) {
    try {
      if (method == "launch" && percent(50)) launch(caller, request);  // It had been sent.
    } catch (const ProviderError&) {
      // Nobody is left to hear it.
    }
    throw;
  }
  if (is_hostile && percent(8)) refuse(Code::throttled, "slow down");
  if (is_hostile && percent(3)) refuse(Code::unavailable, "the request was lost");
  Json reply = answer(caller, method, request);
  sleep_for(up_to(200ms));
  if (is_hostile && percent(method == "launch" ? 20 : 4))
    refuse(Code::unavailable, "the reply was lost");
  return reply;
}

Json Cloud::answer(const Caller& caller, const std::string& method, const Json& request) {
  if (method == "list") return list();
  if (method == "find") return find_nodes(request["ids"]);
  if (method == "launch") return launch(caller, request);
  if (method == "machine_types") {
    const sdk::MachineType gpu{.group_size = gpu_group_size};
    return {{"machine_types", {{"gpu", gpu}, {"renamed", gpu}}}};
  }
  if (method != "set_tags") return change(caller, method, request["ids"]);
  sdk::Failures failures;
  for (const sdk::TagChange change : request["changes"]) {
    Machine* machine = find(change.id);
    if (machine->state() == State::terminated)
      failures[change.id] = {Code::not_found, "it is gone"};
    for (const auto& [key, value] : change.tags) machine->node.tags[key] = value;
  }
  return {{"failures", failures}};
}

// It ignores the filter, which the host must not take on trust.
Json Cloud::list() {
  Json nodes = Json::array();
  for (Machine& machine : machines) {
    if (machine.state() != State::terminated && !is_hidden(machine)) nodes.push_back(machine.node);
  }
  return {{"nodes", std::move(nodes)}};
}

Json Cloud::find_nodes(const Json& ids) {
  sdk::Found found;
  for (const NodeId id : ids) {
    Machine& machine = *find(id);
    machine.state();
    if (is_hidden(machine)) {
      found.failures[id] = {Code::not_found, "no such node", "", 1000, 12};
    } else {
      found.nodes.push_back(machine.node);
    }
  }
  return found;
}

Json Cloud::launch(const Caller& caller, const sdk::LaunchRequest& request) {
  sdk::Launched launched;
  for (const Machine& machine : machines) {
    if (can.launch_tokens && tag_of(machine.node, tag::token) == request.token) {
      launched.nodes.push_back(machine.node);
    }
  }
  if (!launched.nodes.empty()) return launched;

  if (is_hostile && percent(10)) refuse(Code::capacity, "sold out");
  const int count = is_hostile && percent(25) ? between(1, request.count) : request.count;
  const int hosts =
      request.node_type == "gpu" || request.node_type == "renamed" ? gpu_group_size : 1;
  for (int i = 0; i < count * hosts; ++i) {
    const Machine& previous = machines.back();
    Machine& machine = add(request.tags);
    machine.launched_by = caller.run;
    machine.launched_from = caller.computer;
    machine.node.group_size = hosts;
    machine.node.host_index = i % hosts;
    if (hosts > 1) machine.node.group = request.token + std::to_string(i / hosts);
    if (i % hosts > 0) machine.settles_at = previous.settles_at;
    launched.nodes.push_back(machine.node);
  }
  caller.after_launch(request);
  return launched;
}

Json Cloud::change(const Caller& caller, const std::string& method, const Json& ids) {
  for (const NodeId id : ids) {
    if (method != "start") caller.before_removal(*find(id));
  }
  for (const NodeId id : ids) {
    Machine& machine = *find(id);
    const State before = machine.state();
    if (before == State::terminating || before == State::terminated) continue;
    if (method == "start" ? before != State::stopped : method == "stop" && !machine.is_live())
      continue;
    machine.node.state = method == "start"  ? State::pending
                         : method == "stop" ? State::stopping
                                            : State::terminating;
    machine.settles_at = Clock::now() + up_to(3s);
    machine.cut_power();
  }
  return {{"failures", Json::object()}};
}

}  // namespace clusterhost::simulation
