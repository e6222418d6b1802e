#include "conformance/trial.hpp"

#include <algorithm>
#include <clusterhost/wire.hpp>

#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost::conformance {
namespace {

using sdk::Code;
using sdk::State;

constexpr int most_workers = 2;
constexpr int fewest_polls = 6;  // However slow the calls or short the file's timeout.

bool has_bare_failure(const Json& reply) {
  const auto bare = [](const Json& failure) {
    const Json message = failure.value("message", Json());
    return !failure.contains("code") || !message.is_string() || message.get<std::string>().empty();
  };
  if (reply.contains("error")) return bare(reply["error"]);
  return reply.contains("failures") &&
         std::any_of(reply["failures"].begin(), reply["failures"].end(), bare);
}

Nodes workers_of_type(Nodes nodes, const std::string& type) {
  std::erase_if(nodes, [&](const sdk::Node& node) {
    return node.state == State::terminating ||
           !sdk::matches(node.tags, {{sdk::tag::kind, "worker"}, {sdk::tag::node_type, type}});
  });
  return nodes;
}

int count_workers(const Nodes& nodes, const std::string& type) {
  return static_cast<int>(units_of(workers_of_type(nodes, type)).size());
}

sdk::LaunchRequest make_request(const std::string& cluster, const std::string& kind,
                                const std::string& type, int count) {
  const std::string token = random_token();
  return {.token = token,
          .node_type = type,
          .count = count,
          .tags = {{sdk::tag::cluster, cluster},
                   {sdk::tag::name, fmt::format("ray-{}-{}", cluster, kind)},
                   {sdk::tag::kind, kind},
                   {sdk::tag::node_type, type},
                   {sdk::tag::status, "uninitialized"},
                   {sdk::tag::token, token},
                   // The longest value that the host writes.
                   {check_tag, "a_b-" + std::string(59, '0')}}};
}

}  // namespace

void skip_unless(bool applies, std::string reason) {
  if (!applies) throw Skipped{std::move(reason)};
}

void skip_unless_declared(bool declared, std::string_view capability) {
  skip_unless(declared, fmt::format("the provider does not declare {}", capability));
}

void expect_none(const sdk::Failures& failures) {
  for (const auto& [id, failure] : failures) {
    throw Error(fmt::format("it failed for {}: {}", id, failure.message), failure.hint);
  }
}

NodeIds ids_of(const Nodes& nodes) {
  NodeIds ids;
  for (const auto& node : nodes) ids.push_back(node.id);
  std::sort(ids.begin(), ids.end());
  return ids;
}

const sdk::Node* with_id(const Nodes& nodes, const sdk::NodeId& id) {
  const auto found = std::ranges::find(nodes, id, &sdk::Node::id);
  return found == nodes.end() ? nullptr : &*found;
}

std::map<std::string, Nodes> units_of(const Nodes& nodes) {
  std::map<std::string, Nodes> units;
  for (const auto& node : nodes) {
    units[node.group.empty() ? "node " + node.id : "group " + node.group].push_back(node);
  }
  return units;
}

Trial::Trial(Subject subject) : subject_(std::move(subject)) {
  provider_ = open(elsewhere(), subject_.run_ssh);
  if (can().desired_state && !subject_.borrowed) {
    throw UsageError("this provider scales a cluster that its manager owns, and cannot make one",
                     "name a scratch cluster with --use-cluster NAME");
  }
  if (!can().desired_state && subject_.borrowed) {
    throw UsageError("--use-cluster is only for providers that declare desired_state",
                     "leave it out: the check makes a cluster of its own");
  }
  plan();
}

void Trial::plan() {
  const ClusterSpec& spec = subject_.file.spec;
  std::map<std::string, int> room;
  for (const auto& [name, type] : spec.node_types) {
    node_configs[name] = type.node_config;
    room[name] = std::min({type.max_workers, spec.max_workers, most_workers});
  }
  if (can().desired_state) {
    const auto types = provider_->node_types();
    if (!types.empty()) room.clear();
    for (const auto& type : types) room[type.name] = type.head ? 0 : type.max_workers;
    const Nodes nodes = list();
    for (auto& [name, free] : room) {
      if (types.empty()) free = spec.node_types.at(name).max_workers;
      free = std::min(free - count_workers(nodes, name), 1);
    }
  } else {
    launches.push_back({make_request(spec.name, "head", spec.head_type, 1)});
  }

  const std::string& wanted = subject_.worker_type;
  const auto chosen = std::ranges::find_if(room, [&](const auto& type) {
    return type.second > 0 && (wanted.empty() || type.first == wanted);
  });
  if (chosen != room.end()) {
    launches.push_back({make_request(spec.name, "worker", chosen->first, chosen->second)});
  } else if (!wanted.empty()) {
    throw UsageError(fmt::format("there is no node type \"{}\" with room for a worker", wanted));
  } else if (launches.empty()) {
    throw Error(fmt::format("cluster {} has no node type with room for a worker", spec.name),
                "check that it exists, and that a type is below its maximum");
  }
}

sdk::Cluster Trial::elsewhere() const {
  sdk::Cluster cluster = subject_.cluster;
  cluster.state_dir = directory() / random_token();
  return cluster;
}

std::unique_ptr<ProviderClient> Trial::open(sdk::Cluster cluster, RunSsh run_ssh) {
  auto client =
      std::make_unique<ProviderClient>(subject_.plugin, std::move(cluster), std::move(run_ssh));
  watch(client->process());
  return client;
}

void Trial::watch(PluginProcess& process) {
  process.observer = std::bind_front(&Trial::observe, this);
}

void Trial::observe(const std::string& method, const Json& request, const Json& reply) {
  last_ = {method, request, reply};
  // The user's file may hold credentials, and reports get passed around.
  for (const char* key : {"file", "provider", "auth"}) {
    if (request.contains(key)) last_->request[key] = "(not shown)";
  }
  if (!bare_failure_ && has_bare_failure(reply)) bare_failure_ = last_;
}

Json Trial::call(const std::string& method, const Json& request) {
  for (Retries retries;;) {
    try {
      return provider_->process().call(method, request);
    } catch (const ProviderError& error) {
      const auto delay = retries.after(error.failure());
      if (!delay) throw;
      sleep_for(*delay);
    }
  }
}

Nodes Trial::list(ProviderClient& provider, const sdk::Tags& filter) {
  provider.list(filter);
  auto nodes = last_.value().reply.at("nodes").get<Nodes>();
  std::erase_if(nodes, [&](const sdk::Node& node) {
    return node.state == State::terminated ||
           (node.state == State::unreachable && !made_.contains(node.id));
  });
  return nodes;
}

void Trial::poll(Duration limit, const Complaint& complaint) const {
  const auto start = Clock::now();
  auto told = start;
  for (int tries = 1;; ++tries) {
    const std::string amiss = complaint();
    if (amiss.empty()) return;
    if (tries >= fewest_polls && Clock::now() - start >= limit) {
      throw Error(fmt::format("after {} s, {}", limit / 1s, amiss));
    }
    if (Clock::now() - told > 15s) {
      log::info("still waiting: {}", amiss);
      told = Clock::now();
    }
    // A tenth of the time so far: quick with a fake, and gentle on a cloud.
    sleep_for(
        std::clamp<Duration>(std::chrono::ceil<Duration>(Clock::now() - start) / 10, 20ms, 5s));
  }
}

Duration Trial::patience() const { return std::min(subject_.file.spec.boot_timeout, 60s); }

void Trial::await(const Complaint& complaint) const {
  poll(subject_.file.spec.boot_timeout, complaint);
}

void Trial::await_briefly(const Complaint& complaint) const { poll(patience(), complaint); }

void Trial::expect_now(const Complaint& complaint) const {
  if (can().find) return await_briefly(complaint);
  if (const std::string amiss = complaint(); !amiss.empty()) throw Error(amiss);
}

void Trial::start_from(Nodes found) { found_ = std::move(found); }

void Trial::need_start() const { skip_unless(found_.has_value(), "an earlier rule failed"); }

std::vector<sdk::LaunchRequest> Trial::requests() const {
  need_start();
  skip_unless(!prepare_failed, "prepare failed");
  std::vector<sdk::LaunchRequest> requests;
  for (const Launch& launch : launches) {
    auto& request = requests.emplace_back(launch.request);
    const auto config = node_configs.find(request.node_type);
    if (config != node_configs.end()) request.node_config = config->second;
    if (can().public_keys) request.public_keys = {subject_.public_key(), key(launch_key)};
  }
  return requests;
}

sdk::Launched Trial::launch(ProviderClient& provider, const sdk::LaunchRequest& request) {
  sleep_for(0ms);  // The last point at which Ctrl-C stops a launch: its reply names what to remove.
  const Shield shield(1h);
  launched_ = true;
  const bool was_unseen = std::exchange(unseen_, true);
  sdk::Launched launched;
  if (can().desired_state) {
    // A round whose commit failed may have taken effect, so each asks only for what is missing.
    const int goal = count_workers(found_.value(), request.node_type) + request.count;
    launched.accepted = request.count;
    round([&](const Nodes& nodes) {
      if (count_workers(nodes, request.node_type) < goal) launched = provider.launch(request);
    });
    return launched;
  }
  try {
    launched = provider.launch(request);
  } catch (const ProviderError& error) {
    unseen_ = was_unseen || error.failure().code == Code::unavailable;
    throw;
  }
  for (const auto& node : launched.nodes) made_.insert(node.id);
  unseen_ = was_unseen || !can().ids_at_launch;
  return launched;
}

Nodes Trial::arrivals(const Nodes& listed, const sdk::LaunchRequest& request) const {
  Nodes nodes = listed;
  std::erase_if(nodes, [&](const sdk::Node& node) {
    return with_id(found_.value(), node.id) ||
           !sdk::matches(node.tags, {{sdk::tag::cluster, subject_.cluster.name},
                                     {sdk::tag::kind, request.tags.at(sdk::tag::kind)},
                                     {sdk::tag::node_type, request.node_type}});
  });
  return nodes;
}

void Trial::round(const std::function<void(const Nodes&)>& change, bool commit) {
  await([&]() -> std::string {
    const Nodes nodes = list();
    if (!provider_->safe_to_scale()) return "it is not safe to scale";
    change(nodes);
    try {
      if (commit) provider_->commit();
    } catch (const ProviderError& error) {
      const Code code = error.failure().code;
      if (code != Code::unavailable && code != Code::throttled) throw;
      return error.what();
    }
    return "";
  });
}

sdk::Failures Trial::terminate(const NodeIds& ids) {
  if (!can().desired_state) return provider_->terminate(ids, permit());
  sdk::Failures failures;
  round([&](const Nodes&) { failures = provider_->terminate(ids, permit()); });
  return failures;
}

void Trial::await_gone(const NodeIds& ids) {
  await([&]() -> std::string {
    const Nodes listed = list();
    for (const auto& id : ids) {
      if (const sdk::Node* node = with_id(listed, id)) {
        return fmt::format("{} is still {}", id, to_string(node->state));
      }
    }
    return "";
  });
  for (const auto& id : ids) made_.erase(id);
}

const Nodes& Trial::nodes() const {
  skip_unless(!running.empty(), "no node is running");
  return running;
}

Nodes Trial::sample() const {
  const sdk::Node& last = nodes().back();
  Nodes hosts = running;
  std::erase_if(hosts, [&](const sdk::Node& node) {
    return last.group.empty() ? node.id != last.id : node.group != last.group;
  });
  return hosts;
}

std::string Trial::key(const std::string& name) const {
  const std::string path = directory() / name;
  if (!fs::exists(path)) {
    const Output made = capture_process(
        {"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "clusterhost-check", "-f", path});
    expect(made.status == 0, "cannot make a key: {}", made.complaint());
  }
  return std::string(trim(read_file(path + ".pub").value_or("")));
}

void Trial::clean_up() {
  if (!found_) return;
  const Shield shield(24h);  // Each step has a limit of its own.
  if (can().desired_state) return restore_count();

  // One step's failure does not spare the others.
  std::optional<Error> failure;
  const auto attempt = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (!failure) failure = error;
    }
  };
  if (authorized) attempt([&] { provider_->authorize(""); });
  attempt([&] { remove_nodes(); });
  attempt([&] { provider_->cleanup({.purge = true}); });
  if (failure) throw Error(*failure);
}

void Trial::remove_nodes() {
  if (!launched_) return;
  if (can().find && !booted) {
    // Terminating a node that the service does not know of yet would succeed, and leave it running.
    try {
      await_briefly([&] {
        const auto found = provider_->find({made_.begin(), made_.end()});
        return found.nodes.size() < made_.size() ? "some new nodes cannot be found" : "";
      });
    } catch (const Error& error) {
      log::warning("{}", error.what());
    }
  }
  // These need no listing, so they go even if listing is what is broken.
  sdk::Failures failures = provider_->terminate({made_.begin(), made_.end()}, permit());
  const bool may_surface = unseen_ && !booted && (can().find || !can().ids_at_launch);
  const auto quiet_until = Clock::now() + (may_surface ? patience() / 2 : 0s);
  await([&]() -> std::string {
    Nodes left = list();
    std::erase_if(left, [&](const sdk::Node& node) {
      return !made_.contains(node.id) && !sdk::matches(node.tags, filter());
    });
    if (left.empty()) {
      return Clock::now() < quiet_until ? "a launch may yet bring up nodes" : "";
    }
    NodeIds fresh;
    for (const auto& node : left) {
      if (made_.insert(node.id).second) fresh.push_back(node.id);
    }
    failures.merge(provider_->terminate(fresh, permit()));
    const std::string names = "these nodes are left: " + join(ids_of(left), ", ");
    const auto refused = [&](const sdk::Node& node) { return failures.contains(node.id); };
    if (std::ranges::all_of(left, refused)) {
      throw Error(fmt::format("{} ({})", names, failures.at(left.front().id).message));
    }
    return names;
  });
  launched_ = false;
}

void Trial::restore_count() {
  if (!launched_) return;
  const sdk::LaunchRequest& request = launches.back().request;
  const int goal = count_workers(*found_, request.node_type);
  if (launches.back().ids.empty()) {
    try {
      await_briefly([&] { return arrivals(list(), request).empty() ? "no worker has come" : ""; });
    } catch (const Error& error) {
      // No `terminate` can name a worker that was promised and never came.
      log::warning("{}", error.what());
      provider_->cleanup({});
    }
  }
  NodeIds surplus;
  round([&](const Nodes& nodes) {
    surplus.clear();
    int over = count_workers(nodes, request.node_type) - goal;
    for (const auto& [name, hosts] :
         units_of(arrivals(workers_of_type(nodes, request.node_type), request))) {
      if (over-- <= 0) break;
      for (const auto& host : hosts) surplus.push_back(host.id);
    }
    expect_none(provider_->terminate(surplus, permit()));
  });
  await_gone(surplus);
  await([&] {
    const int count = count_workers(list(), request.node_type);
    return count == goal ? ""
                         : fmt::format("there are {} workers of type {}, where there were {}",
                                       count, request.node_type, goal);
  });
}

}  // namespace clusterhost::conformance
