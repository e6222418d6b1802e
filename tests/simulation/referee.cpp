#include "referee.hpp"

#include "node/record.hpp"
#include "support/log.hpp"

namespace clusterhost::simulation {
namespace {

constexpr const char* heads = "(heads)";
constexpr const char* workers = "(workers)";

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

void Referee::check_launch(const Run& run, const sdk::LaunchRequest& request) {
  auto totals = count(
      [&](const Machine& machine) { return has_one_journal || machine.launched_by == run.number; });
  if (request.tags.at(tag::kind) == "head") {
    return expect(totals[heads] <= 1, "one client launched a second head");
  }
  expect(totals[request.node_type] <= run.spec->node_types.at(request.node_type).max_workers,
         "one client passed the max_workers of " + request.node_type);
  expect(totals[workers] <= run.spec->max_workers, "one client passed the cluster's max_workers");
}

/// Whether the node is ready, is what the run's file asks for, and was never one too many.
bool Referee::is_current(const Run& run, Machine& machine) {
  const Node& node = machine.node;
  const auto type = run.spec->node_types.find(type_of(node));
  const auto peak = [&](const std::string& name) {
    return run.peak.contains(name) ? run.peak.at(name) : 0;
  };
  if (!machine.is_live() || !is_ready(node) || type == run.spec->node_types.end() ||
      launch_hash_differs(node, type->second) || run.told_idle.contains(node.id)) {
    return false;
  }
  if (is_head(node)) return peak(heads) <= 1;
  for (Machine& other : cloud_.machines) {
    const bool is_sibling = !node.group.empty() && other.node.group == node.group;
    if (is_sibling && !(other.is_live() && is_ready(other.node))) return false;
  }
  // Room is kept for every type's minimum.
  int needed = 0;
  for (const auto& [name, other] : run.spec->node_types)
    needed += std::max(peak(name), other.min_workers);
  return peak(type->first) <= type->second.max_workers && needed <= run.spec->max_workers;
}

void Referee::check_removal(const Run& run, Machine& machine) {
  expect(!Cloud::is_foreign(machine.node), "the foreign node " + machine.node.id + " was deleted");
  // An `up` whose head is lost or beaten takes back what it launched.
  const bool may_withdraw = run.verb == Run::Verb::up && machine.launched_by == run.number;
  expect(run.verb == Run::Verb::down || may_withdraw || !is_current(run, machine),
         "the current node " + machine.node.id + " was deleted");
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

void Referee::check_nothing_is_left() {
  for (Machine& machine : cloud_.machines) {
    expect(Cloud::is_foreign(machine.node) || machine.state() == State::terminated,
           "the last `down` left " + machine.node.id);
  }
}

}  // namespace clusterhost::simulation
