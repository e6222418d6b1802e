#include "fleet/entrances.hpp"

#include <algorithm>

#include "transport/prefix.hpp"

namespace clusterhost {

std::string AccessCache::key(const Node& node) {
  return join({instance_of(node), node.internal_ip, node.external_ip, node.details.dump()}, " ");
}

// A closed entrance stays known for a second, so that calls do not grow with the waiting nodes.
bool AccessCache::is_known(const Node& node) const {
  const auto found = known_.find(key(node));
  if (found == known_.end()) return false;
  const auto& [access, prefix, given_at] = found->second;
  const bool is_closed =
      !access.not_yet.empty() || (prefix && prefix->last == PrefixState::Last::refused);
  return !is_closed || Clock::now() - given_at < 1s;
}

NodeAccess AccessCache::of(const Node& node, const std::vector<Node>& listed) {
  const Semaphore::Slot turn(asking_);
  if (!is_known(node)) ask(node, listed);
  return known_.at(key(node));
}

void AccessCache::ask(const Node& node, const std::vector<Node>& listed) {
  std::vector<Node> batch(1, node);
  std::ranges::copy_if(listed, std::back_inserter(batch), [&](const Node& other) {
    return other.state == State::running && other.id != node.id && !is_known(other);
  });
  std::map<NodeId, std::string> keys;
  for (const Node& asked : batch) keys[asked.id] = key(asked);
  // An answer that takes longer may have lain unread while we were suspended.
  const auto latest = Clock::now() + 3s;
  auto answers = provider_.connect(std::move(batch));
  for (const auto& [id, key] : keys) {
    store(key, std::move(answers[id])).given_at = std::min(Clock::now(), latest);
  }
}

void AccessCache::remember(const Node& node, sdk::Access access) {
  store(key(node), std::move(access)).given_at = Clock::now();
}

NodeAccess& AccessCache::store(const std::string& key, sdk::Access access) {
  NodeAccess& entrance = known_[key];
  if (access.argv.empty()) {
    entrance.prefix.reset();
  } else if (!entrance.prefix) {
    entrance.prefix = std::make_shared<PrefixState>();
  }
  entrance.access = std::move(access);
  return entrance;
}

}  // namespace clusterhost
