#include "scale/users.hpp"

#include <algorithm>

#include "fleet/schedule.hpp"
#include "node/shell.hpp"
#include "scale/autoscaler_files.hpp"
#include "scale/scripts.hpp"
#include "scale/source.hpp"
#include "support/log.hpp"

namespace clusterhost::scale {
namespace {

constexpr int chances_to_answer = 4;

/// Where admit_user.sh leaves its note.
std::string note_dir(Cluster& cluster, const Node& node) {
  return is_head(node) ? AutoscalerFiles(cluster, node).dir() : cluster.relative_node_dir(node);
}

std::map<std::string, Strings> ask_of_use(Cluster& cluster, const Node& node, ScriptCall call) {
  const bool is_shared = cluster.can().shares_computer || cluster.can().shares_hosts;
  call.arguments = {is_shared ? "yes" : "", note_dir(cluster, node)};
  return parse_answers(cluster.reach(node).host->check("see who is logged in", call));
}

/// Well within the shortest time after which a node may go.
Duration noting_period(const ClusterSpec& spec) {
  double seconds =
      60 * std::min(spec.idle_timeout_minutes, spec.autoscaler.idle_down_minutes.value_or(2));
  for (const auto& [name, type] : spec.node_types) {
    seconds = std::min(seconds, type.idle_timeout_s.value_or(seconds));
  }
  return std::chrono::ceil<Duration>(
      std::chrono::duration<double>(std::clamp(seconds / 4, 0.5, 30.0)));
}

}  // namespace

TransportPtr reach_for_user(Cluster& cluster, const Node& node) {
  const ScriptCall guard{scripts::admit_user, {note_dir(cluster, node)}};
  return with_prelude(cluster.reach(node).host, guard.text());
}

KeepAwake::KeepAwake(Cluster& cluster, std::vector<Node> nodes)
    : cluster_(cluster), nodes_(std::move(nodes)) {
  const ClusterSpec& spec = cluster.spec();
  if (!spec.autoscaler.idle_down_minutes && source_kind(spec) == SourceKind::none) return;
  note_use();
  noting_.spawn([this] {
    for (;; note_use()) sleep_for(noting_period(cluster_.spec()));
  });
}

void KeepAwake::require_staying() const {
  if (!going_) return;
  throw Error(fmt::format("the autoscaler is removing {}, so nothing was sent", label_of(*going_)),
              "see `clusterhost status`; `up` brings the cluster back");
}

void KeepAwake::note_use() {
  run_concurrently(nodes_.size(), concurrency_limit(), [&](std::size_t i) {
    if (nodes_[i].state != State::running) return;
    try {
      const Output said = reach_for_user(cluster_, nodes_[i])->ask(":");
      if (contains(said.err, "the command was not run")) going_ = nodes_[i];
    } catch (const Error& error) {
      log::debug("{}: {}", label_of(nodes_[i]), error.what());  // The work itself will meet it.
    }
  });
}

std::string find_user(Cluster& cluster, const Node& head) {
  return join(ask_of_use(cluster, head, {scripts::find_user})["user"], "");
}

WorkerUse CommandFinder::ask(const std::vector<Node>& workers, double idle_time_s) {
  forget_departed();
  const auto pause =
      std::chrono::ceil<Duration>(std::chrono::duration<double>(std::min(idle_time_s, 120.0)));
  WorkerUse use;
  run_concurrently(workers.size(), concurrency_limit(), [&](std::size_t i) {
    const State state = workers[i].state;
    if (state == State::running || state == State::unreachable) ask_one(workers[i], pause, use);
  });
  return use;
}

void CommandFinder::ask_one(const Node& worker, Duration pause, WorkerUse& use) {
  const std::string instance = instance_of(worker);
  if (silences_.contains(instance) && Clock::now() < silences_.at(instance).ask_again_at) {
    return use.silent.push_back(worker);
  }
  try {
    if (worker.state == State::unreachable) throw Error(worker.reason);
    const Deadline deadline(10s, "it does not answer");
    auto said = ask_of_use(cluster_, worker, {scripts::last_command});
    silences_.erase(instance);
    if (said.contains("running")) use.in_use.push_back(worker);
    if (!said.contains("running") && !said.contains("age")) return;
    // A shared home's clock may be ahead of the node's.
    const std::chrono::seconds age(std::max(std::atol(join(said["age"], "").c_str()), 0L));
    use.last = std::max(use.last, std::optional(Clock::now() - age));
  } catch (const Error& error) {
    // A manager's workers need not take commands at all.
    const bool is_due_to_answer = !cluster_.can().self_setup || cluster_.can().connect;
    if (!is_due_to_answer || ++silences_[instance].count >= chances_to_answer) {
      return log::debug("{}: {}", label_of(worker), error.what());
    }
    log::warning("cannot tell whether a command is running on {}: {}", label_of(worker),
                 error.what());
    silences_[instance].ask_again_at = Clock::now() + pause;
    use.silent.push_back(worker);
  }
}

void CommandFinder::forget_departed() {
  std::erase_if(silences_, [&](const auto& entry) {
    return std::ranges::none_of(cluster_.nodes(), [&](const Node& node) {
      return !is_off(node) && instance_of(node) == entry.first;
    });
  });
}

}  // namespace clusterhost::scale
