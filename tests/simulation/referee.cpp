#include "referee.hpp"

#include "edition.hpp"
#include "node/record.hpp"
#include "support/log.hpp"

namespace clusterhost::simulation {
namespace {

constexpr const char* heads = "(heads)";
constexpr const char* workers = "(workers)";

/// A client acts on a listing of up to this age.
constexpr auto reaction_time = 3s;

bool anyone(const Machine&) { return true; }

}  // namespace

void Referee::expect(bool holds, const std::string& promise) {
  if (holds || !verdict_.empty()) return;
  verdict_ = promise;
  log::info("BROKEN: {}", promise);
}

std::map<std::string, int> Referee::count(const std::function<bool(const Machine&)>& counts) {
  std::map<std::string, int> totals;
  std::set<std::string> groups;
  for (const Machine* machine : cloud_.live()) {
    const Node& node = machine->node;
    if (!counts(*machine) || !(node.group.empty() || groups.insert(node.group).second)) continue;
    ++totals[is_head(node) ? heads : workers];
    if (!is_head(node)) ++totals[type_of(node)];
  }
  return totals;
}

void Referee::note_counts(Run& run) {
  for (const auto& [name, now] : count(anyone)) run.peak[name] = std::max(run.peak[name], now);
}

void Referee::note_first_sight(Run& run, const std::vector<Machine*>& listed) {
  std::vector<Machine*> seen;
  std::ranges::copy_if(listed, std::back_inserter(seen),
                       [](const Machine* machine) { return is_head(machine->node); });
  run.machines_at_plan = cloud_.machines.size();
  if (seen.size() == 1 && seen[0]->state() == State::stopped) run.stopped_head = seen[0];
}

void Referee::check_launch(const Run& run, const sdk::LaunchRequest& request) {
  expect(run.consents, "a node was launched without consent");
  expect(run.verb != Run::Verb::start || request.tags.at(tag::kind) != "head",
         "`start` launched a head");
  if (cloud_.can.desired_state)
    return expect(
        count(anyone)[request.node_type] <= run.spec->node_types.at(request.node_type).max_workers,
        "the manager was asked for too many");
  expect(request.tags.contains(tag::life) && request.tags.contains(tag::owner),
         "a node was launched without a life or an owner");
  expect(!request.node_config.contains("market") || request.tags.contains(tag::shortage),
         "an alternative was taken although nothing was short");
  const auto has_led = [&](const Machine& head) {
    return is_head(head.node) && !head.node.queued &&
           tag_of(head.node, tag::life) == request.tags.at(tag::life);
  };
  expect(!cloud_.can.queues || request.tags.at(tag::kind) == "head" ||
             std::ranges::any_of(cloud_.machines, has_led),
         "a worker was launched while its head was queued");
  // A launch that cannot be repeated is waited for only so long.
  if (cloud_.most_lag > Cloud::usual_lag || cloud_.has_hidden_a_start || has_stale_plans) return;
  // These only repeat a launch, which an earlier file allowed, to find its nodes and remove them.
  if (run.verb == Run::Verb::down || run.verb == Run::Verb::stop) return;
  auto totals = count(
      [&](const Machine& machine) { return has_one_journal || machine.launched_by == run.number; });
  if (request.tags.at(tag::kind) == "head") {
    return expect(totals[heads] <= 1, "one client launched a second head");
  }
  expect(totals[request.node_type] <= run.spec->node_types.at(request.node_type).max_workers,
         "one client passed the max_workers of " + request.node_type);
  expect(totals[workers] <= run.spec->max_workers, "one client passed the cluster's max_workers");
}

/// Whether the node is ready or queued, is what the run's file asks for, and was never one too
/// many.
bool Referee::is_current(const Run& run, Machine& machine) {
  const Node& node = machine.node;
  const auto type = run.spec->node_types.find(type_of(node));
  const auto peak = [&](const std::string& name) {
    return run.peak.contains(name) ? run.peak.at(name) : 0;
  };
  const auto is_sound = [this](Machine& it) {
    return it.is_live() && (is_ready(it.node) || (it.node.queued && cloud_.can.queues));
  };
  if (!is_sound(machine) || type == run.spec->node_types.end() || run.told_idle.contains(node.id)) {
    return false;
  }
  const bool is_expiring = machine.is_expiring() || machine.was_expiring;
  const bool may_be_spare = node.queued && peak(type->first) > type->second.min_workers;
  if (run.verb == Run::Verb::autoscale && (is_expiring || may_be_spare)) return false;
  // What cannot be replaced has to stay.
  const bool has_moved =
      cloud_.can.reuses_machines && is_head(node) && run.spec->provider["head"] != node.id;
  if ((launch_hash_differs(node, type->second) || has_moved) &&
      !is_misspelt(type->second.node_config)) {
    return false;
  }
  if (is_head(node)) return peak(heads) <= 1;
  if (run.counts.contains(type->first) && peak(type->first) > run.counts.at(type->first))
    return false;
  for (Machine& other : cloud_.machines) {
    const bool is_sibling = !node.group.empty() && other.node.group == node.group;
    if (is_sibling && !is_sound(other)) return false;
  }
  // Room is kept for every type's minimum.
  int needed = 0;
  for (const auto& [name, other] : run.spec->node_types)
    needed += std::max(peak(name), other.min_workers);
  return peak(type->first) <= type->second.max_workers && needed <= run.spec->max_workers;
}

bool Referee::refuses_key(const Machine& machine, const Run& run) const {
  return has_strangers && run.verb != Run::Verb::autoscale &&
         tag_of(machine.node, tag::owner) != run.owner;
}

bool Referee::is_of_a_later_life(const Run& run, const Machine& machine) const {
  const std::string& life = tag_of(machine.node, tag::life);
  const std::size_t born = cloud_.birth_of_life(machine);
  return !life.empty() && run.machines_at_plan && born >= *run.machines_at_plan &&
         std::next(cloud_.machines.begin(), born)->launched_by != run.number;
}

/// The gate's rows for the owner and the lock.
void Referee::check_heads(const Run& run, const Machine& removed) {
  const auto long_ago = Clock::now() - reaction_time;
  const auto all = count(anyone);
  for (Machine* head : cloud_.live()) {
    if (!is_head(head->node) || head->state() != State::running || all.at(heads) > 1 ||
        std::max({head->settles_at, head->listed_at, head->seems_stopped_until}) > long_ago) {
      continue;
    }
    const bool is_strange = cloud_.can.reuses_machines && !head->known_to.contains(run.computer) &&
                            run.verb != Run::Verb::autoscale;
    expect(run.takes_over || !(refuses_key(*head, run) || is_strange),
           "owner: " + removed.node.id + " is of somebody else's cluster");
    // A head that cannot be reached cannot be locked.
    const Machine::Lock& lock = head->cluster_lock();
    expect(lock.holder == 0 || lock.holder == run.number || lock.since > long_ago ||
               refuses_key(*head, run) || run.cuts >= 3,
           "lock: " + removed.node.id + " was removed while another client held the cluster");
  }
}

/// A cluster keeps its life when it is started, but whoever starts it wants it.
void Referee::check_not_started_since(const Run& run, const Machine& removed) {
  Machine* head = run.stopped_head;
  if (!head || (run.verb != Run::Verb::down && run.verb != Run::Verb::stop)) return;
  const auto shown_at = std::max({head->started_at, head->seems_stopped_until, head->listed_at});
  expect(!head->is_live() || shown_at > Clock::now() - reaction_time,
         "identity: " + removed.node.id + " is of a cluster that has been started since");
}

/// A run may take back what it has launched without the lock, but not once another has set it up.
void Referee::check_taking_back(const Run& run, Machine& machine) {
  const bool is_locked = std::ranges::any_of(
      cloud_.machines, [&](Machine& head) { return head.cluster_lock().holder == run.number; });
  if (run.verb != Run::Verb::up || is_locked || is_beyond_keeping(machine)) return;
  expect(!is_ready(machine.node) || machine.readied_by.empty() ||
             machine.readied_by.contains(run.number) ||
             std::max(machine.readied_at, machine.listed_at) > Clock::now() - reaction_time,
         "lock: " + machine.node.id + " was taken back while another client used it");
}

/// Whether it, or another host of its group, has failed or gone.
bool Referee::is_beyond_keeping(Machine& machine) {
  return std::ranges::any_of(cloud_.machines, [&](Machine& host) {
    const bool is_kin =
        &host == &machine || (!host.node.group.empty() && host.node.group == machine.node.group);
    const State state = host.state();
    return is_kin &&
           (state == State::failed || state == State::terminating || state == State::terminated);
  });
}

void Referee::check_removal(const Run& run, Machine& machine, bool keeps_disk) {
  const Node& node = machine.node;
  expect(!Cloud::is_foreign(node), "the foreign node " + node.id + " was deleted");
  expect(run.consents, "consent: " + node.id + " was removed unasked");
  expect(!(cloud_.can.desired_state && is_head(node)), "the manager's head was deleted");
  const bool has_only_waited =
      machine.queued_until != Clock::time_point() && machine.record.empty();
  if (run.verb == Run::Verb::stop && !keeps_disk && machine.state() != State::terminated) {
    expect(node.spot || has_only_waited || is_beyond_keeping(machine),
           "disk: `stop` terminated " + node.id);
    expect(run.named_as_lost.contains(node.id) || run.tokens.contains(tag_of(node, tag::token)),
           "consent: `stop` did not name " + node.id);
  }
  // An `up` whose head is lost or beaten takes back what it launched.
  const bool is_own = run.tokens.contains(tag_of(node, tag::token));
  if (machine.state() == State::terminated) return;
  if (is_own && run.verb != Run::Verb::autoscale) return check_taking_back(run, machine);

  expect(run.verb == Run::Verb::autoscale || !is_of_a_later_life(run, machine),
         "identity: " + node.id + " is of a later life of the cluster");
  check_not_started_since(run, machine);
  check_heads(run, machine);
  if (run.verb == Run::Verb::stop) return;
  if (run.verb == Run::Verb::start) {
    return expect(is_beyond_keeping(machine), "disk: `start` removed " + node.id);
  }
  if (run.verb == Run::Verb::autoscale && run.spec->autoscaler.idle_down_minutes) {
    expect(is_unused || !is_current(run, machine), "autostop: " + node.id + " was in use");
    return expect(!is_head(node) || count(anyone)[workers] == 0,
                  "autostop: the head went before its workers");
  }
  if (run.verb != Run::Verb::down) {
    return expect(!is_current(run, machine), "the current node " + node.id + " was deleted");
  }
  expect(keeps_disk || !cloud_.can.keep_stopped || run.purges || node.spot || has_only_waited ||
             machine.state() == State::failed || machine.state() == State::terminating,
         "disk: " + node.id + " was terminated");
}

void Referee::check_refusal(const Run& run) {
  for (const Machine* machine : cloud_.live()) {
    expect(machine->launched_by != run.number || !is_head(machine->node) ||
               is_ready(machine->node) || count(anyone)[heads] == 1,
           "an `up` that was refused left its head " + machine->node.id + " beside another");
  }
}

void Referee::check_converged(const ClusterSpec& spec) {
  auto totals = count(anyone);
  expect(totals[heads] == 1, fmt::format("the cluster has {} heads", totals[heads]));
  expect(totals[workers] <= spec.max_workers, "the cluster has too many workers");
  for (const auto& [name, type] : spec.node_types) {
    expect(totals[name] >= type.min_workers && totals[name] <= type.max_workers,
           fmt::format("the cluster has {} workers of type {}", totals[name], name));
  }
  for (const Machine* machine : cloud_.live()) {
    const Node& node = machine->node;
    const auto type = spec.node_types.find(type_of(node));
    if (cloud_.can.self_setup) continue;
    const auto record = NodeRecord::parse(machine->record);
    expect(type != spec.node_types.end() && !launch_hash_differs(node, type->second) &&
               is_ready(node) && record && record->setup == Strings{spec.head.setup[0].text} &&
               record->start.size() == 1 && record->boot == std::to_string(machine->boots),
           node.id + " is not what the file asks for");
  }
}

void Referee::check_nothing_runs() {
  for (const Machine* machine : cloud_.live()) {
    expect(false, "`down` succeeded and left " + machine->node.id);
  }
}

void Referee::check_nothing_is_left(const ClusterSpec& spec) {
  if (cloud_.can.desired_state) {
    auto totals = count(anyone);
    for (const auto& [name, type] : spec.node_types) {
      expect(totals[name] <= type.min_workers, "the last `down` left workers of type " + name);
    }
    return;
  }
  for (Machine& machine : cloud_.machines) {
    expect(Cloud::is_foreign(machine.node) || machine.state() == State::terminated,
           "the last `down` left " + machine.node.id);
  }
}

}  // namespace clusterhost::simulation
