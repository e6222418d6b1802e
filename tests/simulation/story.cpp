#include "story.hpp"

#include "chance.hpp"
#include "reconcile/executor.hpp"
#include "reconcile/teardown.hpp"
#include "referee.hpp"
#include "scale/autoscaler_files.hpp"
#include "scale/loop.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost::simulation {
namespace {

constexpr int the_head = 2;                 ///< As a computer, beside the users' 0 and 1.
constexpr std::size_t most_machines = 300;  ///< That a story may ever make.

/// Head size, cpu size, cpu minimum, cpu maximum, the second type's name, and the setup command.
using Edition = std::array<int, 6>;
constexpr Edition last_choices{1, 1, 2, 1, 2, 1};

const ClusterFile& file_of(const Edition& edition) {
  static std::map<Edition, ClusterFile> files;
  if (files.contains(edition)) return files.at(edition);
  Json types{{"boss", {{"node_config", {{"size", edition[0]}}}}},
             {"cpu",
              {{"node_config", {{"size", edition[1]}}},
               {"resources", {{"CPU", 1}}},
               {"min_workers", edition[2]},
               {"max_workers", 2 + 2 * edition[3]}}}};
  if (edition[4] < 2) {
    types[edition[4] == 0 ? "gpu" : "renamed"] = {
        {"resources", {{"GPU", 1}}}, {"min_workers", 1}, {"max_workers", 2}};
  }
  const Json file{{"cluster_name", "sim"},
                  {"provider", {{"type", "sim"}}},
                  {"max_workers", 4},
                  {"idle_timeout_minutes", 1},
                  {"autoscaler", {{"demand_command", "sim-demand"}}},
                  {"head_node_type", "boss"},
                  {"available_node_types", types},
                  {"setup_commands", {fmt::format("install {}", edition[5])}},
                  {"head_start_commands", {"lead"}},
                  {"worker_start_commands", {"follow"}}};
  return files[edition] = parse_cluster_file(file.dump(), "sim.yaml");
}

class FunctionTransport final : public Transport {
 public:
  explicit FunctionTransport(std::function<int(const std::string&, const Streams&)> run)
      : run_(std::move(run)) {}
  int run(const std::string& script, const Streams& streams) override {
    return run_(script, streams);
  }
  int run_on_terminal(const std::string&) override {
    throw std::logic_error("there is no terminal");
  }

 private:
  std::function<int(const std::string&, const Streams&)> run_;
};

class Story {
 public:
  explicit Story(fs::path dir) : dir_(std::move(dir)) {
    for (std::size_t i = 0; i < edition_.size(); ++i) edition_[i] = between(0, last_choices[i]);
    referee_.has_one_journal = users_ == 1;
  }

  std::string play() {
    log::info("{} users; autoscaler {}; find {}; tokens {}; stop {}", users_, autoscales_,
              cloud_.can.find, cloud_.can.launch_tokens, cloud_.can.stop);
    begin(0, Run::Verb::up);
    for (int events = between(2, 12); events > 0; --events) {
      sleep_for(up_to(percent(40) ? 1s : 15s));
      disturb();
    }
    calm_down();
    for (int computer = 0; computer <= the_head; ++computer) crash(computer);
    return referee_.verdict();
  }

 private:
  struct Computer {
    Run run;
    bool succeeded = false;
    Semaphore plugin;
    Tasks command;
  };

  void disturb() {
    const int user = between(0, users_ - 1);
    const int event = between(1, 100);
    if (event <= 45) {
      if (percent(60)) edit();
      if (percent(50)) crash(user);
      begin(user, event <= 37 ? Run::Verb::up : Run::Verb::down);
    } else if (event <= 58) {
      crash(user);
    } else if (event <= 64) {
      if (computers_[the_head].command.running())
        start_autoscaler(*autoscaler_file_, *autoscaler_host_);
    } else if (event <= 82) {
      harm_a_machine();
    } else {
      waiting_ = {{{"resources", {{percent(70) ? "CPU" : "GPU", 1}}}, {"count", between(0, 5)}}};
      all_idle_ = percent(40);
    }
  }

  void edit() {
    const int key = between(0, edition_.size() - 1);
    edition_[key] = between(0, last_choices[key]);
    log::info("the file is now {}", Json(edition_).dump());
  }

  void harm_a_machine() {
    const auto live = cloud_.live();
    if (live.empty()) return;
    Machine& machine = *live[between(0, live.size() - 1)];
    const int harm = between(0, 2);
    if (harm < 2) machine.node.state = harm == 0 ? State::terminated : State::failed;
    log::info("{} {}", machine.node.id, std::array{"vanishes", "fails", "reboots"}[harm]);
    lose(machine);
    machine.cut_power();
  }

  /// The autoscaler goes with its head, and nobody can read its journal.
  void lose(const Machine& machine) {
    if (&machine != autoscaler_host_ || !computers_[the_head].command.running()) return;
    referee_.has_one_journal = false;
    computers_[the_head].run.has_crashed = true;
    computers_[the_head].command.cancel();
  }

  void calm_down() {
    cloud_.is_hostile = false;
    waiting_ = Json::array();
    all_idle_ = false;
    for (int user = 0; user < users_; ++user) computers_[user].command.join();
    sleep_for(Cloud::most_lag);
    log::info("all is calm");

    referee_.expect(carry_out(Run::Verb::up), "`up` failed with no fault left");
    referee_.check_converged(file_of(edition_).spec);
    if (autoscales_) {
      // With no client, it mends what breaks.
      for (Machine* machine : cloud_.live()) {
        if (is_head(machine->node) || percent(50)) continue;
        machine->node.state = State::failed;
        machine->cut_power();
      }
      sleep_for(40s);
      referee_.check_converged(file_of(edition_).spec);
    }
    purge_ = true;
    referee_.expect(carry_out(Run::Verb::down), "`down` failed with no fault left");
    sleep_for(10s);
    referee_.check_nothing_is_left();
  }

  bool carry_out(Run::Verb verb) {
    const int user = between(0, users_ - 1);
    begin(user, verb);
    computers_[user].command.join();
    return computers_[user].succeeded;
  }

  /// From this moment the process has no effect on the world, as after SIGKILL.
  void crash(int index) {
    Computer& computer = computers_[index];
    if (computer.command.running()) log::info("run {} is killed", computer.run.number);
    computer.run.has_crashed = true;
    computer.command.cancel();
    computer.command.join();
  }

  void spawn(int index, Run::Verb verb, const ClusterFile& file, std::function<void()> body) {
    Computer& computer = computers_[index];
    computer.run = {verb, ++runs_, index, &file.spec};
    computer.succeeded = false;
    referee_.note_counts(computer.run);
    log::info("run {} on computer {}: {}", runs_, index,
              std::array{"up", "down", "autoscale"}[static_cast<int>(verb)]);
    computer.command.spawn([&computer, body = std::move(body)] {
      try {
        body();
        computer.succeeded = true;
        log::info("run {} has succeeded", computer.run.number);
      } catch (const Error& error) {
        log::info("run {} has failed: {}", computer.run.number, error.describe());
      }
    });
  }

  void begin(int user, Run::Verb verb) {
    if (computers_[user].command.running()) return;
    const ClusterFile& file = file_of(edition_);
    spawn(user, verb, file, [this, user, verb, &file] {
      const Deadline deadline(3h, "it never ends");
      const auto cluster = open(user, file);
      verb == Run::Verb::up ? up(*cluster, file) : down(*cluster);
    });
  }

  void up(Cluster& cluster, const ClusterFile& file) {
    Executor executor(cluster, {cluster.spec(), cluster.can()},
                      {.on_locked = [&] { stop_autoscaler(cluster.head().value().id); }});
    executor.approve(executor.plan());
    executor.converge();
    if (!autoscales_) return;
    executor.lock();
    start_autoscaler(file, *cloud_.find(cluster.head().value().id));
  }

  void down(Cluster& cluster) {
    cluster.list();
    const auto result =
        tear_down(cluster, {.purge = purge_}, [&](const Node& head) { stop_autoscaler(head.id); });
    if (!result.problems.empty()) throw Error(join(result.problems, "; "));
    if (referee_.has_one_journal) referee_.check_nothing_runs();
  }

  void stop_autoscaler(const NodeId& head) {
    if (autoscaler_host_ && autoscaler_host_->node.id == head) crash(the_head);
  }

  void start_autoscaler(const ClusterFile& file, Machine& head) {
    const int boots = head.boots;
    while (computers_[the_head].command.running()) crash(the_head);
    if (head.state() != State::running || head.boots != boots) return;
    autoscaler_file_ = &file;
    autoscaler_host_ = &head;
    spawn(the_head, Run::Verb::autoscale, file, [this, &file, &head] {
      ClusterFile copy = file;
      copy.spec.on_head = {head.node.id};
      const auto open_on_head = [&] { return open(the_head, copy); };
      // As its supervisor does.
      for (;; sleep_for(1s)) {
        try {
          return scale::run_autoscaler(open_on_head, {});
        } catch (const Error& error) {
          log::info("the autoscaler starts again: {}", error.what());
        }
      }
    });
  }

  std::string demand() {
    Json idle = Json::object();
    for (const Machine* machine : cloud_.live()) {
      if (!all_idle_ || is_head(machine->node)) continue;
      idle[machine->node.id] = 90;
      computers_[the_head].run.told_idle.insert(machine->node.id);
    }
    return Json{{"demand", waiting_}, {"idle_seconds", idle}}.dump();
  }

  Json call_provider(Computer& computer, const std::string& method, const Json& request) {
    const bool churns = cloud_.machines.size() > most_machines;
    referee_.expect(!churns, "machines are launched without end");
    if (computer.run.has_crashed || churns) throw Cancelled{};
    const Semaphore::Slot turn(computer.plugin);
    const Run& run = computer.run;
    const Cloud::Caller caller{run.number, run.computer,
                               [&](const auto& launch) { referee_.check_launch(run, launch); },
                               [&](Machine& machine) {
                                 referee_.check_removal(run, machine);
                                 lose(machine);
                               }};
    if (method != "list" && method != "set_tags") {
      log::debug("run {}: {} {}", run.number, method, abbreviate(request.dump(), 300));
    }
    // A count can only fall between two calls.
    const OnExit at_end([&] {
      if (method != "launch" && method != "start") return;
      for (Computer& each : computers_) referee_.note_counts(each.run);
    });
    return cloud_.call(caller, method, request);
  }

  TransportPtr connect(const Run& run, const NodeId& id) {
    if (run.has_crashed) throw Cancelled{};
    Machine& machine = *cloud_.find(id);
    machine.journal = dir_ / ".clusterhost/nodes" / slug("sim") / slug(id) / "launches";
    if (machine.state() != State::running) {
      sleep_for(1s);
      throw ConnectionError(ConnectionError::Cause::no_route, id + " does not answer");
    }
    return std::make_shared<FunctionTransport>([&](const auto& script, const Streams& streams) {
      if (run.has_crashed) throw Cancelled{};
      const bool is_local = run.computer == the_head && &machine == autoscaler_host_;
      if (machine.state() != State::running || (cloud_.is_hostile && !is_local && percent(1))) {
        throw ConnectionError(ConnectionError::Cause::dropped, "the connection is lost");
      }
      return machine.run(script, streams, [this] { return demand(); });
    });
  }

  std::unique_ptr<Cluster> open(int index, const ClusterFile& file) {
    Computer& computer = computers_[index];
    setenv("XDG_STATE_HOME", (dir_ / std::to_string(index)).c_str(), 1);
    return std::make_unique<Cluster>(
        file, Manifest{},
        Cluster::Options{
            .provider =
                [this, &computer](const auto& method, const Json& request) {
                  return call_provider(computer, method, request);
                },
            .transport = [this,
                          &computer](const Node& node) { return connect(computer.run, node.id); }});
  }

  fs::path dir_;
  const int users_ = between(1, 2);
  const bool autoscales_ = percent(40);
  Cloud cloud_;
  Referee referee_{cloud_};
  Edition edition_{};
  Json waiting_ = Json::array();
  bool all_idle_ = false;
  bool purge_ = false;
  int runs_ = 0;
  const ClusterFile* autoscaler_file_ = nullptr;
  Machine* autoscaler_host_ = nullptr;
  std::array<Computer, 3> computers_;
};

}  // namespace

std::string play(std::uint64_t seed, const fs::path& dir) {
  fs::remove_all(dir);
  setenv("HOME", dir.c_str(), 1);
  reseed(seed);
  try {
    return Story(dir).play();
  } catch (const std::exception& error) {
    return std::string("an unexpected exception: ") + error.what();
  }
}

}  // namespace clusterhost::simulation
