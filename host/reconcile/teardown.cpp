#include "reconcile/teardown.hpp"

#include <algorithm>

#include "node/head.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

constexpr auto most_wait = 10min;

class Teardown {
 public:
  Teardown(Cluster& cluster, const TeardownOptions& options)
      : cluster_(cluster), options_(options) {}

  TeardownResult run(const std::function<void(const Node&)>& on_locked) {
    take_head(on_locked);
    const auto start = Clock::now();
    for (int round = 1; !settle(); ++round) {
      if (Clock::now() - start > most_wait) break;
      if (!acted_) sleep_for(back_off(round, 50ms, 3s));
      cluster_.list();
    }
    report_remains();
    if (!options_.workers_only || cluster_.can().desired_state) {
      // Nodes that are kept still need their keys, roles and rules.
      const bool purge = options_.purge && cluster_.nodes().empty();
      try {
        if (result_.problems.empty()) cluster_.provider().cleanup({purge});
      } catch (const Error& error) {
        result_.problems.push_back(error.describe());
      }
    }
    return std::move(result_);
  }

 private:
  /// Whatever launches nodes must be stopped first: another client, or an autoscaler on the head.
  void take_head(const std::function<void(const Node&)>& on_locked) {
    if (const auto head = cluster_.head(); head && head->state == State::running) {
      try {
        if (!cluster_.can().self_setup) {
          lock_.emplace(cluster_, *head,
                        HeadLock::Options{.purpose = "down", .patience = options_.lock_patience});
          if (!has_launch_hash(*head)) end_ray_autoscaler(cluster_, *head);
        }
        if (on_locked) on_locked(*head);
      } catch (const ClusterBusy&) {
        throw;
      } catch (const Error& error) {
        lock_.reset();
        log::warning("{}: {}", label_of(*head), error.describe());
      }
    }
    cluster_.list();
    if (!options_.workers_only) cluster_.provider().authorize("");
  }

  /// One round. True if there is nothing left to do or to wait for.
  bool settle() {
    std::vector<Removal> heads;
    std::vector<Removal> workers;
    bool waiting = cluster_.can().find && cluster_.inventory().has_unanswered_launch();
    for (auto& removal : plan_teardown(cluster_, options_)) {
      const Node& node = removal.node;
      if (refused_.contains(node.id)) continue;
      waiting = true;
      // Listings lag, so a node gets time to go before it is asked again.
      const auto asked = asked_.find(instance_of(node));
      if (asked != asked_.end() && Clock::now() - asked->second < 3s) continue;
      (is_head(node) ? heads : workers).push_back(std::move(removal));
    }
    for (const auto& node : cluster_.nodes()) {
      waiting = waiting || (node.state == State::terminating && !refused_.contains(node.id));
    }

    acted_ = false;
    if ((heads.empty() && workers.empty()) || !cluster_.provider().safe_to_scale()) return !waiting;
    // The head holds the lock and may be the way to the workers, so it goes last, unless it is
    // out of our control.
    for (const auto* batch : lock_ ? std::array{&workers, &heads} : std::array{&heads, &workers}) {
      if (!batch->empty()) remove(*batch);
    }
    try {
      cluster_.provider().commit();
      acted_ = true;
    } catch (const ProviderError& error) {
      if (!commit_retries_.after(error.failure())) throw;
      asked_.clear();
    }
    return false;
  }

  void remove(const std::vector<Removal>& batch) {
    RemovalResult removed = remove_nodes(cluster_, batch);
    for (const auto& [node, keep] : batch) {
      asked_[instance_of(node)] = Clock::now();
      if (!keep && !removed.refused.contains(node.id) &&
          std::count(result_.terminated.begin(), result_.terminated.end(), node.id) == 0) {
        result_.terminated.push_back(node.id);
      }
    }
    refused_.merge(removed.refused);
    result_.problems.insert(result_.problems.end(), removed.problems.begin(),
                            removed.problems.end());
  }

  void report_remains() {
    std::set<NodeId> overdue;
    for (const auto& removal : plan_teardown(cluster_, options_)) overdue.insert(removal.node.id);
    for (const auto& node : cluster_.nodes()) {
      if (refused_.contains(node.id) || (is_head(node) && options_.workers_only)) continue;
      if (node.state == State::unreachable) {
        result_.problems.push_back(fmt::format("{} is unreachable, and may still be running: {}",
                                               label_of(node), node.reason));
      } else if (node.state == State::terminating || overdue.contains(node.id)) {
        result_.problems.push_back(fmt::format("{} is still {} after ten minutes", label_of(node),
                                               sdk::to_string(node.state)));
      } else if (is_off(node)) {
        result_.stopped.push_back(node.id);
      }
    }
  }

  Cluster& cluster_;
  const TeardownOptions& options_;
  std::optional<HeadLock> lock_;
  std::map<std::string, Clock::time_point> asked_;
  std::set<NodeId> refused_;
  bool acted_ = false;
  Retries commit_retries_;
  TeardownResult result_;
};

/// The groups and single workers that the types' minimums keep, ready ones first.
std::set<std::string> spared_units(const Cluster& cluster) {
  std::set<std::string> spared;
  std::map<std::string, int> counts;
  for (const bool ready : {true, false}) {
    for (const auto& node : cluster.nodes()) {
      const auto type = cluster.spec().node_types.find(type_of(node));
      const bool lives = node.state == State::running || node.state == State::pending;
      if (!is_worker(node) || !lives || is_ready(node) != ready ||
          type == cluster.spec().node_types.end() ||
          counts[type->first] >= type->second.min_workers) {
        continue;
      }
      if (spared.insert(node.group.empty() ? node.id : node.group).second) ++counts[type->first];
    }
  }
  return spared;
}

}  // namespace

std::vector<Removal> plan_teardown(Cluster& cluster, const TeardownOptions& options) {
  sdk::Capabilities can = cluster.can();
  can.keep_stopped = !options.purge && (can.keep_stopped || options.stop);
  const auto spared = options.keep_min_workers || can.desired_state ? spared_units(cluster)
                                                                    : std::set<std::string>();
  std::vector<Removal> removals;
  for (const auto& node : cluster.nodes()) {
    // A static host that cannot be reached cannot be cleared. A cloud's node can.
    const bool beyond_reach = node.state == State::unreachable && can.reuses_machines;
    const bool keep = keeps_disk(can, node);
    if (beyond_reach || node.state == State::terminating || (keep && is_off(node)) ||
        (is_head(node) && (options.workers_only || can.desired_state)) ||
        spared.contains(node.group.empty() ? node.id : node.group)) {
      continue;
    }
    removals.push_back({node, keep});
  }
  return removals;
}

TeardownResult tear_down(Cluster& cluster, const TeardownOptions& options,
                         const std::function<void(const Node&)>& on_locked) {
  return Teardown(cluster, options).run(on_locked);
}

}  // namespace clusterhost
