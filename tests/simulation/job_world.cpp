#include "job_world.hpp"

#include "jobs/watchdog.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost::simulation {

JobWorld::JobWorld(fs::path dir, const std::function<Clouds()>& choose_clouds)
    : dir_(std::move(dir)), clouds_(choose_clouds()) {
  order_ = {.name = "sim", .cluster = "sim", .command = "work", .owner = "ann"};
  order_.all_nodes = percent(60);
  order_.max_recoveries = between(1, 4);
  order_.timeout_s = percent(15) ? between(10, 120) : 0;
  order_.patience = patience;
  command_.length = up_to(percent(70) ? 30s : 240s);
  command_.exit_status = percent(80) ? 0 : 3;
  command_.rank_count = order_.all_nodes ? 1 + edition_[2] : 1;
}

JobWorld::~JobWorld() {
  kill(runner_);
  for (Process& watchdog : watchdogs_) kill(watchdog);
}

void JobWorld::submit(const jobs::Itinerary& itinerary) {
  jobs::save_order(layout_, order_);
  write_file(layout_.output("sim"), "");
  store_.add_all({{.cluster = "sim",
                   .state = jobs::state::starting,
                   .submitted = time(nullptr),
                   .itinerary = itinerary}});
}

/// The first of those whose cloud has the node.
std::size_t JobWorld::candidate_of(const NodeId& id) const {
  return std::ranges::find_if(clouds_,
                              [&](const auto& cloud) { return cloud->find(id) != nullptr; }) -
         clouds_.begin();
}

void JobWorld::kill(Process& process) {
  process.is_killed = true;
  process.task.cancel();
}

bool JobWorld::is_silent(const Process& caller, const Machine& machine) const {
  const auto until = silent_until_.find(&machine);
  return (!caller.host && lacks_nodes_) ||
         (until != silent_until_.end() && Clock::now() < until->second);
}

void JobWorld::check_end() {
  const jobs::Job job = store_.get(1);
  referee_.expect(job.is_over(), "the job stays " + job.state + ": " + job.reason);
  const bool has_exited = job.exit_status >= 0;
  referee_.expect((job.state == jobs::state::succeeded) == (job.exit_status == 0),
                  "the job's state belies its status");
  referee_.expect(!has_exited || job.exit_status == command_.exit_status,
                  "the job has a status that its command did not give: " + job.reason);
  referee_.expect(job.exit_status != 0 || command_.has_finished(),
                  "a job that had not finished has succeeded");
  const bool is_unknown = contains(job.reason, "unknown");
  referee_.expect(was_away_ || !is_unknown, "the end is unknown, though the controller was there");
  referee_.expect(has_exited || is_unknown || command_.is_harmed || !command_.has_finished() ||
                      job.recoveries > 0 || order_.timeout_s > 0 ||
                      job.state == jobs::state::cancelled,
                  "a finished job is reported so: " + job.reason);
  referee_.expect(job.recoveries <= order_.max_recoveries, "there were too many recoveries");
  sleep_for(10s);
  check_nothing_is_left();
}

void JobWorld::await_own_end() {
  const auto has_watchdog = [](const Process& it) { return !it.is_killed; };
  const bool was_guarded = can_heads_act_ && std::ranges::any_of(watchdogs_, has_watchdog);
  if (!was_guarded) return;
  if (percent(50)) command_.hang();
  const auto limit = Clock::now() + patience.orphan + patience.grace + 4min;
  while (std::ranges::any_of(watchdogs_, has_watchdog) && Clock::now() < limit) sleep_for(5s);
  sleep_for(10s);
  check_nothing_is_left();
}

/// A static host that was given up for silent keeps its claim, and the job says so.
void JobWorld::check_nothing_is_left() {
  for (const auto& cloud : clouds_) {
    for (Machine& machine : cloud->machines) {
      referee_.expect(Cloud::is_foreign(machine.node) || machine.state() == State::terminated ||
                          silent_until_.contains(&machine) ||
                          (cloud->can.reuses_machines &&
                           contains(store_.get(1).reason, machine.node.id + " is unreachable")),
                      "the job has left " + machine.node.id);
    }
  }
}

void JobWorld::spawn(Process& process, std::function<void()> body) {
  process.number = ++processes_;
  process.is_killed = false;
  // As its supervisor does.
  process.task.spawn([this, &process, body = std::move(body)] {
    for (;; sleep_for(1s)) {
      try {
        return body();
      } catch (const Error& error) {
        log::info("process {} starts again: {}", process.number, error.what());
      } catch (const std::exception& error) {
        return referee_.expect(false, std::string("an unexpected exception: ") + error.what());
      }
    }
  });
}

void JobWorld::start_runner() {
  runner_.task.join();
  const auto open_candidate = [this](const auto&, const auto&, std::size_t candidate) {
    return open(runner_, candidate);
  };
  const auto start_watchdog = [this](Cluster&, const Node& head, jobs::WatchdogStart start) {
    Machine& machine = *clouds_[candidate_of(head.id)]->find(head.id);
    const int boot = machine.boots;
    if (!has_watchdog(machine) || start.anew) pause(runner_, machine, boot, up_to(3s));
    if (start.anew) stop_watchdog(machine);
    if (has_watchdog(machine)) return;
    if (!start.keeps_report) fs::remove(watchdog_dir(machine) / "report");
    run_watchdog(machine);
  };
  const jobs::RunnerHooks surroundings{open_candidate, start_watchdog};
  spawn(runner_, [this, surroundings] { jobs::run_job(layout_, 1, surroundings); });
}

fs::path JobWorld::watchdog_dir(const Machine& head) {
  return head.journal.parent_path() / jobs::watchdog_name;
}

bool JobWorld::has_watchdog(const Machine& machine) const {
  return std::ranges::any_of(
      watchdogs_, [&](const Process& it) { return it.host == &machine && !it.is_killed; });
}

void JobWorld::run_watchdog(Machine& head) {
  Process& process = watchdogs_.emplace_back();
  process.host = &head;
  spawn(process, [this, &process, &head] {
    jobs::run_watchdog(watchdog_dir(head),
                       [&] { return open(process, candidate_of(head.node.id)); });
  });
}

bool JobWorld::stop_watchdog(const Machine& machine) {
  const bool had_one = has_watchdog(machine);
  for (Process& watchdog : watchdogs_) {
    if (watchdog.host == &machine) kill(watchdog);
  }
  return had_one;
}

void JobWorld::await_waking(const Process& process) const {
  while (!process.host && is_suspended_) sleep_for(1s);
  if (process.is_killed) throw Cancelled{};
}

void JobWorld::check_removal(const Process& process, Machine& machine, bool keeps_disk) {
  referee_.expect(!Cloud::is_foreign(machine.node), "a foreign node was deleted");
  referee_.expect(!keeps_disk, "a job's node was only stopped");
  if (process.host) {
    const Duration least = order_.timeout_s > 0 ? 5s : patience.grace;
    referee_.expect(command_.longest_silence(*process.host) >= least,
                    "the cluster ended itself while its controller was there");
    // A repeated launch keeps its tags, so a head may have workers of an earlier life.
    const Cloud& cloud = *clouds_[candidate_of(machine.node.id)];
    referee_.expect(cloud.birth_of_life(machine) <= cloud.birth_of_life(*process.host) ||
                        silent_until_.contains(&machine),
                    "a head removed a node of a later life");
  } else {
    on_removal_by_runner(machine);
  }
  stop_watchdog(machine);
}

Json JobWorld::call_provider(Process& process, std::size_t candidate, const std::string& method,
                             Json request) {
  Cloud& cloud = *clouds_[candidate];
  await_waking(process);
  if (!process.host) on_call(candidate, method, false);
  const bool asks_hosts = cloud.can.reuses_machines;
  if (method != "describe" && process.host && !can_heads_act_)
    refuse(sdk::Code::auth, "the head has no rights");
  if (method != "describe" && !process.host && lacks_provider_ && !asks_hosts) {
    sleep_for(1s);
    refuse(sdk::Code::unavailable, "there is no route to the service");
  }
  if (asks_hosts && method == "launch" && lacks_nodes_)
    refuse(sdk::Code::capacity, "no host answers");
  sdk::Failures unanswered;
  for (const NodeId& id : asks_hosts ? request.value("ids", NodeIds()) : NodeIds()) {
    if (is_silent(process, *cloud.find(id)))
      unanswered[id] = {.code = sdk::Code::unavailable, .message = "it is silent", .max_tries = 1};
  }
  if (!unanswered.empty()) return {{"failures", unanswered}};
  const Cloud::Caller caller{
      process.number,
      process.host ? 1 : 0,
      file_of(edition_).spec,
      [](Machine&) {},
      [&](const auto&) { referee_.expect(!process.host, "a watchdog launched a node"); },
      [&](Machine& machine, bool keeps_disk) { check_removal(process, machine, keeps_disk); }};
  Json reply = cloud.call(caller, method, request);
  await_waking(process);
  if (!process.host) on_call(candidate, method, true);
  if (asks_hosts && method == "list") hide_silent_hosts(process, cloud, reply["nodes"]);
  return reply;
}

/// A static host that is silent is listed whether or not the cluster holds it.
void JobWorld::hide_silent_hosts(const Process& process, const Cloud& cloud, Json& nodes) {
  std::map<NodeId, Node> shown;
  for (const Node node : nodes) shown[node.id] = node;
  for (const Machine& machine : cloud.machines) {
    if (Cloud::is_foreign(machine.node) || !is_silent(process, machine)) continue;
    shown[machine.node.id] = {
        .id = machine.node.id,
        .state = State::unreachable,
        .reason = "it is silent",
        .tags = {{tag::cluster, "sim"}, {tag::kind, tag_of(machine.node, tag::kind)}}};
  }
  nodes = Json::array();
  for (const auto& [id, node] : shown) nodes.push_back(node);
}

/// Waits on a connection.
void JobWorld::pause(const Process& process, Machine& machine, int boot, Duration length) const {
  sleep_for(length);
  await_waking(process);
  // The home of a static host outlives its node.
  const bool is_up = machine.state() == State::running ||
                     clouds_[candidate_of(machine.node.id)]->can.reuses_machines;
  if (!is_up || machine.boots != boot || is_silent(process, machine))
    throw ConnectionError(ConnectionError::Cause::dropped, "the connection is lost");
}

TransportPtr JobWorld::connect(Process& process, Machine& machine) {
  machine.journal = dir_ / ".clusterhost/nodes" / slug("sim") / slug(machine.node.id) / "launches";
  pause(process, machine, machine.boots, is_silent(process, machine) ? 2s : 1ms);
  return std::make_shared<FunctionTransport>([&](const auto& script, const Streams& streams) {
    const auto wait = [&, boot = machine.boots](Duration length) {
      pause(process, machine, boot, length);
    };
    wait(up_to(50ms));
    if (streams.input == sized(":")) return 0;
    const auto [name, arguments] = parse_call(script == run_input ? streams.input : script);
    if (const auto status = command_.run(machine, name, arguments, streams.out, wait))
      return *status;
    if (machine.state() != State::running)
      throw ConnectionError(ConnectionError::Cause::dropped, "the node is gone");
    const auto is_absent = [&] {
      return (!process.host && is_suspended_) || is_silent(process, machine);
    };
    return machine.run(script, streams,
                       {process.number, [] { return ""; }, is_absent, [] {}, has_taken_journal_});
  });
}

std::unique_ptr<Cluster> JobWorld::open(Process& process, std::size_t candidate) {
  ClusterFile file = file_of(edition_);
  if (candidate > 0) file.spec.provider["candidate"] = candidate;  // For a journal of its own.
  if (process.host) file.spec.on_head = {process.host->node.id};
  setenv("XDG_STATE_HOME", (dir_ / "state").c_str(), 1);
  return std::make_unique<Cluster>(
      file, Manifest{},
      Cluster::Options{.provider =
                           [this, &process, candidate](const auto& method, const Json& request) {
                             return call_provider(process, candidate, method, request);
                           },
                       .transport =
                           [this, &process, candidate](const Node& node) {
                             return connect(process, *clouds_[candidate]->find(node.id));
                           }});
}

}  // namespace clusterhost::simulation
