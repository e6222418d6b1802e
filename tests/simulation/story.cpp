#include "story.hpp"

#include "chance.hpp"
#include "failover_story.hpp"
#include "job_story.hpp"
#include "support/log.hpp"
#include "world.hpp"

namespace clusterhost::simulation {
namespace {

/// What a story has that chance alone would seldom bring about.
enum class Theme { none, alternatives, race, second_try, restart, autostop };

Theme theme_of(std::uint64_t seed) {
  if (seed % 10 == 5) return Theme::alternatives;
  if (seed % 10 == 3) return Theme::race;
  if (seed % 10 == 1) return Theme::autostop;
  if (seed % 20 == 16) return Theme::restart;
  return seed % 20 == 17 ? Theme::second_try : Theme::none;
}

class Story : World {
 public:
  Story(fs::path dir, Theme theme)
      : World(std::move(dir), theme == Theme::race ? 2 : between(1, 2)), theme_(theme) {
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
      break_some_workers();
      sleep_for(can_.queues ? 80s : 40s);
      referee_.check_converged(current_file().spec);
    }
    if (autoscales_ && theme_ == Theme::autostop && !can_.desired_state) {
      percent(20) ? fall_idle_without_capacity() : fall_idle();
    } else if (cloud_->is_stopped_by_users) {
      stop_and_start(user);
    }
    take_all_down(between(0, users_ - 1));
  }

  void break_some_workers() {
    for (Machine* machine : cloud_->live()) {
      if (is_head(machine->node) || percent(50)) continue;
      machine->node.state = State::failed;
      machine->cut_power();
    }
  }

  /// The autostop must get through faults and kills by itself, and not begin while there is work.
  void fall_idle() {
    idle_file_ = current_file();
    idle_file_.spec.autoscaler.idle_down_minutes = 1;
    Machine& head = *autoscaler_host_;
    waiting_ = {{{"resources", {{"TPU", 1}}}, {"count", 1}}};
    all_idle_ = true;
    start_autoscaler(idle_file_, head);
    sleep_for(2min);
    waiting_ = Json::array();
    referee_.is_unused = true;
    sleep_for(59s);
    cloud_->is_hostile = true;
    for (int kills = between(0, 8); kills > 0; --kills) {
      sleep_for(up_to(15s));
      if (computers_[the_head].command.running()) start_autoscaler(idle_file_, head);
    }
    cloud_->is_hostile = false;
    await_autostop(head);
  }

  /// Launches are tried more often than the idle time, and must not pass for use.
  void fall_idle_without_capacity() {
    idle_file_ = current_file();
    idle_file_.spec.autoscaler.idle_down_minutes = 7;
    Machine& head = *autoscaler_host_;
    waiting_ = Json::array();
    all_idle_ = referee_.is_unused = cloud_->is_sold_out = true;
    break_some_workers();
    start_autoscaler(idle_file_, head);
    await_autostop(head);
  }

  void await_autostop(Machine& head) {
    for (int minutes = 0; minutes < 20 && head.is_live(); ++minutes) sleep_for(1min);
    referee_.expect(cloud_->live().empty(), "the autostop left a machine running");
    sleep_for(cloud_->most_lag);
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

  const Theme theme_;
  ClusterFile idle_file_;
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
