#include "world.hpp"

#include "ops/down.hpp"
#include "ops/start.hpp"
#include "ops/up.hpp"
#include "reconcile/reconciler.hpp"
#include "scale/control.hpp"
#include "scale/loop.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost::simulation {
namespace {

constexpr std::size_t most_machines = 300;  ///< That a story may ever make.

void confirm(const Run& run) {
  if (!run.consents) throw Error("there is no terminal to ask on");
}

void set_counts(Cluster& cluster, const Run& run) {
  ops::set_counts(cluster,
                  {.goal = {cluster.spec(), cluster.can()},
                   .owner = run.owner,
                   .confirm_plan = [&](const auto&...) { confirm(run); }},
                  run.counts);
}

void start(Cluster& cluster, const Run& run) {
  ops::start(cluster, {.goal = {cluster.spec(), cluster.can()},
                       .owner = run.owner,
                       .takes_over = run.takes_over,
                       .wants_autoscaler = false,
                       .confirm_plan = [&](const auto&...) { confirm(run); },
                       .confirm = [&](const auto&) { confirm(run); }});
}

}  // namespace

bool World::carry_out(int user, const Run& run) {
  begin(user, run);
  computers_[user].command.join();
  return computers_[user].succeeded;
}

void World::crash(int index) {
  Computer& computer = computers_[index];
  if (computer.command.running()) log::info("run {} is killed", computer.run.number);
  computer.run.has_crashed = true;
  computer.command.cancel();
  computer.command.join();
}

void World::spawn(int index, const Run& asked, const ClusterFile& file,
                  std::function<void()> body) {
  Computer& computer = computers_[index];
  Run& run = computer.run = asked;
  run.number = ++runs_;
  run.computer = index;
  run.spec = &file.spec;
  run.owner = owner_of(index);
  if (run.verb == Verb::scale) {
    const NodeType& type = file.spec.node_types.at("cpu");
    run.counts["cpu"] = between(type.min_workers, type.max_workers);
    run.takes_over = false;
  }
  computer.succeeded = false;
  computer.wakes_at = {};
  referee_.note_counts(run);
  log::info(
      "run {} on computer {}: {}{}{}{}", runs_, index,
      std::array{"up", "scale", "down", "autoscale", "stop", "start"}[static_cast<int>(run.verb)],
      run.consents ? " -y" : "", run.takes_over ? " --take-over" : "",
      run.purges ? " --purge" : "");
  computer.command.spawn([this, &computer, body = std::move(body)] {
    // A client hands the journal back only at its end, and an autoscaler may carry on without.
    const OnExit at_end([&] {
      const bool owes_journal = computer.run.has_taken_journal || computer.run.verb == Verb::scale;
      if (computer.succeeded || !owes_journal || !computers_[the_head].command.running()) return;
      referee_.has_one_journal = false;
      referee_.has_stale_plans = true;
    });
    try {
      body();
      computer.succeeded = true;
      log::info("run {} has succeeded", computer.run.number);
    } catch (const Error& error) {
      computer.run.is_incomplete = contains(error.what(), " cleanly");
      log::info("run {} has failed: {}", computer.run.number, error.describe());
    }
  });
}

void World::begin(int user, const Run& asked) {
  if (computers_[user].command.running()) return;
  const ClusterFile& file = current_file();
  spawn(user, asked, file, [this, user, &file] {
    const Deadline deadline(3h, "it never ends");
    const auto cluster = open(user, file);
    Run& run = computers_[user].run;
    run.verb == Verb::up      ? up(*cluster, file, run)
    : run.verb == Verb::start ? start(*cluster, run)
    : run.verb == Verb::scale ? set_counts(*cluster, run)
                              : down(*cluster, run);
  });
}

// As ops::up, but the autoscaler is a task of ours and no program on the head.
void World::up(Cluster& cluster, const ClusterFile& file, const Run& run) {
  Reconciler::Options options{.authority = {run.owner, run.takes_over}};
  options.authority.confirm = [&](const auto&) { confirm(run); };
  std::string claim;
  const auto deploy = [&] { start_autoscaler(file, *cloud_->find(cluster.head().value().id)); };
  options.before_waiting = [&](Reconciler&) {
    if (claim.empty() && autoscales_) deploy();
    claim = scale::leave_wait_token(cluster);
  };
  options.on_locked = [&] {
    scale::require_wait_token(cluster, claim);
    if (!claim.empty()) return true;
    scale::suspend_autoscaler(cluster, false);
    if (const auto head = cluster.head()) stop_autoscaler(run, *cloud_->find(head->id));
    return true;
  };
  Reconciler reconciler(
      cluster, {.spec = cluster.spec(), .can = cluster.can(), .leaves_queued_surplus = autoscales_},
      options);
  const Plan plan = reconciler.propose();
  reconciler.preview(plan);
  if (!plan.actions.empty()) confirm(run);
  reconciler.approve(plan);
  const Outcome outcome = reconciler.converge();
  try {
    outcome.require();
  } catch (const Error& error) {
    const bool has_withdrawn = error.hint() == "this run has removed the nodes that it launched";
    if (outcome.kind == Outcome::Kind::refused || has_withdrawn) referee_.check_refusal(run);
    throw;
  }
  if (!autoscales_ || !run.consents || !claim.empty()) return;
  reconciler.hold();
  if (plan.actions.empty()) {
    reconciler.approve(reconciler.propose());
    reconciler.converge().require();
  }
  deploy();
}

void World::down(Cluster& cluster, Run& run) {
  const bool stops = run.verb == Verb::stop;
  const auto show = [&](const std::vector<Action>& actions) {
    for (const Action& action : actions) {
      if (!action.keeps_disk) run.named_as_lost.insert(action.node);
    }
  };
  ops::down(cluster, {.goal = {.purge = run.purges && !stops, .stop = stops, .resumable = stops},
                      .owner = run.owner,
                      .takes_over = run.takes_over,
                      .is_approved = run.consents,
                      .show = show,
                      .confirm = [&](const auto&) { confirm(run); }});
  if (referee_.has_one_journal && !can_.desired_state) referee_.check_nothing_runs();
}

void World::stop_autoscaler(const Run& run, const Machine& head) {
  if (&head != autoscaler_host_ || !computers_[the_head].command.running()) return;
  referee_.expect(run.consents, "the autoscaler was stopped without consent");
  crash(the_head);
}

void World::start_autoscaler(const ClusterFile& file, Machine& head) {
  const int boots = head.boots;
  while (computers_[the_head].command.running()) crash(the_head);
  if (head.state() != State::running || head.boots != boots) return;
  autoscaler_file_ = &file;
  autoscaler_host_ = &head;
  head.has_autoscaler = true;
  spawn(the_head, {Verb::autoscale}, file, [this, &file, &head] {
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

std::string World::demand() {
  Json idle = Json::object();
  for (const Machine* machine : cloud_->live()) {
    if (!all_idle_ || is_head(machine->node)) continue;
    idle[machine->node.id] = 90;
    computers_[the_head].run.told_idle.insert(machine->node.id);
  }
  return Json{{"demand", waiting_}, {"idle_seconds", idle}}.dump();
}

Json World::call_provider(Computer& computer, const std::string& method, const Json& request) {
  const bool churns = cloud_->machines.size() > most_machines;
  referee_.expect(!churns, "machines are launched without end");
  Run& run = computer.run;
  // No client can guard against falling asleep between its last check and the call.
  if (method != "terminate" && method != "stop" && method != "commit") computer.await_waking();
  if (run.has_crashed || churns) throw Cancelled{};
  std::vector<Machine*> listed;
  const Cloud::Caller caller{
      run.number,
      run.computer,
      *run.spec,
      [&](Machine& machine) {
        if (Cloud::is_foreign(machine.node) || machine.state() == State::terminating) return;
        listed.push_back(&machine);
      },
      [&](const auto& launch) { referee_.check_launch(run, launch); },
      [&](Machine& machine, bool keeps_disk) {
        referee_.check_removal(run, machine, keeps_disk);
        lose(machine);
      }};
  if (method != "list" && method != "set_tags") {
    log::debug("run {}: {} {}", run.number, method, abbreviate(request.dump(), 400));
  }
  if (method == "launch") run.tokens.insert(request.at("token").get<std::string>());
  try {
    // A count can only fall between two calls.
    const OnExit at_end([&] {
      for (Computer& each : computers_) referee_.note_counts(each.run);
    });
    Json reply = cloud_->call(caller, method, request);
    if (!listed.empty() && !run.machines_at_plan) referee_.note_first_sight(run, listed);
    computer.await_waking();
    return reply;
  } catch (const ProviderError&) {
    computer.await_waking();
    throw;
  }
}

TransportPtr World::connect(Computer& computer, const NodeId& id) {
  Run& run = computer.run;
  computer.await_waking();
  if (run.has_crashed) throw Cancelled{};
  Machine& machine = *cloud_->find(id);
  machine.journal = dir_ / ".clusterhost/nodes" / slug("sim") / slug(id) / "launches";
  if (machine.state() != State::running) {
    sleep_for(1s);
    throw ConnectionError(ConnectionError::Cause::no_route, id + " does not answer");
  }
  if (referee_.refuses_key(machine, run)) {
    throw ConnectionError(ConnectionError::Cause::login, id + " refuses the key");
  }
  return std::make_shared<FunctionTransport>([&](const auto& script, const Streams& streams) {
    if (run.has_crashed) throw Cancelled{};
    const bool is_local = run.computer == the_head && &machine == autoscaler_host_;
    if (machine.state() != State::running || (cloud_->is_hostile && !is_local && percent(1))) {
      run.cuts += is_head(machine.node);
      throw ConnectionError(ConnectionError::Cause::dropped, "the connection is lost");
    }
    return machine.run(
        script, streams,
        {run.number, [this] { return demand(); }, [&] { return computer.is_suspended(); },
         [&] { stop_autoscaler(run, machine); }, run.has_taken_journal});
  });
}

std::unique_ptr<Cluster> World::open(int index, const ClusterFile& file) {
  Computer& computer = computers_[index];
  setenv("XDG_STATE_HOME", (dir_ / std::to_string(index)).c_str(), 1);
  return std::make_unique<Cluster>(
      file, Manifest{},
      Cluster::Options{
          .provider = [this, &computer](
                          const auto& method,
                          const Json& request) { return call_provider(computer, method, request); },
          .transport = [this, &computer](const Node& node) { return connect(computer, node.id); }});
}

void World::lose(const Machine& machine) {
  if (&machine != autoscaler_host_ || !computers_[the_head].command.running()) return;
  referee_.has_one_journal = false;
  computers_[the_head].run.has_crashed = true;
  computers_[the_head].command.cancel();
}

std::string World::owner_of(int computer) const {
  return computer == 1 && has_two_names_ ? "bob" : "ann";
}

}  // namespace clusterhost::simulation
