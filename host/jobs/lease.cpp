#include "jobs/lease.hpp"

#include <clusterhost/wire.hpp>

#include "jobs/attempt.hpp"
#include "jobs/fence.hpp"
#include "node/home.hpp"
#include "support/log.hpp"

namespace clusterhost::jobs {

Duration Lease::Moment::since(const Moment& earlier) const {
  const auto by_wall = std::chrono::abs(std::chrono::ceil<Duration>(wall - earlier.wall));
  if (!steady || !earlier.steady) return by_wall;
  return std::max(by_wall, std::chrono::ceil<Duration>(*steady - *earlier.steady));
}

Lease::Lease(const Layout& layout, const Order& order, Cluster& cluster, JobRecord& record,
             StartWatchdog start_watchdog)
    : order_(order),
      cluster_(cluster),
      record_(record),
      job_(record.job()),
      start_watchdog_(std::move(start_watchdog)),
      file_(layout.inputs(order.cluster) / "lease.json") {
  try {
    const Json saved = load_json(file_);
    if (saved.is_null()) return;
    head_ = saved.at("head").get<Node>();
    renewed_at_.wall = sure_at_.wall = fs::last_write_time(file_);
  } catch (const std::exception& error) {
    log::warning("{}", error.what());
  }
}

void Lease::hold() {
  const auto head = cluster_.head();
  if (!head || is_unknown_host(*head)) return;
  const bool is_new = !head_ || instance_of(*head_) != instance_of(*head);
  if (keeper_ && !is_new) return;
  let_go();
  if (is_new) {
    head_.reset();
    try {
      save_json(file_, {{"head", *head}});
    } catch (const Error& error) {
      return note_problem(error.what());  // The next runner would not know of the watchdog.
    }
    head_ = head;
    report_ = {};
    note_contact(renewed_at_ = Moment::now());
  }
  has_tried_start_ = false;
  keeper_.emplace().spawn([this] { keep(); });
}

void Lease::await_watchdog() {
  if (keeper_ && !has_tried_start_) tried_start_.wait_for(2min);
}

void Lease::let_go() {
  keeper_.reset();
  fences_.reset();
}

/// As it is listed now, if it is.
Node Lease::head() const {
  const Node& known = head_.value();
  const Node* listed = cluster_.find(known.id);
  return listed && instance_of(*listed) == instance_of(known) ? *listed : known;
}

void Lease::keep() {
  const Duration period = renewal_period(order_.patience);
  Start start;
  // Its first report is for a user who may be waiting.
  for (;; sleep_for(report_.is_checked || start.failures > 0 ? period
                                                             : std::min<Duration>(period, 2s))) {
    try {
      renew(*cluster_.reach(head()).host);
      if (cluster_.find(head().id)) see_to_watchdog(start);
    } catch (const Error& error) {
      log::debug("cannot renew the lease: {}", error.what());
    }
    has_tried_start_ = true;
    tried_start_.notify();
  }
}

void Lease::see_to_watchdog(Start& start) {
  // It may have been started before setup gave the head what it needs.
  const bool anew = !report_.problem.empty() && report_.status < 0 && !report_.has_begun_removal &&
                    !start.is_repeated;
  if (start.is_done && !anew) {
    if (report_.is_checked) note_problem(report_.problem);
    // It may have been killed since, along with its supervisor. A host that is released keeps none.
    const Node* listed = cluster_.find(head().id);
    const bool is_ours =
        listed && listed->state == State::running && instance_of(*listed) == instance_of(head());
    if (Clock::now() < start.next_look || !is_ours || report_.has_begun_removal) return;
  }
  if (Clock::now() < start.next_try) return;
  try {
    start.is_done = false;
    start_watchdog_(cluster_, head(),
                    {.anew = anew, .keeps_report = !anew && has_open_attempt(job_)});
    start = {.is_done = true,
             .is_repeated = start.is_repeated || anew,
             .next_look = Clock::now() + 3 * renewal_period(order_.patience)};
    if (anew) report_.is_checked = false;
  } catch (const ConnectionError&) {
    throw;
  } catch (const Error& error) {
    start.next_try = Clock::now() + back_off(++start.failures, 2s, 30min);
    note_problem(error.what());
  }
}

void Lease::renew(Transport& host) {
  const Semaphore::Slot turn(renewing_);  // Or an older line could land on a newer one.
  const Node node = head();
  const LeaseTerms terms{.life = tag_of(node, tag::life),
                         .attempt = has_open_attempt(job_) ? job_.attempt : 0,
                         .nodes = static_cast<int>(job_.nodes.size()),
                         .all_nodes = order_.all_nodes,
                         .seconds_left = time_left(order_, job_).value_or(-1s).count(),
                         .patience = order_.patience};
  const Moment asked = Moment::now();
  const auto report =
      renew_at(host, fmt::format("{}/{}/lease", cluster_.relative_node_dir(node), watchdog_name),
               terms.to_line());
  if (report) report_ = *report;
  renewed_at_ = asked;
  if (report && !known_status()) note_contact(asked);
}

std::optional<int> Lease::known_status() const {
  if (report_.attempt == job_.attempt && report_.status >= 0) return report_.status;
  return tagged_head_ ? status_in_tag(*tagged_head_, job_.attempt) : std::nullopt;
}

void Lease::announce_attempt() {
  hold();
  if (announced_attempt_ == job_.attempt) return;
  const std::vector<Node> ranks = ranked_nodes(cluster_, job_.ranks);
  if (cluster_.can().reuses_machines && !fences_) {
    fences_.emplace().spawn([this, ids = job_.ranks] {
      keep_fences(cluster_, ids, order_.patience, [] { return true; });
    });
  }
  run_concurrently(ranks.size(), concurrency_limit(), [&](std::size_t i) {
    try {
      if (is_fenced(cluster_, ranks[i])) raise_fence(cluster_, ranks[i], job_, order_.patience);
      if (is_head(ranks[i]) && head_) renew(*cluster_.reach(ranks[i]).host);
    } catch (const ConnectionError&) {
      throw;
    } catch (const TimedOut&) {
      throw;
    } catch (const Error& error) {
      // A full disk or a dead container, which the attempt itself is about to show.
      log::warning("{}: {}", label_of(ranks[i]), error.what());
    }
  });
  announced_attempt_ = job_.attempt;
}

void Lease::list() {
  const Moment asked = Moment::now();
  cluster_.list();
  if (!head_) return;
  const Node* listed = cluster_.find(head_->id);
  const bool is_listed = listed && instance_of(*listed) == instance_of(*head_);
  if (is_listed && status_in_tag(*listed, job_.attempt)) tagged_head_ = *listed;
  // The tag comes a whole grace before the removal, unless that is for the lease's own end.
  if (is_listed && !known_status() && cluster_.can().writable_tags &&
      asked.since(renewed_at_) < order_.patience.orphan / 2) {
    note_contact(asked);
  }
  is_in_doubt_ = Moment::now().since(sure_at_) >= order_.patience.grace / 2;
}

Lease::WatchdogVerdict Lease::inquire() {
  if (!head_) return {};
  // The watchdog does nothing while the controller is there.
  if (is_in_doubt_ || report_.has_begun_removal ||
      Moment::now().since(renewed_at_) >= absence_threshold(order_.patience)) {
    try {
      const Deadline deadline(15s, "no answer in time");
      if (const TransportPtr way = way_to_report()) renew(*way);
    } catch (const Error& error) {
      log::warning("cannot ask the head's watchdog: {}", error.what());
    }
  }
  if (const auto status = known_status()) return {.status = status};
  if (report_.attempt == job_.attempt && report_.has_begun_removal) return {.is_cut_short = true};
  return {.is_in_doubt = is_in_doubt_};
}

/// Null if the head's home has gone with it.
TransportPtr Lease::way_to_report() {
  if (cluster_.can().shares_hosts) return provider_site(cluster_);
  const Node* listed = cluster_.find(head().id);
  const bool is_there =
      cluster_.can().reuses_machines || (listed && listed->state == State::running);
  return is_there ? cluster_.reach(head()).host : nullptr;
}

void Lease::note_contact(const Moment& moment) {
  sure_at_ = moment;
  is_in_doubt_ = false;
  std::error_code ignored;  // The next runner then only doubts more.
  fs::last_write_time(file_, moment.wall, ignored);
}

void Lease::note_problem(const std::string& problem) {
  if (problem == job_.unguarded) return;
  if (!problem.empty()) log::warning("its cluster could not end itself: {}", problem);
  record_.record([&](Job& job) { job.unguarded = problem; });
}

}  // namespace clusterhost::jobs
