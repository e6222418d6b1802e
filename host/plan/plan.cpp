#include "plan/plan.hpp"

#include <algorithm>

#include "config/variables.hpp"
#include "fleet/schedule.hpp"
#include "plan/difference.hpp"
#include "plan/mounts.hpp"
#include "plan/stop.hpp"
#include "plan/variables.hpp"

namespace clusterhost {
namespace {

using Verb = Action::Verb;

/// The hosts that are launched, counted and removed as one: a group, or a single node.
struct Unit {
  std::vector<const ObservedNode*> hosts;
  std::string flaw;  ///< Why it cannot stay as it is.
  bool broken = false;
  bool queued = false;
  bool ready = false;  ///< All of its hosts are.

  const Node& first() const { return hosts.front()->node; }
  template <class Test>
  bool any(const Test& test) const {
    return std::any_of(hosts.begin(), hosts.end(), [&](auto* host) { return test(host->node); });
  }
  /// Lower ranks are removed first: flawed, then queued and last to start, then unready, then
  /// stopped longest ago, then longest idle.
  auto rank() const {
    double idle = hosts.front()->idle_seconds;
    for (const auto* host : hosts) idle = std::min(idle, host->idle_seconds);
    const std::int64_t start = first().starts_at > 0 ? first().starts_at : INT64_MAX;
    return std::tuple(flaw.empty(), queued ? -start : 0, ready,
                      is_off(first()) ? resume_rank(first()) : INT64_MAX, -idle);
  }
};

struct Pool {
  std::vector<Unit> live;     ///< The last is the first to go.
  std::vector<Unit> stopped;  ///< The last is the first to start.
  int unreachable = 0;        ///< They may be running, so they count against the maximum.
  int due = 0;                ///< As much of `least` as other types have to make room for.
  int least = 0;
  int most = 0;
  std::string why_least;
  std::string why_most;
};

class Planner {
 public:
  Planner(const Goal& goal, const std::vector<ObservedNode>& observed)
      : goal_(goal), spec_(goal.spec), observed_(observed) {}

  Plan plan() {
    if (goal_.down) return goal_.down->resumable ? plan_stop(goal_, observed_) : plan_down();
    plan_head();
    sort_workers();
    for (auto& [type, pool] : pools_) trim(pool, pool.most - pool.unreachable, pool.why_most);
    trim_cluster();
    for (auto& [type, pool] : pools_) {
      if (in_scope(type)) fill(type, pool);
    }
    if (!goal_.knows_load) std::erase_if(plan_.actions, std::mem_fn(&Action::removes));
    return std::move(plan_);
  }

 private:
  void add(Verb verb, const Unit& unit, const std::string& reason, bool is_sound = false) {
    if (goal_.resume && Action{verb}.removes() && !unit.broken) return;
    for (const auto* host : unit.hosts) {
      const Node& node = host->node;
      const bool discards = !is_sound || host->is_blank;
      plan_.actions.push_back({verb, is_head(node), type_of(node), node.id, reason, discards,
                               !discards && keeps_disk(goal_, node)});
    }
  }

  /// Removes a unit that is not needed now.
  void retire(const Unit& unit, const std::string& reason) {
    add(Verb::terminate, unit, reason, unit.flaw.empty());
  }

  /// The groups and single workers that the types' minimums keep, ready ones first.
  std::set<std::string> spared_units() const {
    std::set<std::string> spared;
    std::map<std::string, int> counts;
    for (const bool ready : {true, false}) {
      for (const auto& worker : observed_) {
        const Node& node = worker.node;
        const auto type = spec_.node_types.find(type_of(node));
        if (is_worker(node) && is_live(node) && is_ready(node) == ready &&
            type != spec_.node_types.end() && counts[type->first] < type->second.min_workers) {
          counts[type->first] += spared.insert(unit_of(node)).second;
        }
      }
    }
    return spared;
  }

  Plan plan_down() {
    const bool keeps_minimum = goal_.down->keep_min_workers || goal_.is_managed;
    const bool keeps_head = goal_.workers_only || goal_.is_managed;
    const auto spared = keeps_minimum ? spared_units() : std::set<std::string>();
    for (const auto& host : observed_) {
      const Node& node = host.node;
      // A static host that cannot be reached cannot be cleared. A cloud's node can.
      const bool is_beyond_reach = node.state == State::unreachable && goal_.can.reuses_machines;
      const bool is_done =
          node.state == State::terminating || (is_off(node) && keeps_disk(goal_, node));
      const bool stays = is_head(node) ? keeps_head : spared.contains(unit_of(node));
      if (!is_beyond_reach && !is_done && !stays) retire({{&host}}, "the cluster is taken down");
    }
    return std::move(plan_);
  }

  bool in_scope(const std::string& type) const {
    return goal_.only_types.empty() || goal_.only_types.contains(type);
  }

  void inspect(Unit& unit, const NodeType& type) const {
    unit.queued = unit.any([&](const Node& node) { return is_queued(goal_.can, node); });
    unit.ready = !unit.any([](const Node& node) { return !is_ready(node); });
    for (const auto* host : unit.hosts) {
      const Node& node = host->node;
      if (node.state == State::failed || (is_off(node) && !goal_.can.stop)) {
        unit.broken = true;
        unit.flaw = fmt::format("{} has {}{}{}", node.id, is_off(node) ? "stopped" : "failed",
                                node.reason.empty() ? "" : ": ", node.reason);
        return;
      }
      if (host->lacks_capacity && node.queued) {
        unit.broken = true;
        unit.flaw = fmt::format("there is no room for {}{}{}", node.id,
                                node.reason.empty() ? "" : ": ", node.reason);
        return;
      }
      if (!node.outdated.empty()) unit.flaw = node.outdated;
      if (!goal_.can.self_setup && launch_hash_differs(node, type)) {
        const bool knows_before = host->probe && host->probe->record;
        unit.flaw = knows_before
                        ? describe_difference("node_config", host->probe->record->node_config,
                                              type.written_config)
                        : "node_config changed";
        if (node.tags.contains(tag::shortage)) {
          unit.flaw = "the alternative that it came from is no longer listed: " + unit.flaw;
        }
      }
    }
    const bool booting = unit.any([](const Node& node) { return node.state == State::pending; });
    if (std::ssize(unit.hosts) < unit.first().group_size && !booting && !goal_.can.self_setup) {
      unit.broken = true;
      unit.flaw =
          fmt::format("its group has {} of {} hosts", unit.hosts.size(), unit.first().group_size);
    }
  }

  /// A stopped node is started again only if it is certainly what the file asks for.
  bool is_parked(const Unit& unit) const {
    return goal_.can.stop && !unit.any([](const Node& node) { return !is_off(node); });
  }
  static bool is_reusable(const Unit& unit) {
    return unit.flaw.empty() && has_launch_hash(unit.first());
  }

  Unit head_unit(const ObservedNode& head) const {
    Unit unit{{&head}};
    inspect(unit, spec_.node_types.at(spec_.head_type));
    const std::string& type = type_of(head.node);
    if (type != spec_.head_type && !goal_.can.self_setup && head.node.state != State::unreachable) {
      unit.flaw =
          fmt::format("head_node_type changed from \"{}\" to \"{}\"", type, spec_.head_type);
    }
    return unit;
  }

  void plan_head() {
    std::vector<Node> candidates;
    std::map<NodeId, Unit> units;
    if (goal_.resume) {
      const ObservedNode& head = head_to_resume(spec_, observed_);
      candidates.push_back(head.node);
      units.emplace(head.node.id, Unit{{&head}});
    }
    for (const auto& head : observed_) {
      if (goal_.resume || !is_head(head.node) || head.node.state == State::terminating) continue;
      Unit unit = head_unit(head);
      if (is_parked(unit) && !is_reusable(unit)) continue;
      candidates.push_back(head.node);
      units.emplace(head.node.id, std::move(unit));
    }
    const Node* head = leading_head(candidates);
    if (head) plan_.head = head->id;
    if (head && head->state == State::unreachable) {
      throw Error(fmt::format("the head {} is unreachable: {}", head->id, head->reason),
                  "check that the machine is on, that its address is right, and that no firewall "
                  "blocks SSH");
    }
    plan_.head_state = {.restarts = true, .runs_commands = true};
    if (!head) {
      plan_.actions.push_back({Verb::launch, true, spec_.head_type, "", "there is no head"});
      expect_blank_head();
    } else if (const Unit& unit = units.at(head->id); goal_.workers_only || unit.flaw.empty()) {
      if (is_off(*head)) {
        if (!goal_.workers_only) require_values_for_start(goal_, *head);
        add(Verb::start, unit, "it is stopped");
      } else {
        update(*unit.hosts.front());
      }
    } else {
      add(Verb::replace, unit, unit.flaw);
      expect_blank_head();
    }
    for (const auto& [id, unit] : units) {
      if (id == head->id || is_parked(unit) || unit.first().state == State::unreachable) continue;
      // The head that is to be replaced may be gone already, and this one its successor.
      plan_.chose_surplus = plan_.chose_surplus || !units.at(head->id).flaw.empty();
      add(Verb::terminate, unit, fmt::format("it is a second head beside {}", head->id));
    }
    if (goal_.workers_only || goal_.is_managed) {
      plan_.actions.clear();
      plan_.head_state.restarts = plan_.head_state.runs_commands = false;
    }
    if (!goal_.is_managed || goal_.workers_only) return;
    if (!head) {
      throw Error("the cluster has no head, and only its manager can start one",
                  "see whether the manager has suspended it or is still making it");
    }
    update(*units.at(head->id).hosts.front());
  }

  void expect_blank_head() {
    if (goal_.workers_only || goal_.can.self_setup) return;
    require_values(plan_.head_state.variables.emplace(wanted_variables(goal_)));
  }

  void update(const ObservedNode& observed) {
    const Node& node = observed.node;
    std::string reason;
    if (goal_.can.self_setup) {
      if (!is_ready(node)) reason = "it is not ready yet";
    } else if (!observed.probe) {
      reason = "it has not been set up";
      if (is_head(node) && observed.is_blank) expect_blank_head();
    } else if (!observed.probe->error.empty()) {
      reason = observed.probe->error;
      if (is_head(node)) plan_.head_state = {};
    } else if (is_head(node) && goal_.workers_only) {
      const auto& record = observed.probe->record;
      plan_.head_state = head_state(goal_, observed, {.record = record ? *record : NodeRecord{}});
    } else {
      const Work work = plan_work(goal_, observed, plan_.head_state);
      if (is_head(node)) plan_.head_state = head_state(goal_, observed, work);
      reason = join(work.reasons, "; ");
    }
    if (!reason.empty()) add(Verb::update, {{&observed}}, reason);
  }

  void sort_workers() {
    for (const auto& [name, type] : spec_.node_types) {
      Pool& pool = pools_[name] = {.due = type.min_workers,
                                   .least = type.min_workers,
                                   .most = type.max_workers,
                                   .why_least = fmt::format("min_workers is {}", type.min_workers),
                                   .why_most = fmt::format("max_workers is {}", type.max_workers)};
      const auto count = goal_.counts.find(name);
      if (count == goal_.counts.end()) continue;
      const Goal::Count& asked = count->second;
      if (asked.least > pool.least)
        std::tie(pool.least, pool.why_least) = std::tie(asked.least, asked.reason);
      if (asked.most) {
        pool.due = pool.least;
        std::tie(pool.most, pool.why_most) = std::tie(*asked.most, asked.reason);
      }
    }

    std::map<std::pair<std::string_view, std::string_view>, Unit>
        units;  // By group, or else by id.
    for (const auto& worker : observed_) {
      const Node& node = worker.node;
      if (!is_worker(node) || node.state == State::terminating) continue;
      units[{node.group, node.group.empty() ? node.id : std::string_view()}].hosts.push_back(
          &worker);
    }
    for (auto& [key, unit] : units) sort_unit(std::move(unit));
    for (auto& [type, pool] : pools_) {
      std::stable_sort(pool.live.begin(), pool.live.end(),
                       [](const Unit& a, const Unit& b) { return a.rank() > b.rank(); });
      std::ranges::stable_sort(pool.stopped, {}, [this](const Unit& unit) {
        return std::pair(resume_rank(unit.first()), -choice_of(unit.first(), spec_));
      });
    }
  }

  void sort_unit(Unit unit) {
    const std::string& type = type_of(unit.first());
    const auto pool = pools_.find(type);
    if (unit.any([](const Node& node) { return node.state == State::unreachable; })) {
      if (pool != pools_.end()) ++pool->second.unreachable;
      return;
    }
    if (pool == pools_.end()) {
      if (goal_.only_types.empty() && !is_parked(unit)) {
        add(Verb::terminate, unit,
            fmt::format("its node type \"{}\" is no longer in the file", type));
      }
      return;
    }
    inspect(unit, spec_.node_types.at(type));
    for (const auto* host : unit.hosts) {
      const auto unwanted = goal_.unwanted.find(instance_of(host->node));
      if (unwanted == goal_.unwanted.end() || is_parked(unit)) continue;
      const Goal::Dismissal& why = unwanted->second;
      return why.at_fault ? add(Verb::terminate, unit, why.reason) : retire(unit, why.reason);
    }
    if (goal_.resume && !unit.broken && (!is_parked(unit) || unit.any(awaits_resume))) {
      unit.flaw.clear();  // It comes back as it is, whatever the file says now.
      if (!unit.hosts.front()->lacks_capacity) pool->second.live.push_back(std::move(unit));
    } else if (is_parked(unit)) {
      if (is_reusable(unit) && !unit.hosts.front()->lacks_capacity &&
          !goal_.locked_out.contains(instance_of(unit.first()))) {
        pool->second.stopped.push_back(std::move(unit));
      }
    } else {
      pool->second.live.push_back(std::move(unit));
    }
  }

  void trim(Pool& pool, int most, const std::string& reason) {
    while (std::ssize(pool.live) > std::max(most, 0) &&
           in_scope(type_of(pool.live.back().first()))) {
      plan_.chose_surplus = plan_.chose_surplus || most > 0;
      retire(pool.live.back(), reason);
      pool.live.pop_back();
    }
  }

  static int claim(const Pool& pool) {
    return std::max(static_cast<int>(pool.live.size()), pool.due);
  }

  /// Makes room under the cluster's maximum for what is due. A count that was only wished for may
  /// rest on an older listing, so it gets what room is left.
  void trim_cluster() {
    long total = 0;
    for (const auto& [type, pool] : pools_) total += claim(pool);
    long room = std::max(spec_.max_workers - total, 0L);
    for (auto& [type, pool] : pools_) {
      pool.least = static_cast<int>(std::min<long>(pool.least, claim(pool) + room));
      room -= std::max(pool.least - claim(pool), 0);
    }
    for (; total > spec_.max_workers; --total) {
      Pool* giver = nullptr;
      for (auto& [type, pool] : pools_) {
        if (std::ssize(pool.live) <= pool.due || !in_scope(type)) continue;
        if (!giver || pool.live.back().rank() < giver->live.back().rank()) giver = &pool;
      }
      if (!giver) return;
      plan_.chose_surplus = true;
      trim(*giver, static_cast<int>(giver->live.size()) - 1,
           fmt::format("the cluster's max_workers is {}", spec_.max_workers));
      giver->least = std::min(giver->least, claim(*giver));
    }
  }

  void fill(const std::string& type, Pool& pool) {
    const bool launches = !goal_.resume || goal_.resume->launches;
    int count = 0;
    for (const Unit& unit : pool.live) {
      if (unit.broken && !launches) continue;
      // What the file changed is replaced one for one; what broke or left it, only if needed.
      const bool is_needed = count < pool.least || (!unit.broken && unit.first().outdated.empty());
      if (unit.flaw.empty()) {
        for (const auto* host : unit.hosts) {
          if (is_off(host->node)) {
            add(Verb::start, {{host}}, "it is stopped");
          } else if (!(unit.queued && goal_.leaves_queued_surplus && count >= pool.least)) {
            update(*host);
          }
        }
      } else {
        add(is_needed ? Verb::replace : Verb::terminate, unit, unit.flaw);
        if (!is_needed) continue;
      }
      ++count;
    }
    const std::string reason = fmt::format("{} and {} running", pool.why_least,
                                           count == 1 ? "1 is" : fmt::format("{} are", count));
    for (; count < std::min(pool.least, pool.most - pool.unreachable); ++count) {
      if (pool.stopped.empty()) {
        if (!launches) break;
        plan_.actions.push_back({Verb::launch, false, type, "", reason});
      } else {
        add(Verb::start, pool.stopped.back(), reason);
        pool.stopped.pop_back();
      }
    }
    plan_.workers[type] = count;
  }

  const Goal& goal_;
  const ClusterSpec& spec_;
  const std::vector<ObservedNode>& observed_;
  std::map<std::string, Pool> pools_;
  Plan plan_;
};

}  // namespace

std::string_view to_string(Verb verb) {
  constexpr std::array words{"launch", "start", "update", "replace", "terminate"};
  return words.at(static_cast<std::size_t>(verb));
}

bool keeps_disk(const Goal& goal, const Node& node) {
  const Goal::Down down = goal.down.value_or(Goal::Down{});
  return (goal.can.keep_stopped || down.stop) && !down.purge &&
         why_unstoppable(goal.can, node).empty();
}

std::string why_unstoppable(const sdk::Capabilities& can, const Node& node) {
  if (!can.stop) return "its provider cannot stop nodes";
  if (node.state == State::failed) return "it has failed";
  if (node.queued) return "it is queued, and has no machine yet";
  if (!node.spot) return "";
  return node.group_size > 1 ? "it is one of a group of hosts that cannot be stopped"
                             : "it is a spot machine, or another kind that cannot be stopped";
}

std::int64_t resume_rank(const Node& node) {
  if (!is_off(node)) return 0;
  // We tag a node as unready when we stop it. One that lacks that was stopped from elsewhere.
  if (tag_of(node, tag::status) == status::up_to_date) return INT64_MAX;
  return std::atoll(tag_of(node, tag::resume).c_str());
}

bool awaits_resume(const Node& node) { return resume_rank(node) > 0; }

Plan make_plan(const Goal& goal, const std::vector<ObservedNode>& observed) {
  return goal.mounts_only ? plan_mounts_only(goal, observed) : Planner(goal, observed).plan();
}

}  // namespace clusterhost
