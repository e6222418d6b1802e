#include "cloud.hpp"

#include <clusterhost/wire.hpp>

#include "chance.hpp"
#include "edition.hpp"
#include "plugin/process.hpp"

namespace clusterhost::simulation {

using sdk::Code;

void refuse(Code code, const char* message) { throw ProviderError(message, {code, message}); }

std::unique_ptr<Cloud> Cloud::choose() {
  // Its stories take several times as long as the others.
  if (schedule_between(1, 100) > 95) return make_scheduler();
  const int choice = between(1, 100);
  if (choice <= 25) return make_static_hosts();
  if (choice <= 40) return make_manager();
  auto cloud = std::make_unique<Cloud>();
  sdk::Capabilities& can = cloud->can;
  can.find = percent(70);
  can.launch_tokens = percent(80);
  can.stop = can.keep_stopped = percent(35);
  if (can.find) cloud->most_lag = percent(15) ? 3min : usual_lag;
  cloud->gpu_group_size = percent(25) ? 2 : 1;
  can.connect = choice > 85;
  cloud->is_stopped_by_users = stop_percent(35);
  can.stop = can.stop || cloud->is_stopped_by_users;
  cloud->has_spot_gpus = cloud->is_stopped_by_users && stop_percent(50);
  return cloud;
}

Cloud::Cloud() {
  can.machine_types = can.preview = true;
  for (const auto& [cluster, kind] :
       {std::pair("sim2", "head"), {"Sim", "worker"}, {"sim", "unmanaged"}}) {
    add({{tag::cluster, cluster}, {tag::kind, kind}, {tag::node_type, "cpu"}});
  }
}

bool Cloud::is_foreign(const Node& node) {
  return tag_of(node, tag::cluster) != "sim" || tag_of(node, tag::kind) == "unmanaged";
}

Machine* Cloud::find(const NodeId& id) {
  const auto found = std::find_if(machines.rbegin(), machines.rend(),
                                  [&](const Machine& machine) { return machine.node.id == id; });
  return found == machines.rend() ? nullptr : &*found;
}

std::vector<Machine*> Cloud::live() {
  std::vector<Machine*> found;
  for (Machine& machine : machines) {
    if (machine.is_live() && !is_foreign(machine.node)) found.push_back(&machine);
  }
  return found;
}

std::size_t Cloud::birth_of_life(const Machine& machine) const {
  const auto life_of = [](const Machine& it) { return tag_of(it.node, tag::life); };
  return std::distance(machines.begin(), std::ranges::find(machines, life_of(machine), life_of));
}

Machine& Cloud::add(const sdk::Tags& tags) {
  Machine& machine = machines.emplace_back();
  // Ids are in no order, as a cloud's are.
  machine.node = {.id = fmt::format("m{}-{}", between(10, 99), machines.size()),
                  .tags = tags,
                  .internal_ip = fmt::format("10.0.0.{}", machines.size())};
  machine.listed_at = Clock::now() + (can.find && is_hostile ? up_to(most_lag) : 0ms);
  machine.settles_at = Clock::now() + up_to(percent(50) ? 1ms : 10s);
  if (is_hostile && percent(10)) machine.slowest_step = 20s;
  return machine;
}

void Cloud::lift_time_limits() {
  has_time_limits = false;
  for (Machine* machine : live()) {
    machine->was_expiring = machine->is_expiring();
    machine->time_limit = 0s;
    machine->node.expires_at = 0;
  }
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
      if (method == "launch" && percent(50)) answer(caller, method, request);  // It had been sent.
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
  if (method == "list") return list(caller);
  if (method == "preview") {
    for (const sdk::LaunchRequest launch : request["launches"]) check_size(launch);
    return {{"warnings", Json::array()}};
  }
  if (method == "find") return find_nodes(request["ids"]);
  if (method == "launch") return launch(caller, request);
  if (method == "connect") {
    std::map<NodeId, sdk::Access> access;
    for (const Node node : request["nodes"]) {
      if (Clock::now() < find(node.id)->settles_at + agent_lag)
        access[node.id].not_yet = "no agent";
    }
    return {{"access", access}};
  }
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
    if (sdk::matches(change.tags, {{tag::status, status::up_to_date}})) {
      machine->readied_by.insert(caller.run);
      machine->readied_at = Clock::now();
    }
  }
  return {{"failures", failures}};
}

// It ignores the filter, which the host must not take on trust.
Json Cloud::list(const Caller& caller) {
  Json nodes = Json::array();
  for (Machine& machine : machines) {
    if (machine.state() == State::terminated || is_hidden(machine)) continue;
    nodes.push_back(shown(caller, machine));
    if (Clock::now() < machine.seems_stopped_until) nodes.back()["state"] = State::stopped;
    caller.on_listed(machine);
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

void Cloud::check_size(const sdk::LaunchRequest& request) {
  if (is_misspelt(request.node_config)) refuse(Code::invalid, "there is no such size");
}

void Cloud::check_market(const Caller& caller, const sdk::LaunchRequest& request) const {
  if (!has_shortages || caller.spec.node_types.at(request.node_type).alternatives.empty()) return;
  const bool is_first = !request.node_config.contains("market");
  if (is_hostile ? !percent(is_first ? 60 : 30) : !is_first) return;
  if (percent(50)) refuse(Code::capacity, "this market is sold out");
  throw ProviderError("over quota", {.code = Code::invalid, .quota = true});
}

Json Cloud::launch(const Caller& caller, const sdk::LaunchRequest& request) {
  sdk::Launched launched;
  for (const Machine& machine : machines) {
    if (can.launch_tokens && tag_of(machine.node, tag::token) == request.token) {
      launched.nodes.push_back(machine.node);
    }
  }
  if (!launched.nodes.empty()) return launched;

  check_size(request);
  check_market(caller, request);
  if (is_sold_out || (is_hostile && percent(10))) refuse(Code::capacity, "sold out");
  const int count = is_hostile && percent(25) ? between(1, request.count) : request.count;
  const int hosts =
      request.node_type == "gpu" || request.node_type == "renamed" ? gpu_group_size : 1;
  for (int i = 0; i < count * hosts; ++i) {
    const Machine& previous = machines.back();
    Machine* const made = make(caller, request);
    if (!made && i == 0) refuse(Code::capacity, "no host is free");
    if (!made) break;
    Machine& machine = *made;
    machine.launched_by = caller.run;
    machine.launched_from = caller.computer;
    machine.node.spot = has_spot_gpus && request.node_type == "gpu";
    machine.node.group_size = hosts;
    machine.node.host_index = i % hosts;
    if (hosts > 1) machine.node.group = request.token + std::to_string(i / hosts);
    if (i % hosts > 0) machine.settles_at = previous.settles_at;
    if (has_shortages && is_hostile && !can.queues && hosts == 1 && percent(15)) {
      machine.node.queued = true;
      machine.node.reason = "no room";
      machine.queued_until = Clock::now() + up_to(5min);
    }
    launched.nodes.push_back(machine.node);
  }
  caller.after_launch(request);
  return launched;
}

Json Cloud::change(const Caller& caller, const std::string& method, const Json& ids) {
  sdk::Failures failures;
  for (const NodeId id : ids) {
    if (method == "stop" && (find(id)->state() == State::pending || find(id)->node.spot)) {
      failures[id] = {Code::invalid, "it is not in a state from which it can be stopped"};
    } else if (method != "start") {
      caller.before_removal(*find(id), method == "stop");
    }
  }
  for (const NodeId id : ids) {
    Machine& machine = *find(id);
    const State before = machine.state();
    if (failures.contains(id) || before == State::terminating || before == State::terminated)
      continue;
    if (method == "start" ? before != State::stopped : method == "stop" && !machine.is_live())
      continue;
    machine.node.state = method == "start"  ? State::pending
                         : method == "stop" ? State::stopping
                                            : State::terminating;
    machine.settles_at = Clock::now() + up_to(method == "start" ? 10s : 3s);
    if (method == "start") machine.started_at = Clock::now();
    const bool lags = method == "start" && can.find && is_hostile && percent(30);
    machine.seems_stopped_until = Clock::now() + (lags ? up_to(usual_lag) : 0ms);
    has_hidden_a_start = has_hidden_a_start || lags;
    machine.cut_power();
  }
  return {{"failures", failures}};
}

}  // namespace clusterhost::simulation
