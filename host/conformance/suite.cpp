#include "conformance/suite.hpp"

#include <array>

#include "conformance/rules.hpp"
#include "support/digest.hpp"
#include "support/log.hpp"

namespace clusterhost::conformance {
namespace {

struct Rule {
  const char* name;
  void (*test)(Trial&);
  const char* promise;
};

void errors(Trial& trial) {
  expect(!trial.recall_bare_failure(), "a failure lacks its code or its message");
}

constexpr Rule rules[] = {
    {"open", rule::open, "open and describe accept any provider section"},
    {"describe", rule::describe, "capabilities and config keys are consistent"},
    {"unknown-method", rule::unknown_method, "an unknown method fails with unsupported"},
    {"validate", rule::validate, "validate survives values of the wrong type"},
    {"first-list", rule::first_list, "a new cluster has no nodes; a manager's has its head"},
    {"unknown-fields", rule::unknown_fields, "unknown fields of a request are ignored"},
    {"node-types", rule::node_types, "a manager's node types have one head and possible counts"},
    {"doctor", rule::doctor, "doctor creates nothing, and has a remedy for each failure"},
    {"prepare", rule::prepare, "prepare gives the same configs when repeated or read-only"},
    {"machine-types", rule::machine_types, "machine_types describes the types asked about"},
    {"offers", rule::offers, "each offer has a name, CPUs and memory"},
    {"configure", rule::configure, "configure gives the same section again from its own reply"},
    {"task-offers", rule::task_offers, "offers keep to the query, and one can be configured"},
    {"preview", rule::preview, "preview launches nothing"},
    {"launch", rule::launch, "launch makes what was asked for, or less and says why"},
    {"tags-at-launch", rule::tags_at_launch, "a node is listed with its tags from its creation"},
    {"boot", rule::boot, "launched nodes come to be running"},
    {"groups", rule::groups, "a group's hosts are numbered from 0 and agree on its size"},
    {"prices", rule::prices, "a node is priced as its type is, and an unknown machine is not"},
    {"find", rule::find, "find returns new nodes, and not_found for unknown ids"},
    {"filter", rule::filter, "list returns exactly the nodes that match the filter"},
    {"similar-names", rule::similar_names, "clusters with similar names share no nodes"},
    {"second-process", rule::second_process, "a process with no local state sees the same nodes"},
    {"discover", rule::discover, "another cluster's file leads to this one, by its exact name"},
    {"launch-token", rule::launch_token, "a repeated launch token makes no second node"},
    {"addresses", rule::addresses, "running nodes have the addresses that are declared"},
    {"address-lookup", rule::address_lookup, "addresses agrees with list, and omits unknown ids"},
    {"connect", rule::connect, "a way in comes; argv passes arguments, streams and the status"},
    {"daemons", rule::daemons, "a detached process outlives the command that started it"},
    {"public-keys", rule::public_keys, "the keys of a launch log in to its nodes"},
    {"authorize", rule::authorize, "an authorised key logs in until it is replaced or withdrawn"},
    {"self-setup", rule::self_setup, "nodes that set themselves up come to be up-to-date"},
    {"set-tags", rule::set_tags, "set_tags merges, touches no other node, and can be repeated"},
    {"set-tags-unknown", rule::set_tags_unknown, "set_tags gives not_found for unknown ids alone"},
    {"cancellation", rule::cancellation, "a cancelled call returns within a second"},
    {"rounds", rule::rounds, "a round that is not committed changes nothing"},
    {"stop", rule::stop, "stop and start keep ids and tags, and can be repeated"},
    {"terminate-unknown", rule::terminate_unknown, "terminating an unknown id succeeds"},
    {"bystanders", rule::bystanders, "terminate leaves other clusters' nodes alone"},
    {"terminate", rule::terminate, "terminate removes the named nodes and no others"},
    {"terminate-again", rule::terminate_again, "terminating a node twice succeeds"},
    {"processes", rule::processes, "terminate ends a node's processes on this computer"},
    {"cleanup", rule::cleanup, "cleanup succeeds, and can be repeated"},
    {"errors", errors, "every failure has a code and a message"},
};

constexpr Rule leave_nothing{last_rule, [](Trial& trial) { trial.clean_up(); },
                             "the check leaves nothing behind"};

Verdict judge(const Rule& rule, Trial& trial) {
  Verdict verdict{rule.name, rule.promise};
  trial.forget_exchange();
  try {
    rule.test(trial);
  } catch (const Skipped& skipped) {
    verdict.outcome = Outcome::skipped;
    verdict.message = skipped.reason;
  } catch (const std::exception& failure) {
    const auto* error = dynamic_cast<const Error*>(&failure);
    verdict.outcome = Outcome::failed;
    verdict.message = error ? error->describe() : failure.what();
    verdict.exchange = trial.last_exchange();
  }
  return verdict;
}

}  // namespace

std::string_view to_string(Outcome outcome) {
  return std::array{"passed", "failed", "skipped"}.at(static_cast<std::size_t>(outcome));
}

std::string scratch_cluster_name() { return "Check_" + random_token().substr(0, 8); }

void run_suite(Trial& trial, const std::function<void(const Verdict&)>& report) {
  try {
    for (const Rule& rule : rules) report(judge(rule, trial));
  } catch (...) {
    log::info("cleaning up; interrupting again would leave the nodes running");
    report(judge(leave_nothing, trial));
    throw;
  }
  report(judge(leave_nothing, trial));
}

}  // namespace clusterhost::conformance
