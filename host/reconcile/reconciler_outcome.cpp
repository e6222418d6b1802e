// What the reconciler tells its caller.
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
  return refusal && may_pass(refusal->failure().code) ? Kind::no_capacity : Kind::failed;
}

}  // namespace

void Reconciler::require_ready() {
  Strings faults;
  for (const auto& type : history_.short_types) {
    if (const auto& error = policy_.standing(type).error) {
      log::write(log::Level::error,
                 fmt::format("cannot launch {} workers: {}", type, error->describe()));
      faults.push_back(fmt::format("workers of type {} are missing", type));
    }
  }
  Strings failed;
  for (const auto& [instance, state] : nodes()) {
    const Node& node = state.node;
    const bool is_unreachable = node.state == State::unreachable;
    if (is_unreachable) log::warning("{} is unreachable: {}", label_of(node), node.reason);
    if (state.phase == Phase::failed || (is_unreachable && !is_bystander(node))) {
      failed.push_back(node.id);
    }
  }
  if (const std::size_t count = failed.size(); count > 0) {
    if (count > 5) {
      failed.resize(5);
      failed.push_back("...");
    }
    faults.push_back(fmt::format("{} failed ({})", counted(count, "node"), join(failed, ", ")));
  }
  if (!history_.problems.empty()) faults.push_back("removing nodes did not go cleanly");
  // A head that failed may have left the listing since.
  if (faults.empty() && updater_.head().stage == HeadProgress::Stage::failed) {
    faults.push_back("the head failed");
  }
  if (faults.empty()) return;
  throw Error(
      "the cluster is not ready: " + join(faults, "; "),
      "its nodes are left running: `logs` has their output, `up` resumes, `down` removes them");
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
    if (state.phase != Phase::leaving && !is_bystander(node)) outcome.nodes.push_back(node);
    if (goal_.down && is_off(node) && state.phase != Phase::stuck)
      outcome.stopped.push_back(node.id);
    if (state.phase != Phase::failed) continue;
    meet(node.queued                ? Kind::no_capacity
         : state.trouble.is_cut_off ? Kind::connection_lost
                                    : Kind::setup_failed,
         label_of(node) + ": " + state.trouble.last.value().describe());
  }
  Strings books{LaunchPolicy::head};
  for (const auto& [type, unused] : goal_.spec.node_types) books.push_back(type);
  for (const auto& book : books) {
    const LaunchPolicy::Standing& standing = policy_.standing(book);
    meet(standing.obstacle, standing.error ? standing.error->describe() : "");
  }

  try {
    outcome.require();
  } catch (const Error& thrown) {
    outcome.kind = kind_of(thrown);
    meet(outcome.kind,
         dynamic_cast<const ProviderError*>(&thrown) ? thrown.describe() : thrown.what());
    if (outcome.kind != Kind::failed) return outcome;
    for (const Kind kind :
         {Kind::setup_failed, Kind::connection_lost, Kind::launch_refused, Kind::no_capacity}) {
      if (met.contains(kind)) outcome.kind = kind;
    }
    return outcome;
  }
  if (history_.problems.empty()) return outcome;
  outcome.kind = Kind::incomplete;
  outcome.cause = join(history_.problems, "; ");
  outcome.error = std::make_exception_ptr(
      Error(fmt::format("the cluster {} was not taken down cleanly", goal_.spec.name),
            "all else was removed; if anything above may still be running, mend that and run "
            "`down` again"));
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
