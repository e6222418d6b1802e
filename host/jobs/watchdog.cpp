#include "jobs/watchdog.hpp"

#include "jobs/attempt.hpp"
#include "jobs/fence.hpp"
#include "jobs/lease_terms.hpp"
#include "jobs/scripts.hpp"
#include "node/container.hpp"
#include "node/shell.hpp"
#include "scale/own_removal.hpp"
#include "support/log.hpp"

namespace clusterhost::jobs {
namespace {

/// Every time is measured on this machine's steady clock, from this process's start at the
/// earliest. So no clock that is set, here or on the controller, ends a cluster early.
class Watchdog {
 public:
  Watchdog(fs::path dir, std::function<std::unique_ptr<Cluster>()> open)
      : dir_(std::move(dir)),
        open_(std::move(open)),
        report_(WatchdogReport::parse(read_file(dir_ / "report").value_or(""))
                    .value_or(WatchdogReport())) {
    read_lease();
    if (line_.empty()) throw Error("there is no lease in " + dir_.string());
  }

  void run() {
    while (true) {
      sleep_for(std::min<Duration>(renewal_period(terms_.patience), 2s));
      read_lease();
      if (terms_.attempt > 0 && !is_able_ && Clock::now() >= next_check_) check();
      if (!is_controller_away()) continue;
      // A last look before the removal, or a command that has just ended would be run again.
      const bool is_look_due = Clock::now() >= next_look_ || !reason_to_end().empty();
      if (terms_.attempt > 0 && !ended_at_ && is_look_due) look_at_attempt();
      if (reason_to_end().empty()) continue;
      try {
        if (take_down()) return;
      } catch (const Error& error) {
        sleep_for(note_failure(error));
      }
    }
  }

 private:
  void read_lease() {
    std::string line = read_file(dir_ / "lease").value_or("");
    line = line.substr(0, line.find('\n'));
    const auto terms = line == line_ ? std::nullopt : LeaseTerms::parse(line);
    if (!terms) return;
    line_ = line;
    terms_ = *terms;
    heard_at_ = Clock::now();
    ended_at_.reset();
    if (report_.attempt != terms_.attempt)
      report_ = {report_.is_checked, report_.problem, terms_.attempt};
  }

  /// Returns how long to wait before the next try.
  Duration note_failure(const Error& error) {
    log::warning("{}", error.describe());
    is_able_ = false;
    report_.is_checked = true;
    report_.problem = abbreviate(error.what(), 300);
    save_report();
    close_provider();
    return back_off(++failures_, renewal_period(terms_.patience), 2min);
  }

  bool is_controller_away() const {
    return Clock::now() - heard_at_ >= absence_threshold(terms_.patience);
  }

  std::string reason_to_end() const {
    const auto now = Clock::now();
    if (!is_controller_away()) return "";
    if (ended_at_) return now - *ended_at_ < terms_.patience.grace ? "" : "its command has ended";
    if (terms_.seconds_left >= 0 && now - heard_at_ > terms_.seconds_left * 1s)
      return "its time is up";
    return now - heard_at_ < terms_.patience.orphan ? "" : "it has waited long enough";
  }

  Cluster& cluster() {
    if (!cluster_) cluster_ = open_();
    return *cluster_;
  }

  void close_provider() {
    if (!relay_.running()) cluster_.reset();
  }

  /// From a fresh listing. Nothing if the head is another's, or is going.
  std::optional<Node> own_head() {
    cluster().list();
    const Node* head = cluster_->find(cluster_->spec().on_head.value().node);
    if (head && head->state == State::unreachable)
      throw Error("the head is unreachable: " + head->reason);
    if (!head || tag_of(*head, tag::life) != terms_.life) return std::nullopt;
    return *head;
  }

  /// Finds out whether it could act, while there is somebody to tell.
  void check() {
    try {
      const auto head = own_head();
      if (!head) throw Error("the provider does not list the head");
      if (terms_.all_nodes && cluster_->can().reuses_machines && !relay_.running())
        relay_.spawn([this] { relay(); });
      status_on(*head, terms_.attempt);
    } catch (const Error& error) {
      next_check_ = Clock::now() + note_failure(error);
      return;
    }
    is_able_ = report_.is_checked = true;
    report_.problem.clear();
    save_report();
    close_provider();
  }

  /// Stands in for the controller towards the workers' fences.
  void relay() {
    Strings ids;
    for (const Node& node : cluster_->nodes()) ids.push_back(node.id);
    keep_fences(*cluster_, ids, terms_.patience, [this] {
      read_lease();
      return is_controller_away();
    });
  }

  /// Nothing while the rank runs, or is yet to begin. -1 if it has vanished, as in a reboot.
  std::optional<int> status_on(const Node& node, int attempt) {
    const ScriptCall call{scripts::attempt_status,
                          {attempt_dir(*cluster_, node, {.attempt = attempt})}};
    auto said = parse_answers(workplace(*cluster_, node)->check("look at the command", call));
    if (!said.contains("status")) return std::nullopt;
    return said["status"].front() == "none" ? -1 : std::atoi(said["status"].front().c_str());
  }

  /// The same for the whole command: that of a rank that has failed, or 0 once all have succeeded.
  std::optional<int> status_of_attempt(const Node& head, int attempt) {
    std::vector<Node> running = cluster_->nodes();
    std::erase_if(running, [](const Node& node) { return node.state != State::running; });
    const bool is_whole = std::ssize(running) >= terms_.nodes;
    if (terms_.all_nodes && !is_whole) return -1;
    int failure = 0;
    bool is_running = false;
    for (const Node& rank : terms_.all_nodes ? running : std::vector{head}) {
      const auto status = status_on(rank, attempt);
      if (status == -1) return -1;
      is_running = is_running || !status;
      if (failure == 0) failure = status.value_or(0);
    }
    if (failure == 0) return is_running ? std::nullopt : std::optional(0);
    // It may be the work of a lost node, or of our own `stop_commands`.
    return is_whole && !report_.has_begun_removal ? failure : -1;
  }

  /// The grace begins only when the command's status is where a controller would see it.
  void look_at_attempt() {
    next_look_ = Clock::now() + absence_threshold(terms_.patience);
    const std::string renewal = line_;
    const int attempt = terms_.attempt;
    try {
      const auto head = own_head();
      std::optional<int> status = report_.status;
      if (head && report_.status < 0) status = status_of_attempt(*head, attempt);
      if (!status || line_ != renewal) return;
      report_.status = *status;
      save_report();
      if (head && *status >= 0) tag_with_status(*head);
      if (line_ != renewal) return;
      ended_at_ = Clock::now();
      log::info("the command has ended, and the controller is away");
    } catch (const Error& error) {
      log::warning("cannot tell whether the command has ended: {}", error.what());
    }
  }

  void tag_with_status(const Node& head) {
    const sdk::Tags tags{{ending_tag, ending_tag_value(report_.attempt, report_.status)}};
    for (const auto& [id, failure] : cluster_->provider().set_tags({{head.id, tags}}))
      throw Error("cannot tag the head: " + failure.message);
  }

  /// False if the controller has come back at the last moment.
  bool take_down() {
    if (!own_head()) {
      // A reboot has brought us back on a machine that the cluster has given up.
      if (cluster_->can().reuses_machines) return true;
      throw Error("the provider does not list the head");
    }
    // We write and then read, and so does the controller. So one of us learns of the other.
    const bool had_begun = std::exchange(report_.has_begun_removal, true);
    save_report();
    read_lease();
    const std::string reason = reason_to_end();
    if (reason.empty()) {
      report_.has_begun_removal = report_.has_begun_removal && had_begun;
      save_report();
      return false;
    }
    log::info("taking the cluster down: its controller is away, and {}", reason);
    const scale::OwnRemoval removal{.down = {.purge = true}, .life = terms_.life};
    return scale::remove_own_workers(*cluster_, removal) &&
           scale::remove_own_head(*cluster_, removal, watchdog_name);
  }

  void save_report() const {
    try {
      write_file(dir_ / "report", report_.to_line());
    } catch (const Error& error) {
      // A full disk is no reason to keep the machines. But an old report would be believed.
      log::warning("{}", error.what());
      std::error_code ignored;
      fs::remove(dir_ / "report", ignored);
    }
  }

  fs::path dir_;
  std::function<std::unique_ptr<Cluster>()> open_;
  WatchdogReport report_;
  std::string line_;
  LeaseTerms terms_;
  Clock::time_point heard_at_;
  Clock::time_point next_look_;
  Clock::time_point next_check_;
  bool is_able_ = false;
  int failures_ = 0;
  std::optional<Clock::time_point> ended_at_;
  std::unique_ptr<Cluster> cluster_;
  Tasks relay_;
};

}  // namespace

void run_watchdog(const fs::path& dir, const std::function<std::unique_ptr<Cluster>()>& open) {
  Watchdog(dir, open).run();
}

}  // namespace clusterhost::jobs
