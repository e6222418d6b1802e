#include "jobs/teardown.hpp"

#include "jobs/fence.hpp"
#include "jobs/watchdog_service.hpp"
#include "reconcile/reconciler.hpp"
#include "support/log.hpp"

namespace clusterhost::jobs {

std::string unpurged_remark(const Candidate& candidate, const std::string& why) {
  if (candidate.name.empty()) return "; its nodes are removed, but " + why;
  return fmt::format("; what was prepared for {} may be left: {}", candidate.name, shortened(why));
}

void Teardown::clear_nodes() {
  for (int tries = 1;; ++tries) {
    const auto [outcome, are_gone] = take_down({.purge = true, .nodes_only = true});
    if (are_gone) return;
    log::warning("cannot remove the job's nodes: {}", outcome.cause);
    note_problem(outcome.cause);
    take_up_newest_bundle();
    sleep_for(back_off(tries, 100ms, only_silent_since_ ? 5s : 30s));
  }
}

void Teardown::note_problem(const std::string& problem) {
  const std::string text = shortened(problem);
  if (!order_.fails_over() || !record_.job().outcome.empty() || text == stop().removal_problem)
    return;
  record_.record([&](Job& job) { job.itinerary.stops[candidate_].removal_problem = text; });
}

Teardown::Remains Teardown::remove_cluster() {
  const Candidate& candidate = order_.candidates.at(candidate_);
  for (int tries = 1;; ++tries) {
    cluster_.ssh().retry_silent();  // This may be the last chance to free a host that is back.
    const auto [outcome, are_gone] = take_down({.purge = true});
    if (are_gone || (!stop().may_hold_nodes && cluster_.nodes().empty())) {
      if (Remains remains = silent_hosts(); !remains.remark.empty()) return remains;
      return {outcome.error ? unpurged_remark(candidate, outcome.cause) : ""};
    }
    const std::string problems =
        candidate.name.empty() ? outcome.cause : candidate.name + ": " + outcome.cause;
    log::warning("{}", problems);
    record_.amend([&](Job& job) {
      job.reason =
          job.reason.substr(0, job.reason.find(Job::removal_note)) + Job::removal_note + problems;
    });
    take_up_newest_bundle();
    sleep_for(back_off(tries, 1s, only_silent_since_ ? 10s : 2min));
  }
}

Teardown::Result Teardown::take_down(const Goal::Down& down) {
  const auto on_locked = [this] {
    retire_watchdog(cluster_);
    return true;
  };
  Outcome outcome =
      Reconciler(
          cluster_, {.spec = cluster_.spec(), .can = cluster_.can(), .down = down},
          {.purpose = "job",
           .authority = authority_of(order_),
           .launches = {.is_prepared = true, .keys = {order_.candidates[candidate_].user_key}},
           .on_locked = on_locked})
          .converge();
  const bool are_others_gone = outcome.kind == Outcome::Kind::incomplete &&
                               cluster_.inventory().unanswered().empty() &&
                               std::ranges::all_of(cluster_.nodes(), is_unknown_host);
  const bool is_gone = outcome.kind == Outcome::Kind::reached ||
                       (are_others_gone && outwait_silent_hosts(!down.nodes_only));
  if (is_gone || !std::ranges::all_of(cluster_.nodes(), is_unknown_host))
    only_silent_since_.reset();
  for (const Node& node : cluster_.nodes()) {
    if (!are_others_gone || is_gone || !record_.job().nodes.contains(node.id)) continue;
    // The provider's own advice is for somebody who runs `down`.
    outcome.cause = label_of(node) + " is unreachable, and may still be running the command";
  }
  return {outcome, is_gone};
}

/// Only silent hosts are left. True if the command runs on none, or no longer can.
bool Teardown::outwait_silent_hosts(bool is_final) {
  std::vector<Node> ours = cluster_.nodes();
  std::erase_if(ours, [&](const Node& node) { return !record_.job().nodes.contains(node.id); });
  if (ours.empty()) return true;
  // A head that is only cut off goes on renewing the fences, until it ends its cluster itself.
  const bool has_head = std::ranges::any_of(ours, is_head);
  if (has_head && !is_final) return false;
  const Duration wait = time_to_fence(order_.patience) + (has_head ? order_.patience.orphan : 0s);
  const auto since = only_silent_since_.value_or(Clock::now());
  only_silent_since_ = since;
  if (Clock::now() - since < wait) return false;
  const auto forget = [&](Job& job) {
    for (const Node& node : ours) {
      job.nodes.erase(node.id);
      job.silent_hosts.push_back(node.id);
    }
  };
  if (!is_final) record_.record(forget);
  return true;
}

/// Those that the job leaves claimed.
Teardown::Remains Teardown::silent_hosts() const {
  const Job& known = record_.job();
  Strings ids;
  std::string remark;
  for (const Node& node : cluster_.nodes()) {
    if (!is_unknown_host(node)) continue;
    const bool was_held =
        known.nodes.contains(node.id) || std::ranges::count(known.silent_hosts, node.id) > 0;
    if (was_held) ids.push_back(node.id);
    remark += fmt::format("; {} is unreachable, and {} claimed", label_of(node),
                          was_held ? "stays" : "may be");
  }
  if (ids.empty()) return {};
  return {
      fmt::format("{}; `clusterhost down {}` frees a host that is back", remark, order_.cluster),
      ids};
}

/// After a failed removal, since a later job may have brought a mended plugin.
void Teardown::take_up_newest_bundle() {
  const std::string& plugin = cluster_.provider().process().manifest().name;
  std::error_code none;
  const fs::path newest = fs::read_symlink(layout_.newest_bundle(plugin), none);
  const fs::path own = layout_.bundle(order_.cluster);
  if (!fs::exists(newest, none) || fs::equivalent(newest, own, none)) return;
  const auto is_served = [&](const Candidate& other) {
    const std::string& needed = other.location.plugin;
    return needed.empty() || fs::equivalent(layout_.newest_bundle(needed), newest, none);
  };
  if (!std::ranges::all_of(order_.candidates, is_served)) return;
  link_bundle(own, newest);
  log::info("going on with the plugin {} as a later job brought it", plugin);
  throw Superseded();
}

}  // namespace clusterhost::jobs
