#pragma once

#include "fleet/node.hpp"
#include "plugin/client.hpp"

namespace clusterhost {

struct PrefixState;

/// What the provider's `connect` has said of a node.
struct NodeAccess {
  sdk::Access access;
  std::shared_ptr<PrefixState> prefix;  ///< Null without an argv.
  Clock::time_point given_at;
};

/// Remembers the answers of `connect`, and asks again for those that do not let us in yet.
class AccessCache {
 public:
  explicit AccessCache(ProviderClient& provider) : provider_(provider) {}

  /// If it must ask, the call also serves the other running nodes of `listed`.
  NodeAccess of(const Node& node, const std::vector<Node>& listed);
  void remember(const Node& node, sdk::Access access);

  /// Equal for two listings of a node if one answer serves both.
  static std::string key(const Node& node);

 private:
  bool is_known(const Node& node) const;
  void ask(const Node& node, const std::vector<Node>& listed);
  NodeAccess& store(const std::string& key, sdk::Access access);

  ProviderClient& provider_;
  Semaphore asking_;
  std::map<std::string, NodeAccess> known_;
};

}  // namespace clusterhost
