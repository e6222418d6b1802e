#include "reconcile/launcher.hpp"

#include <algorithm>

#include "support/log.hpp"

namespace clusterhost {
namespace {

constexpr int most_refusals = 3;
constexpr auto zone_rest = 5min;

}  // namespace

void Launcher::prepare(bool read_only) {
  if (configs_) return;
  const ClusterSpec& spec = cluster_.spec();
  sdk::PrepareRequest request{
      .node_configs = node_configs(spec), .head_node_type = spec.head_type, .read_only = read_only};
  if (cluster_.can().public_keys) {
    request.public_key = cluster_.public_key();
    std::erase(keys_, request.public_key);
    keys_.insert(keys_.begin(), request.public_key);
  }
  configs_ = cluster_.provider().prepare(request);
}

void Launcher::add_key(const std::string& key) {
  if (!key.empty() && std::find(keys_.begin(), keys_.end(), key) == keys_.end())
    keys_.push_back(key);
}

void Launcher::avoid_zone(const std::string& zone) {
  for (const auto& type : cluster_.spec().node_types) empty_zones_[type.first][zone] = Clock::now();
}

sdk::LaunchRequest Launcher::request(const std::string& type, bool head, int count) const {
  const ClusterSpec& spec = cluster_.spec();
  const NodeType& node_type = spec.node_types.at(type);
  const std::string kind = head ? "head" : "worker";
  sdk::LaunchRequest request{.node_type = type,
                             .node_config = configs_ ? configs_->at(type) : node_type.node_config,
                             .count = count,
                             .tags = {{tag::cluster, spec.name},
                                      {tag::name, fmt::format("ray-{}-{}", spec.name, kind)},
                                      {tag::kind, kind},
                                      {tag::node_type, type},
                                      {tag::status, status::uninitialized},
                                      {tag::launch_hash, launch_hash(node_type)}}};
  if (cluster_.can().public_keys) request.public_keys = keys_;
  if (const auto zones = empty_zones_.find(type); zones != empty_zones_.end()) {
    for (const auto& [zone, since] : zones->second) {
      if (Clock::now() - since < zone_rest) request.avoid_zones.push_back(zone);
    }
  }
  return request;
}

bool Launcher::must_wait(const std::string& type, bool head, int count) {
  const bool waits = cluster_.inventory().must_wait(request(type, head, count));
  if (waits && !is_waiting_) log::info("waiting to see what became of a launch with no answer");
  return is_waiting_ = waits;
}

sdk::Launched Launcher::launch(const std::string& type, bool head, int count) {
  standing(type).is_put_off = standing(type).is_refused = false;
  try {
    auto launched = cluster_.inventory().launch(request(type, head, count));
    standing(type).refusals = 0;
    const auto made = launched.accepted + std::ranges::count(launched.nodes, 0, &Node::host_index);
    standing(type).is_put_off =
        made < count && std::ranges::any_of(launched.failures, may_pass, &sdk::Failure::code);
    for (const auto& failure : launched.failures) {
      if (!failure.zone.empty()) empty_zones_[type][failure.zone] = Clock::now();
      log::warning("launching {}: {}", type, failure.message);
      if (failure.code == sdk::Code::invalid || failure.code == sdk::Code::auth) {
        standing(type).error = Error(failure.message, failure.hint);
        standing(type).is_refused = failure.code == sdk::Code::invalid;
      }
    }
    return launched;
  } catch (const ProviderError& error) {
    note_refusal(type, error);
  } catch (const Error& error) {
    standing(type).error = error;
  }
  return {};
}

void Launcher::note_refusal(const std::string& type, const ProviderError& error) {
  const sdk::Failure& failure = error.failure();
  Standing& state = standing(type);
  state.is_put_off = may_pass(failure.code);
  state.is_refused = failure.code == sdk::Code::invalid;
  if (!failure.zone.empty()) empty_zones_[type][failure.zone] = Clock::now();
  // A cloud's capacity comes and goes. A launch of unknown outcome is safe to ask for again once
  // a listing has shown what became of it.
  const bool is_retried = (failure.code == sdk::Code::capacity && failure.max_tries == 0) ||
                          (failure.code == sdk::Code::unavailable && !cluster_.can().launch_tokens);
  if (!is_retried || ++state.refusals > most_refusals) {
    state.error = error;
    return;
  }
  const Duration delay = back_off(state.refusals, 1s, 30s);
  state.rests_until = Clock::now() + delay;
  log::warning("{}; trying again in {:.1f} s (retry {} of {})", error.what(),
               delay.count() / 1000.0, state.refusals, most_refusals);
}

void Launcher::note_loss(const std::string& type, const std::string& reason, int wanted) {
  Standing& state = standing(type);
  if (++state.losses <= std::max(wanted, 2) || state.error) return;
  state.error = Error(fmt::format("{} were lost before they were ready; the last: {}",
                                  counted(state.losses, "new node"), reason));
}

}  // namespace clusterhost
