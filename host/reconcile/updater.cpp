#include "reconcile/updater.hpp"

#include "fleet/schedule.hpp"
#include "reconcile/explanation.hpp"
#include "support/log.hpp"
#include "support/on_exit.hpp"

namespace clusterhost {

Updater::Updater(Cluster& cluster, const Goal& goal, ShellOptions shell, Pace& pace,
                 std::function<void(const std::string&)> on_failure)
    : goal_(goal),
      pace_(pace),
      on_failure_(std::move(on_failure)),
      delivery_(cluster, {!goal.workers_only, [this] { return workers_to_serve(); }}),
      tags_(cluster, [this] { return updates_; }),
      context_{cluster, goal, shell, tags_, delivery_, head_, slots_, readied_},
      head_context_{cluster, goal, shell, tags_, delivery_, head_, head_slot_, readied_} {}

/// An estimate, since some may not have been launched yet.
std::size_t Updater::workers_to_serve() const {
  long least = 0;
  for (const auto& [name, type] : goal_.spec.node_types) least += type.min_workers;
  long unready = 0;
  for (const auto& node : context_.cluster.nodes()) {
    if (!is_worker(node) || !is_live(node)) continue;
    is_ready(node) ? --least : ++unready;
  }
  const long updating = static_cast<long>(updates_) - (head_.stage != HeadProgress::Stage::ready);
  return std::max({least, unready, updating, std::min<long>(goal_.spec.max_workers, 1)});
}

bool Updater::is_booting(NodeState& state) {
  const Node& node = state.node;
  if (is_queued(goal_.can, node)) {
    log::progress(label_of(node), describe_wait(node));
    const auto waited = Clock::now() - state.queued_since.value_or(Clock::now());
    pace_.wait_at_most(listing_pause(node, std::chrono::ceil<Duration>(waited), time(nullptr)));
    return true;
  }
  const bool has_address = !node.internal_ip.empty() || goal_.can.connect;
  if (node.state == State::running && has_address && !goal_.can.self_setup) return false;
  const std::string detail = node.reason.empty() ? "" : ": " + node.reason;
  if (goal_.can.self_setup && tag_of(node, tag::status) == status::update_failed) {
    fail(state,
         Error("it failed to set itself up" + detail, "see the node's own log, at its provider"));
  } else if (state.stays_off) {
    fail(state, Error("it was told to start, but is stopped" + detail,
                      "somebody may have run `stop` meanwhile; see `clusterhost status`"));
  } else if (Clock::now() > state.since + goal_.spec.boot_timeout) {
    fail(state,
         Error(fmt::format("it is not up after {} s{}", goal_.spec.boot_timeout.count(), detail),
               "raise boot_timeout_s if it needs longer"));
  } else {
    log::progress(label_of(node), "booting" + detail);
    pace_.poll();
  }
  return true;
}

Clock::time_point Updater::boot_deadline(const NodeState& state) const {
  const bool was_up = state.phase != Phase::starting && !is_fresh(state.node);
  return was_up ? Clock::now() : state.since + goal_.spec.boot_timeout;
}

void Updater::update(NodeState& state) {
  if (is_head(state.node)) head_.advance(HeadProgress::Stage::equipped);
  const auto deadline = boot_deadline(state);
  const Phase before = std::exchange(state.phase, Phase::updating);
  // It ends with the task, also if that is cancelled before it begins.
  const auto under_way = std::make_shared<OnExit>([this, &state, before] {
    if (state.phase == Phase::updating) state.phase = before;
    if (--updates_ == 0) pace_.wake();
  });
  ++updates_;
  state.task->spawn([this, &state, before, deadline, under_way] {
    try {
      state.probe = update_node(is_head(state.node) ? head_context_ : context_, state.node,
                                state.probe, before == Phase::updated, deadline);
      state.probed_at = Clock::now();
      state.phase = Phase::updated;
    } catch (const HeadFailed&) {
      log::finish(label_of(state.node), "not started, since the head is not ready");
    } catch (const Error& error) {
      fail(state, error);
    } catch (const std::exception& error) {
      fail(state, Error(error.what()));
    }
  });
}

void Updater::fail(NodeState& state, const Error& error) {
  state.phase = Phase::failed;
  state.probe.reset();
  NodeState::Trouble& trouble = state.trouble;
  const Error shown = explained_on(state.node.id, error);
  trouble.last = shown;
  trouble.is_cut_off = is_cut_off(error);
  trouble.setup_failures += !dynamic_cast<const ConnectionError*>(&error);
  trouble.retry_at = Clock::now() + back_off(++trouble.failures, 10s, 5min);
  log::finish(label_of(state.node));
  log::write(log::Level::error, label_of(state.node) + ": " + shown.describe());
  if (on_failure_) on_failure_(label_of(state.node) + ": " + shown.what());
  if (is_head(state.node)) head_.advance(HeadProgress::Stage::failed);
}

}  // namespace clusterhost
