#include "jobs/runner.hpp"

#include <algorithm>

#include "jobs/attempt.hpp"
#include "jobs/bring_up.hpp"
#include "jobs/credential_scope.hpp"
#include "jobs/loss_watch.hpp"
#include "jobs/results.hpp"
#include "jobs/task_setup.hpp"
#include "reconcile/explanation.hpp"
#include "support/log.hpp"

namespace clusterhost::jobs {
namespace {

constexpr const char* out_of_touch = "out of touch with its cluster: ";

Json failures_of(const Outcome& outcome) {
  try {
    outcome.require();
  } catch (const Error& error) {
    return failures_json(error);
  }
  return Json::array();
}

/// Cuts `work` short when the job is cancelled, or when its time is up.
void until_ended(JobRecord& record, const Order& order, const std::function<void()>& work) {
  const auto is_overdue = [&] { return time_left(order, record.job()) == 0s; };
  if (!record.job().outcome.empty() || is_overdue()) return;
  Tasks tasks;
  tasks.spawn([&] {
    work();
    tasks.cancel();
  });
  tasks.spawn([&] {
    while (!record.is_cancelled() && !is_overdue()) sleep_for(200ms);
    tasks.cancel();
  });
  tasks.join();
}

void fail(JobRecord& record, const std::string& reason) {
  record.record_outcome([&](Job& job) {
    job.outcome = state::failed;
    job.reason = reason;
  });
}

/// Takes a job through its stay in one place, from wherever it is in that.
class Runner {
 public:
  Runner(const Layout& layout, JobRecord& record, const Order& order, Places::Opened& place,
         const Lease::StartWatchdog& start_watchdog)
      : record_(record),
        job_(record.job()),
        output_(record.output()),
        order_(order),
        candidate_(job_.itinerary.current),
        credentials_(layout, order, candidate_),
        cluster_(*place.cluster),
        teardown_(place.teardown),
        policy_(place.policy),
        lease_(layout, order, cluster_, record, start_watchdog),
        losses_(cluster_, record, lease_, order.patience),
        results_(layout, record.store(), cluster_, order.outputs, job_) {}

  /// Returns once the job has an outcome, or has left the place.
  void run() {
    const auto goes_on = [this] { return job_.outcome.empty() && job_.itinerary.is_there; };
    until_ended(record_, order_, [&] {
      while (goes_on()) {
        has_open_attempt(job_)                          ? watch()
        : job_.attempt > job_.itinerary.cleared_attempt ? vacate()
                                                        : start();
      }
    });
    if (goes_on()) time_out();
    if (results_.is_placed()) save_what_was_cut_short();
    results_.enter_latest_save();
    lease_.let_go();
  }

 private:
  /// After a cancel or a timeout.
  void save_what_was_cut_short() {
    const bool has_ended = end_attempt(cluster_, job_);
    const std::string remark = unsaved_remark(results_.save(Results::at_interruption));
    if (!remark.empty()) record_.amend([&](Job& job) { job.reason += remark; });
    if (has_ended) log_last_words();
    results_.leave();
  }

  void log_last_words() {
    try {
      const Deadline deadline(20s, "no answer in time");
      salvage_attempt(cluster_, job_, output_);
    } catch (const Error& error) {
      log::warning("cannot read what the command printed as it ended: {}", error.what());
    }
  }

  /// The command may have ended in time, while the controller was away.
  void time_out() {
    Lease::WatchdogVerdict fate;
    if (has_open_attempt(job_)) {
      try {
        const Deadline deadline(2min, "no answer in time");
        losses_.look(job_.nodes);
        const std::optional<int> status = status_in(salvage_attempt(cluster_, job_, output_));
        fate = lease_.inquire();
        if (status == 0 && !fate.is_cut_short) fate.status = status;
      } catch (const Error& error) {
        log::warning("cannot check whether the command had ended: {}", error.what());
      }
    }
    if (fate.status) return end_with(*fate.status, results_.save(Results::at_interruption));
    fail(record_, timeout_reason(order_.timeout_s) +
                      (fate.is_in_doubt ? ", and whether its command had ended is unknown" : ""));
  }

  void clear_nodes() {
    lease_.let_go();
    teardown_.clear_nodes();
  }

  /// For a change that the job cannot go on without. No machine waits with it.
  void record_without_nodes(const JobRecord::Change& change) {
    results_.leave();
    clear_nodes();
    while (!output_.flush() || !record_.record(change)) sleep_for(room_period);
  }

  /// An attempt that is not on the disk must not begin, or it could begin twice.
  bool record_attempt(const JobRecord::Change& change) {
    return output_.flush() && record_.record([&](Job& job) {
      job.state = state::running;
      job.is_adrift = false;
      job.exit_status = -1;
      ++job.attempt;
      job.itinerary.note_attempt();
      job.output_start = output_.size();
      change(job);
    });
  }

  /// After an attempt. No other may begin, here or elsewhere, while a node of this one is left.
  void vacate() {
    results_.leave();
    clear_nodes();
    const std::string news = losses_.later_news(last_loss_);
    const auto leave = [&](Job& job) {
      if (!news.empty()) job.reason = news;
      job.itinerary.cleared_attempt = job.attempt;
      job.itinerary.release(candidate_);
    };
    while (!record_.record(leave)) sleep_for(room_period);
  }

  /// Ends with the job running, failed or refused. What a killed runner began is resumed.
  void start() {
    using Verdict = RelaunchPolicy::Verdict;
    results_.leave();
    for (int tries = 1; job_.outcome.empty(); ++tries) {
      Outcome outcome = bring_up(cluster_, order_, record_, lease_);
      if (outcome.kind == Outcome::Kind::reached && order_.task) {
        lease_.hold();
        set_up_task(cluster_, order_, output_, outcome);
      }
      if (outcome.kind == Outcome::Kind::reached) place_results(outcome);
      if (order_.task && order_.candidates.size() > 1) require_answer(cluster_, order_, outcome);
      if (outcome.kind == Outcome::Kind::reached) {
        lease_.hold();
        lease_.await_watchdog();
        if (begin_attempt()) return;
        record_without_nodes([](Job& job) { job.reason = "the controller's disk was full"; });
        sleep_for(back_off(tries, 2s, 2min));
        continue;
      }
      std::optional<Loss> loss;
      const Verdict verdict = policy_.judge(outcome, may_have_had_nodes(tries), [&] {
        LossWatch::Nodes nodes;
        for (const auto& node : outcome.nodes) nodes[node.id] = node.zone;
        if (!nodes.empty()) sleep_for(1s);  // A node that is going shows after it hangs up.
        return (loss = losses_.look(nodes)).has_value();
      });
      if (verdict == Verdict::give_up) {
        return record_.record_outcome([&](Job& job) {
          job.outcome = state::failed;
          job.reason =
              fmt::format("its cluster did not start{}{}: {}", order_.fails_over() ? " on " : "",
                          job.itinerary.place(), outcome.cause);
          job.failures = failures_of(outcome);
        });
      }
      const std::string cause = loss ? loss->reason : outcome.cause;
      // Half a cluster costs money, and may hold what another job waits for.
      if (verdict == Verdict::start_anew) return move_on(cause);
      record_.explain("waiting to try again: " + cause);
      sleep_for(back_off(tries, 2s, 2min));
    }
  }

  /// If so, a launch that is called invalid may have met a quota that still counts them.
  bool may_have_had_nodes(int tries) const {
    if (order_.fails_over()) return job_.itinerary.stops[candidate_].has_run;
    return job_.recoveries > 0 || job_.itinerary.rounds > 0 || tries > 1;
  }

  void move_on(const std::string& answer) {
    lease_.let_go();
    const auto change = [&](Job& job) { note_refusal(job, candidate_, answer); };
    if (!record_.record(change)) record_without_nodes(change);
  }

  /// The cluster has not started until that is done.
  void place_results(Outcome& outcome) {
    try {
      results_.place(ranked_nodes(cluster_, choose_ranks(cluster_, order_)));
    } catch (const Error& error) {
      outcome.kind = is_cut_off(error) ? Outcome::Kind::connection_lost : Outcome::Kind::failed;
      outcome.cause = error.what();
    }
  }

  bool begin_attempt() {
    policy_ = RelaunchPolicy(order_.fails_over());
    return record_attempt([&](Job& job) {
      job.reason.clear();
      job.ranks = choose_ranks(cluster_, order_);
      job.nodes.clear();
      for (const auto& node : cluster_.nodes()) {
        if (node.state == State::running) job.nodes[node.id] = node.zone;
      }
    });
  }

  /// Follows the current attempt to its end.
  void watch() {
    const auto nodes = job_.nodes;
    std::optional<Loss> loss;
    std::optional<int> status;
    {
      Tasks tasks;
      tasks.spawn([&] { results_.keep_saving(); });
      tasks.spawn([&] {
        loss = losses_.await(nodes);
        tasks.cancel();
      });
      tasks.spawn([&] {
        for (int tries = 1; !(loss = losses_.look(nodes)) && !follow(status); ++tries) {
          sleep_for(back_off(tries, 200ms, 10s));
        }
        tasks.cancel();
      });
      tasks.join();
    }
    // It may have ended first, while nobody watched.
    if (loss && !status) status = status_in(salvage_attempt(cluster_, job_, output_));
    if (!loss && status != 0) loss = losses_.cause_of(status, nodes);
    const std::string unsaved =
        results_.save(loss && status != 0 ? Results::at_loss : Results::at_exit);
    if (status == 0 && !unsaved.empty() && !loss) loss = losses_.look(nodes);
    status == 0 && !loss ? conclude(0, unsaved) : settle(status, loss, unsaved);
  }

  /// After a failure or a loss, either of which may be the work of the head's watchdog.
  void settle(std::optional<int> status, const std::optional<Loss>& loss,
              const std::string& unsaved) {
    const Lease::WatchdogVerdict fate = lease_.inquire();
    if (fate.status) return conclude(*fate.status, unsaved, loss.has_value());
    // A command may exit with 0 when it is told to end.
    if (status == 0 ? fate.is_cut_short : loss && fate.is_in_doubt) {
      results_.leave();
      return fail(
          record_,
          "whether its command finished is unknown, so it is not run again: its cluster was lost, "
          "or ended itself, while the controller was away");
    }
    if (fate.is_cut_short)
      return recover({"its cluster ended itself while the controller was away"});
    // A success whose results went with a node is done again from the last save.
    const bool has_succeeded = status == 0 && (unsaved.empty() || fate.is_in_doubt);
    has_succeeded || !loss ? conclude(status.value_or(0), unsaved) : recover(*loss);
  }

  /// False if a rank could not be asked.
  bool follow(std::optional<int>& status) {
    try {
      cluster_.add_addresses(sdk::AddressKind::internal);
      lease_.announce_attempt();
      status = status_in(follow_attempt(cluster_, job_, order_, output_, [&] {
        if (job_.reason.starts_with(out_of_touch)) record_.explain("");
      }));
      return true;
    } catch (const Error& error) {
      record_.explain(out_of_touch + std::string(error.what()));
      return false;
    }
  }

  std::optional<int> status_in(const std::optional<Ending>& ending) {
    if (!ending) return std::nullopt;
    const bool names_rank = ending->status != 0 && !job_.ranks.empty();
    where_it_failed_ = names_rank ? fmt::format(" on rank {}", ending->rank) : "";
    return ending->status;
  }

  void end_with(int status, const std::string& unsaved) {
    record_.record_outcome([&](Job& job) {
      job.exit_status = status;
      job.reason = fmt::format("the command exited with status {}{}", status, where_it_failed_) +
                   (unsaved.empty() ? results_.missing_remark() : unsaved_remark(unsaved));
      job.outcome = status == 0 && unsaved.empty() ? state::succeeded : state::failed;
    });
    results_.leave();
  }

  void conclude(int status, const std::string& unsaved, bool lacks_nodes = false) {
    if (status != 0 && std::ranges::count(order_.recover_on_exit_codes, status) > 0) {
      return recover({fmt::format("the command exited with status {}{}, which asks for a recovery",
                                  status, where_it_failed_)},
                     status);
    }
    if (status == 0 || job_.restarts >= order_.max_restarts) return end_with(status, unsaved);
    const auto restart = [&](Job& job) {
      job.reason = fmt::format("restart {} of {}, since the command exited with status {}{}",
                               ++job.restarts, order_.max_restarts, status, where_it_failed_);
    };
    if (!lacks_nodes && record_attempt(restart)) return;
    const auto restart_anew = [&](Job& job) {
      restart(job);
      job.state = state::recovering;
      job.is_adrift = false;
    };
    if (!output_.flush() || !record_.record(restart_anew)) record_without_nodes(restart_anew);
  }

  void recover(const Loss& loss, int exit_status = -1) {
    last_loss_ = loss;
    results_.leave();
    const bool may_recover = job_.recoveries < order_.max_recoveries;
    const auto change = [&](Job& job) {
      job.state = state::recovering;
      job.is_adrift = false;
      job.reason = loss.reason;
      job.exit_status = exit_status;
      job.recoveries += may_recover;
      job.itinerary.note_loss(loss.reason);
      // Only the last: once every zone is avoided, none is.
      if (!loss.zone.empty()) job.lost_zones = {loss.zone};
      if (may_recover) return;
      job.outcome = state::failed;
      job.reason += fmt::format("; --max-recoveries {} allows no more", order_.max_recoveries);
      job.reason += unsaved_remark(job.saves.problem);
    };
    if (!may_recover) return record_.record_outcome(change);
    if (!output_.flush() || !record_.record(change)) record_without_nodes(change);
  }

  JobRecord& record_;
  const Job& job_;
  OutputLog& output_;
  const Order& order_;
  const std::size_t candidate_;
  const CredentialScope credentials_;
  Cluster& cluster_;
  Teardown& teardown_;
  RelaunchPolicy& policy_;
  Lease lease_;
  LossWatch losses_;
  Results results_;
  std::string where_it_failed_;
  Loss last_loss_;
};

/// From place to place, until the job has an outcome.
void travel(const Layout& layout, JobRecord& record, const Order& order, Places& places,
            const Lease::StartWatchdog& start_watchdog) {
  const Job& job = record.job();
  do {
    if (!job.itinerary.is_there) until_ended(record, order, [&] { places.enter_next(); });
    if (job.itinerary.is_there) {
      Runner(layout, record, order, places.current(), start_watchdog).run();
    } else if (job.outcome.empty()) {
      fail(record, timeout_reason(order.timeout_s));
    }
  } while (job.outcome.empty());
}

/// Once no node is left.
void finish(JobRecord& record, std::string warning) {
  OutputLog& output = record.output();
  if (!output.flush()) warning += "; the controller's disk was full, so the log may lack its end";
  const auto end = [&](Job& job) {
    job.state = job.outcome;
    job.is_adrift = false;
    job.reason = job.reason.substr(0, job.reason.find(Job::removal_note)) + warning;
    job.ended = std::time(nullptr);
  };
  while (!record.amend(end)) sleep_for(room_period);
  log::info("{}: {}", record.job().state, record.job().reason);
  // Not for ever, since the controller does not stop itself meanwhile.
  for (const auto limit = Clock::now() + 1h; !output.flush() && Clock::now() < limit;)
    sleep_for(room_period);
}

}  // namespace

void run_job(const Layout& layout, int id, const RunnerHooks& surroundings) {
  JobRecord record(layout, id);
  if (record.job().is_over()) {
    // An older server knows no notes, and starts runners until the database has the end.
    record.store().take_in_notes();
    return sleep_for(room_period);
  }
  const std::optional<Order> order = load_order(layout, record.job().cluster);
  if (!order) {
    record.record_outcome([](Job& job) {
      if (!job.outcome.empty()) return;
      job.outcome = state::failed;
      job.reason = "how it ended is lost, since the controller's disk was full";
    });
    return finish(record, "");
  }
  std::string warning;
  std::vector<fs::path> leftovers;
  try {
    Places places(layout, *order, record, surroundings.open);
    Tasks tasks;
    tasks.spawn([&] { places.keep_clearing(); });
    tasks.spawn([&] {
      travel(layout, record, *order, places, surroundings.start_watchdog);
      tasks.cancel();
    });
    tasks.join();
    warning = places.remove_all();
    leftovers = places.local_dirs();
  } catch (const Superseded&) {
    return;
  }
  // First, since that makes room, and since a job without its order cannot run again.
  std::error_code ignored;
  fs::remove_all(layout.inputs(order->cluster), ignored);
  for (const fs::path& dir : leftovers) fs::remove_all(dir, ignored);
  finish(record, warning);
}

}  // namespace clusterhost::jobs
