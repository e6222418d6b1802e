#include "story.hpp"

#include "chance.hpp"
#include "edition.hpp"
#include "failover_story.hpp"
#include "job_story.hpp"
#include "ops/down.hpp"
#include "ops/start.hpp"
#include "ops/up.hpp"
#include "reconcile/reconciler.hpp"
#include "referee.hpp"
#include "scale/control.hpp"
#include "scale/loop.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost::simulation {
namespace {

using Verb = Run::Verb;

constexpr int the_head = 2;                 ///< As a computer, beside the users' 0 and 1.
constexpr std::size_t most_machines = 300;  ///< That a story may ever make.

/// What a story has that chance alone would seldom bring about.
enum class Theme { none, alternatives, race, second_try, restart };

Theme theme_of(std::uint64_t seed) {
  if (seed % 10 == 5) return Theme::alternatives;
  if (seed % 10 == 3) return Theme::race;
  if (seed % 20 == 16) return Theme::restart;
  return seed % 20 == 17 ? Theme::second_try : Theme::none;
}

class Story {
 public:
  Story(fs::path dir, Theme theme) : dir_(std::move(dir)), theme_(theme) {
    cloud_->has_shortages =
        theme == Theme::alternatives && !can_.desired_state && !can_.reuses_machines;
    if (cloud_->has_shortages) markets_ = {"b", "c"};
    for (std::size_t i = 0; i < edition_.size(); ++i) edition_[i] = between(0, last_choices[i]);
    edition_ = well_spelt(edition_);
    if (!can_.reuses_machines) edition_.back() = 0;
    referee_.has_one_journal = users_ == 1;
    referee_.has_strangers = users_ == 2 && !can_.desired_state && !can_.reuses_machines &&
                             percent(theme == Theme::race ? 50 : 30);
    has_two_names_ = referee_.has_strangers || percent(50);
  }

  std::string play() {
    log::info("{} users; strangers {}; autoscaler {}; lag {} ms; {}", users_,
              referee_.has_strangers, autoscales_, cloud_->most_lag.count(), Json(can_).dump());
    begin(0, {Verb::up});
    if (theme_ == Theme::race) race();
    if (theme_ == Theme::second_try) try_again_at_once();
    if (theme_ == Theme::restart && users_ == 2 && cloud_->is_stopped_by_users) start_under_down();
    if (cloud_->most_lag > Cloud::usual_lag && percent(60)) think_better_of_it();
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
    Clock::time_point wakes_at;
    Tasks command;

    bool is_suspended() const { return Clock::now() < wakes_at; }
    void await_waking() const {
      while (is_suspended()) sleep_for(std::chrono::ceil<Duration>(wakes_at - Clock::now()));
    }
  };

  void disturb() {
    const int user = between(0, users_ - 1);
    const int event = between(1, 100);
    if (event <= 48) {
      if (percent(60) && !can_.desired_state) edit();
      if (percent(50) && !computers_[user].is_suspended()) crash(user);
      const Verb verb = event <= 30 ? Verb::up : event <= 36 ? Verb::scale : Verb::down;
      begin(user, {.verb = or_gentler(verb),
                   .consents = percent(85),
                   .takes_over = percent(10),
                   .purges = percent(15)});
      if (verb == Verb::down && percent(30)) outlive(user);
    } else if (event <= 58) {
      crash(user);
    } else if (event <= 64) {
      suspend(user);
    } else if (event <= 69) {
      if (computers_[the_head].command.running())
        start_autoscaler(*autoscaler_file_, *autoscaler_host_);
    } else if (event <= 85) {
      harm_a_machine();
    } else {
      waiting_ = {{{"resources", {{percent(70) ? "CPU" : "GPU", 1}}}, {"count", between(0, 5)}}};
      all_idle_ = percent(40);
    }
  }

  Verb or_gentler(Verb verb) const {
    if (!cloud_->is_stopped_by_users) return verb;
    if (verb == Verb::up) return stop_percent(40) ? Verb::start : verb;
    return stop_percent(70) ? Verb::stop : verb;
  }

  const ClusterFile& current_file() const { return file_of(edition_, markets_); }

  void edit() {
    if (cloud_->has_shortages && percent(50)) {
      markets_ = split(std::array{"", "b", "c", "b c", "c b"}[between(0, 4)], ' ');
      return log::info("the alternatives are now {}", Json(markets_).dump());
    }
    const int key = between(0, edition_.size() - (can_.reuses_machines ? 1 : 2));
    edition_ = well_spelt(edition_);
    edition_[key] = between(0, last_choices[key]);
    log::info("the file is now {}", Json(edition_).dump());
  }

  void suspend(int user, Duration least = 0s) {
    Computer& computer = computers_[user];
    if (!computer.command.running()) return;
    const Duration length = least + up_to(1min);
    log::info("run {} is suspended for {} ms", computer.run.number, length.count());
    computer.wakes_at = Clock::now() + length;
    referee_.has_stale_plans = true;
  }

  void crash_during_first_launch() {
    while (computers_[0].command.running() && cloud_->live().empty()) sleep_for(20ms);
    crash(0);
  }

  void try_again_at_once() {
    crash_during_first_launch();
    begin(0, {Verb::up});
  }

  /// The first node is slow to be listed.
  void think_better_of_it() {
    crash_during_first_launch();
    for (int i = 0; users_ == 2 && i < 8; ++i)
      carry_out(1, {.verb = Verb::down, .consents = false});
    sleep_for(up_to(1min));
    carry_out(0, {Verb::down});
  }

  /// Both users begin the cluster at once, and one may sleep through the other's `up`.
  void race() {
    sleep_for(up_to(1s));
    begin(1, {Verb::up});
    if (percent(30)) return;
    sleep_for(up_to(10s));
    const int sleeper = between(0, 1);
    suspend(sleeper, 1min);
    computers_[1 - sleeper].command.join();
    carry_out(1 - sleeper, {Verb::up});
  }

  /// One user's `down` sees the cluster stopped, and sleeps while the other starts it.
  void start_under_down() {
    computers_[0].command.join();
    carry_out(0, {Verb::stop});
    sleep_for(cloud_->most_lag + 10s);
    begin(1, {.verb = Verb::down, .takes_over = true, .purges = true});
    while (computers_[1].command.running() && !computers_[1].run.machines_at_plan) sleep_for(20ms);
    suspend(1, 2min);
    carry_out(0, {Verb::start});
  }

  /// While one user's command sleeps, the other makes the cluster anew.
  void outlive(int user) {
    sleep_for(up_to(3s));
    if (users_ == 1) return;
    suspend(user, 1min);
    sleep_for(35s);
    for (const Verb verb : {Verb::down, Verb::up}) carry_out(1 - user, {verb});
  }

  void harm_a_machine() {
    const auto live = cloud_->live();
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
    cloud_->is_hostile = false;
    for (Machine& machine : cloud_->machines) machine.slowest_step = 2s;
    waiting_ = Json::array();
    all_idle_ = false;
    edition_ = well_spelt(edition_);
    for (int user = 0; user < users_; ++user) computers_[user].command.join();
    sleep_for(std::max(cloud_->most_lag, Cloud::usual_lag));
    if (cloud_->has_shortages) sleep_for(5min);  // Until no node waits for room.
    if (can_.connect) sleep_for(Cloud::usual_lag + Cloud::agent_lag);
    cloud_->lift_time_limits();
    log::info("all is calm");

    const int user = between(0, users_ - 1);
    if (referee_.has_strangers) take_all_down(user);
    referee_.expect(carry_out(user, {.verb = Verb::up,
                                     .takes_over = can_.reuses_machines || needs_take_over(user)}),
                    "`up` failed with no fault left");
    if (can_.queues) empty_the_queue();
    referee_.check_converged(current_file().spec);
    if (autoscales_ && can_.queues) outlast_time_limits();
    if (autoscales_) {
      // With no client, it mends what breaks.
      for (Machine* machine : cloud_->live()) {
        if (is_head(machine->node) || percent(50)) continue;
        machine->node.state = State::failed;
        machine->cut_power();
      }
      sleep_for(can_.queues ? 80s : 40s);
      referee_.check_converged(current_file().spec);
    }
    if (cloud_->is_stopped_by_users) stop_and_start(user);
    take_all_down(between(0, users_ - 1));
  }

  void stop_and_start(int user) {
    // A lost tag may have left a node of an earlier file marked.
    const bool is_tidy = std::ranges::none_of(cloud_->machines, awaits_resume, &Machine::node);
    std::vector<Machine*> kept = cloud_->live();
    std::erase_if(kept, [](const Machine* machine) { return machine->node.spot; });
    remove_all(user, {.verb = Verb::stop, .takes_over = has_two_names_}, "`stop`");
    referee_.check_nothing_runs();
    referee_.expect(carry_out(user, {.verb = Verb::start, .takes_over = has_two_names_}),
                    "`start` failed with no fault left");
    referee_.expect(std::ranges::all_of(kept, &Machine::is_live), "`start` left a node stopped");
    if (is_tidy) referee_.check_converged(current_file().spec);
  }

  /// `up` leaves the queued workers above the minimums to the autoscaler.
  void empty_the_queue() {
    cloud_->has_long_waits = false;
    if (!autoscales_) return;
    for (Machine* machine : cloud_->live()) {
      machine->queued_until = std::min(machine->queued_until, Clock::now());
    }
    sleep_for(80s);
  }

  /// The autoscaler keeps the cluster going for longer than any worker lives.
  void outlast_time_limits() {
    cloud_->has_time_limits = true;
    for (Machine& machine : cloud_->machines) machine.has_expired = false;
    for (Machine* machine : cloud_->live()) {
      if (is_head(machine->node)) continue;
      machine->time_limit = 5min;
      machine->node.expires_at = time(nullptr) + machine->time_limit.count();
    }
    const std::size_t before = cloud_->machines.size();
    const std::size_t hosts = cloud_->live().size() - 1;
    sleep_for(7min);
    cloud_->lift_time_limits();
    referee_.expect(std::ranges::none_of(cloud_->machines, &Machine::has_expired),
                    "a worker was left to expire");
    referee_.expect(cloud_->machines.size() - before <= 3 * hosts,
                    "workers were replaced too often");
    sleep_for(80s);
    referee_.check_converged(current_file().spec);
  }

  std::string owner_of(int computer) const {
    return computer == 1 && has_two_names_ ? "bob" : "ann";
  }

  /// Only a running node of a colleague's can show that we have their key.
  bool needs_take_over(int user) {
    return has_two_names_ && std::ranges::none_of(cloud_->live(), [&](Machine* machine) {
             return machine->state() == State::running &&
                    (is_head(machine->node) || tag_of(machine->node, tag::owner) != owner_of(user));
           });
  }

  void take_all_down(int user) {
    const Run down{.verb = Verb::down,
                   .takes_over = referee_.has_strangers || needs_take_over(user),
                   .purges = true};
    remove_all(user, down, "`down`");
    sleep_for(10s);
    referee_.check_nothing_is_left(current_file().spec);
  }

  void remove_all(int user, const Run& run, const std::string& command) {
    if (carry_out(user, run)) return;
    // A launch with no answer, if it cannot be repeated, is named for five minutes.
    const bool may_name = can_.find || (autoscaler_file_ && !can_.launch_tokens);
    referee_.expect(may_name && computers_[user].run.is_incomplete,
                    command + " failed with no fault left");
    sleep_for(301s);
    referee_.expect(carry_out(user, run), command + " failed twice with no fault left");
  }

  bool carry_out(int user, const Run& run) {
    begin(user, run);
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

  void spawn(int index, const Run& asked, const ClusterFile& file, std::function<void()> body) {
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
        const bool owes_journal =
            computer.run.has_taken_journal || computer.run.verb == Verb::scale;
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

  void begin(int user, const Run& asked) {
    if (computers_[user].command.running()) return;
    const ClusterFile& file = current_file();
    spawn(user, asked, file, [this, user, &file] {
      const Deadline deadline(3h, "it never ends");
      const auto cluster = open(user, file);
      Run& run = computers_[user].run;
      run.verb == Verb::up      ? up(*cluster, file, run)
      : run.verb == Verb::start ? start(*cluster, run)
      : run.verb == Verb::scale ? scale(*cluster, run)
                                : down(*cluster, run);
    });
  }

  static void confirm(const Run& run) {
    if (!run.consents) throw Error("there is no terminal to ask on");
  }

  // As ops::up, but the autoscaler is a task of ours and no program on the head.
  void up(Cluster& cluster, const ClusterFile& file, const Run& run) {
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
      scale::suspend_autoscaler(cluster);
      if (const auto head = cluster.head()) stop_autoscaler(run, *cloud_->find(head->id));
      return true;
    };
    Reconciler reconciler(
        cluster,
        {.spec = cluster.spec(), .can = cluster.can(), .leaves_queued_surplus = autoscales_},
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

  static void scale(Cluster& cluster, const Run& run) {
    ops::set_counts(cluster,
                    {.goal = {cluster.spec(), cluster.can()},
                     .owner = run.owner,
                     .confirm_plan = [&](const auto&...) { confirm(run); }},
                    run.counts);
  }

  static void start(Cluster& cluster, const Run& run) {
    ops::start(cluster, {.goal = {cluster.spec(), cluster.can()},
                         .owner = run.owner,
                         .takes_over = run.takes_over,
                         .wants_autoscaler = false,
                         .confirm_plan = [&](const auto&...) { confirm(run); },
                         .confirm = [&](const auto&) { confirm(run); }});
  }

  void down(Cluster& cluster, Run& run) {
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

  void stop_autoscaler(const Run& run, const Machine& head) {
    if (&head != autoscaler_host_ || !computers_[the_head].command.running()) return;
    referee_.expect(run.consents, "the autoscaler was stopped without consent");
    crash(the_head);
  }

  void start_autoscaler(const ClusterFile& file, Machine& head) {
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

  std::string demand() {
    Json idle = Json::object();
    for (const Machine* machine : cloud_->live()) {
      if (!all_idle_ || is_head(machine->node)) continue;
      idle[machine->node.id] = 90;
      computers_[the_head].run.told_idle.insert(machine->node.id);
    }
    return Json{{"demand", waiting_}, {"idle_seconds", idle}}.dump();
  }

  Json call_provider(Computer& computer, const std::string& method, const Json& request) {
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

  TransportPtr connect(Computer& computer, const NodeId& id) {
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
                          &computer](const Node& node) { return connect(computer, node.id); }});
  }

  fs::path dir_;
  const Theme theme_;
  const int users_ = theme_ == Theme::race ? 2 : between(1, 2);
  const bool autoscales_ = percent(40);
  std::unique_ptr<Cloud> cloud_ = Cloud::choose();
  const sdk::Capabilities& can_ = cloud_->can;
  Referee referee_{*cloud_};
  bool has_two_names_ = false;
  Edition edition_{};
  Markets markets_;
  Json waiting_ = Json::array();
  bool all_idle_ = false;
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
    if (seed >= first_failover_seed) return play_failover(dir);
    if (seed >= first_job_seed) return play_job(dir);
    return Story(dir, theme_of(seed)).play();
  } catch (const std::exception& error) {
    return std::string("an unexpected exception: ") + error.what();
  }
}

}  // namespace clusterhost::simulation
