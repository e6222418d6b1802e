// What the reconciler tells its caller.
#include "config/type_names.hpp"
#include "reconcile/explanation.hpp"
#include "reconcile/reconciler.hpp"
#include "support/log.hpp"

namespace clusterhost {
namespace {

using Kind = Outcome::Kind;

/// The kinds that an error's type settles. Otherwise `failed`.
Kind kind_of(const Error& error) {
  if (dynamic_cast<const ClusterBusy*>(&error)) return Kind::busy;
  if (dynamic_cast<const Refused*>(&error)) return Kind::refused;
  if (dynamic_cast<const PluginFault*>(&error)) return Kind::plugin_fault;
  if (is_cut_off(error)) return Kind::connection_lost;
  const auto* refusal = dynamic_cast<const ProviderError*>(&error);
  if (refusal && may_pass(refusal->failure().code)) return Kind::no_capacity;
  return refusal && is_shortage(refusal->failure()) ? Kind::no_quota : Kind::failed;
}

std::string some_of(Strings ids) {
  if (ids.size() > 5) {
    ids.resize(5);
    ids.push_back("...");
  }
  return join(ids, ", ");
}

NodeFailure unreachable_failure(const Node& node) {
  return {.node = node.id, .output = "it is unreachable: " + node.reason};
}

std::string shortage(const std::string& type, const Error& why) {
  return fmt::format(
      "{} missing: {}",
      type == LaunchPolicy::head ? "the head is" : "workers" + of_type(type) + " are", why.what());
}

}  // namespace

void Reconciler::require_ready() {
  Strings failed;
  std::set<std::string> full;
  std::vector<NodeFailure> failures;
  for (const auto& [instance, state] : nodes()) {
    const Node& node = state.node;
    const bool is_unreachable = node.state == State::unreachable;
    if (is_unreachable) {
      log::warning("{} is unreachable: {}\n{}", label_of(node), node.reason, unreachable_hint);
    }
    if (state.phase == Phase::failed) {
      const Error& last = state.trouble.last.value();
      failures.insert(failures.end(), last.failures().begin(), last.failures().end());
      if (names_full_disk(last)) {
        full.insert(contains(last.what(), "this computer's") ? "this computer" : node.id);
      }
    } else if (is_unreachable) {
      failures.push_back(unreachable_failure(node));
    }
    const bool is_at_fault =
        state.phase == Phase::failed || (is_unreachable && !is_unknown_host(node));
    if (is_at_fault) failed.push_back(node.id);
  }
  Strings faults;
  if (!failed.empty()) {
    faults.push_back(
        fmt::format("{} failed ({})", counted(failed.size(), "node"), some_of(failed)));
  }
  if (!full.empty()) faults.push_back("the disk is full on " + some_of({full.begin(), full.end()}));
  if (!history_.problems.empty()) faults.push_back("there were failures while nodes were removed");
  // A head that failed may have left the listing since.
  if (faults.empty() && updater_.head().stage == HeadProgress::Stage::failed) {
    faults.push_back("the head failed");
  }
  // Beside another fault, the last round may not have come as far as the launches.
  const bool has_other_fault = !faults.empty();
  Strings advice;
  for (const auto& [type, unused] : goal_.spec.node_types) {
    const auto& refusal = policy_.standing(type).error;
    if (!refusal || !(has_other_fault || history_.short_types.contains(type))) continue;
    faults.push_back(shortage(type, *refusal));
    std::ranges::copy(context_of(*refusal), std::back_inserter(advice));
    if (!refusal->hint().empty()) advice.push_back(refusal->hint());
  }
  if (const NodeIds& queued = history_.queue.nodes; !queued.empty()) {
    faults.push_back(
        fmt::format("{} still queued ({})", counted(queued.size(), "node"), some_of(queued)));
  }
  if (faults.empty()) return;
  Error error(
      "the cluster is not ready: " + join(faults, "; "),
      "its nodes are left running: `logs` has their output, `up` resumes, `down` removes them");
  for (auto& line : advice) error.add_context(std::move(line));
  for (auto& failure : failures) error.add_failure(std::move(failure));
  throw Error(error);
}

Outcome Reconciler::outcome(const std::exception_ptr& error) {
  Outcome outcome{.error = error,
                  .nodes = history_.lost,
                  .head_is_ready = updater_.head().stage == HeadProgress::Stage::ready,
                  .terminated = history_.terminated};
  // A cause that waiting may cure outranks one that it cannot.
  std::set<Kind> met;
  const auto meet = [&](Kind kind, const std::string& cause) {
    met.insert(kind);
    if (outcome.cause.empty()) outcome.cause = cause;
  };
  for (const auto& [instance, state] : nodes()) {
    const Node& node = state.node;
    if (state.phase != Phase::leaving && !is_unknown_host(node)) outcome.nodes.push_back(node);
    if (goal_.down && is_off(node) && state.phase != Phase::stuck)
      outcome.stopped.push_back(node.id);
    // A cut connection may as well hit a listing as a command.
    if (node.state == State::unreachable && (is_head(node) || !is_unknown_host(node)))
      met.insert(Kind::connection_lost);
    if (state.phase != Phase::failed) continue;
    meet(node.queued                ? Kind::no_capacity
         : state.trouble.is_cut_off ? Kind::connection_lost
                                    : Kind::setup_failed,
         label_of(node) + ": " + state.trouble.last.value().describe());
  }
  outcome.has_failed_setup = met.contains(Kind::setup_failed);
  Strings books{LaunchPolicy::head};
  for (const auto& [type, unused] : goal_.spec.node_types) books.push_back(type);
  for (const auto& book : books) {
    const LaunchPolicy::Standing& standing = policy_.standing(book);
    meet(standing.obstacle, standing.error ? standing.error->describe() : "");
    if (standing.error && !contains(outcome.cause, standing.error->what())) {
      outcome.cause += "\n" + shortage(book, *standing.error);
    }
  }

  try {
    outcome.require();
  } catch (Error& thrown) {
    // What ended the run must not hide a refusal, such as a quota's, that the next would meet too.
    for (const auto& book : books) {
      const auto& refusal = policy_.standing(book).error;
      if (refusal && !contains(thrown.describe(), refusal->what())) {
        thrown.add_context("also, " + shortage(book, *refusal));
      }
    }
    outcome.kind = history_.has_outlived_head ? Kind::outlived_head : kind_of(thrown);
    meet(outcome.kind,
         dynamic_cast<const ProviderError*>(&thrown) ? thrown.describe() : thrown.what());
    if (outcome.kind != Kind::failed) return outcome;
    for (const Kind kind : {Kind::plugin_fault, Kind::setup_failed, Kind::connection_lost,
                            Kind::no_quota, Kind::launch_refused, Kind::no_capacity}) {
      if (met.contains(kind)) outcome.kind = kind;
    }
    return outcome;
  }
  if (history_.problems.empty()) return outcome;
  outcome.kind = Kind::incomplete;
  outcome.cause = join(history_.problems, "; ");
  const bool stops = goal_.down && goal_.down->resumable;
  Error incomplete(
      fmt::format("the cluster {} was not {} cleanly", goal_.spec.name,
                  stops ? "stopped" : "taken down"),
      fmt::format("see to the errors above, and run `{}` again", stops ? "stop" : "down"));
  for (const auto& [instance, state] : nodes()) {
    if (state.node.state == State::unreachable) {
      incomplete.add_failure(unreachable_failure(state.node));
    } else if (state.phase == Phase::stuck) {
      incomplete.add_failure({.node = state.node.id, .output = outcome.cause});
    }
  }
  outcome.error = std::make_exception_ptr(incomplete);
  return outcome;
}

std::map<std::string, std::string> Reconciler::resting() {
  std::map<std::string, std::string> types;
  for (const auto& [type, unused] : goal_.spec.node_types) {
    const LaunchPolicy::Standing& standing = policy_.standing(type);
    if (standing.error) {
      types[type] = standing.error->what();
    } else if (Clock::now() < standing.rests_until) {
      types[type] = "its last launch was refused";
    }
  }
  return types;
}

}  // namespace clusterhost
