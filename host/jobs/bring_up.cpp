#include "jobs/bring_up.hpp"

#include <algorithm>

#include "fleet/schedule.hpp"
#include "jobs/teardown.hpp"
#include "reconcile/reconciler.hpp"
#include "support/log.hpp"

namespace clusterhost::jobs {
namespace {

/// A recovery goes on saying what caused it.
void explain_queue(JobRecord& record, const std::string& wait) {
  constexpr std::string_view mark = "waiting in the queue: ";
  constexpr std::string_view link = "; before that, ";
  std::string cause = record.job().reason;
  if (cause.starts_with(mark)) {
    const auto at = cause.find(link);
    cause = at == std::string::npos ? "" : cause.substr(at + link.size());
  }
  record.explain(
      wait.empty() ? cause : fmt::format("{}{}{}{}", mark, wait, cause.empty() ? "" : link, cause));
}

/// Goes by the listings that the reconciler makes. Returns what the queue says.
std::string await_long_queue(const Cluster& cluster, Duration most) {
  for (auto since = Clock::now();; sleep_for(1s)) {
    const std::vector<Node>& nodes = cluster.nodes();
    const auto node = std::ranges::find_if(
        nodes, [](const Node& it) { return it.queued && it.state == State::pending; });
    if (node == nodes.end()) {
      since = Clock::now();
    } else if (Clock::now() - since >= most) {
      return fmt::format("after {}, {} is still {}", span_text(most / 1s), label_of(*node),
                         describe_wait(*node));
    }
  }
}

Outcome converge_for_job(Cluster& cluster, const Order& order, JobRecord& record, Lease& lease) {
  const Job& job = record.job();
  // The watchdog is put on the head while that is being set up.
  const auto on_locked = [&] {
    lease.hold();
    return true;
  };
  const std::string& user_key = order.candidates[job.itinerary.current].user_key;
  try {
    return Reconciler(cluster, {cluster.spec(), cluster.can(), mount_digests(cluster.spec())},
                      {.purpose = "job",
                       .authority = authority_of(order),
                       .launches = {true, {user_key}, job.lost_zones},
                       .on_locked = on_locked,
                       .on_queue = [&](const std::string& wait) { explain_queue(record, wait); }})
        .converge();
  } catch (const Error& error) {
    return {.kind = Outcome::Kind::failed, .cause = error.describe()};
  }
}

}  // namespace

Outcome bring_up(Cluster& cluster, const Order& order, JobRecord& record, Lease& lease) {
  if (order.candidates.size() <= 1) return converge_for_job(cluster, order, record, lease);
  Outcome outcome;
  Tasks tasks;
  tasks.spawn([&] {
    outcome = converge_for_job(cluster, order, record, lease);
    tasks.cancel();
  });
  tasks.spawn([&] {
    const Duration most = time_in_queue(order.patience.queue, record.job().itinerary.rounds);
    outcome = {.kind = Outcome::Kind::no_capacity, .cause = await_long_queue(cluster, most)};
    tasks.cancel();
  });
  tasks.join();
  return outcome;
}

void require_answer(Cluster& cluster, const Order& order, Outcome& outcome) {
  using Kind = Outcome::Kind;
  if (outcome.kind != Kind::reached && outcome.kind != Kind::connection_lost) return;
  const auto limit = Clock::now() + order.patience.silence;
  for (int tries = 1;; ++tries) {
    try {
      cluster.inventory().list();  // The attempt is to expect the nodes that were set up.
      return;
    } catch (const Error& error) {
      log::warning("cannot list the job's nodes: {}", error.describe());
      if (Clock::now() >= limit) {
        outcome.kind = Kind::no_capacity;
        outcome.cause = error.what();
        return;
      }
    }
    sleep_for(back_off(tries, 1s, 10s));
  }
}

}  // namespace clusterhost::jobs
