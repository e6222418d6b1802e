#include "trail.hpp"

#include <clusterhost/wire.hpp>

#include "scripts.hpp"

namespace clusterhost::local {
namespace {

/// A host gets nothing before it is on the trail, so a silent one that is not on it is clean.
bool may_have_remains(const Surveyed& entry) {
  return entry.is_silent() ? entry.on_trail : entry.is_ours() || entry.has_key;
}

}  // namespace

HostIds peers(Survey& survey) {
  HostIds ids;
  for (const auto& entry : survey.hosts()) {
    if ((entry.listed && !entry.is_silent()) || may_have_remains(entry)) ids.insert(entry.host.id);
  }
  return ids;
}

sdk::Failures update_peers(Survey& survey) {
  const HostIds wanted = peers(survey);
  Survey::Scripts calls;
  for (const auto& entry : survey.hosts()) {
    if (!entry.is_ours() || entry.report.claim->peers == wanted) continue;
    calls[entry.host.id] = {scripts::amend, {entry.mark, sdk::to_text({{"peers", wanted}})}};
  }
  return survey.run(calls);
}

std::optional<sdk::Failure> update_notes(Survey& survey, const HostIds& releasing) {
  HostIds noted;
  for (const auto& entry : survey.hosts()) {
    noted.insert(entry.report.unsettled.begin(), entry.report.unsettled.end());
  }
  HostIds unsettled;
  for (const auto& entry : survey.hosts()) {
    // A host that has once given trouble stays in the note until it is clean.
    const bool is_in_hand = entry.listed && entry.failure.empty() && !noted.contains(entry.host.id);
    if (may_have_remains(entry) && !is_in_hand && !releasing.contains(entry.host.id)) {
      unsettled.insert(entry.host.id);
    }
  }
  Survey::Scripts calls;
  std::size_t keepers = 0;
  for (const auto& entry : survey.hosts()) {
    // Another cluster's host is given no note, but loses one that it has when all is settled.
    if (!entry.listed || entry.is_silent() || (entry.is_foreign() && !unsettled.empty())) continue;
    ++keepers;
    if (entry.report.unsettled == unsettled) continue;
    calls[entry.host.id] = {scripts::note, {unsettled.begin(), unsettled.end()}};
  }
  const sdk::Failures failures = survey.run(calls);
  if (unsettled.empty() || failures.empty() || failures.size() < keepers) return std::nullopt;
  sdk::Failure failure = failures.begin()->second;
  failure.message =
      "no host can note that " + *unsettled.begin() + " is still to be cleared: " + failure.message;
  return failure;
}

}  // namespace clusterhost::local
