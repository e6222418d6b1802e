// What a node's tags mean.
#pragma once

#include "config/spec.hpp"

namespace clusterhost {

using sdk::Node;
using sdk::NodeId;
using sdk::State;

namespace tag {
using namespace sdk::tag;
inline constexpr const char* launch_hash = "clusterhost-launch";
/// On a node from an alternative: what the choices before it lacked. "capacity", "quota" or
/// "capacity-quota".
inline constexpr const char* shortage = "clusterhost-shortage";
inline constexpr const char* host_key = "clusterhost-host-key";
/// A random id, made with a cluster's first head and handed on to every later node. It tells the
/// cluster from another that is later given its name.
inline constexpr const char* life = "clusterhost-life";
inline constexpr const char* owner = "clusterhost-owner";
/// When the node was last stopped with its whole cluster, and so is to start with it. Otherwise
/// "0".
inline constexpr const char* resume = "clusterhost-resume";
/// Beside status::update_failed: "no" if the node has not been ready since it was powered on.
inline constexpr const char* was_ready = "clusterhost-was-ready";
}  // namespace tag

/// Ray's values of tag::status.
namespace status {
inline constexpr const char* uninitialized = "uninitialized";
inline constexpr const char* waiting_for_ssh = "waiting-for-ssh";
inline constexpr const char* syncing_files = "syncing-files";
inline constexpr const char* setting_up = "setting-up";
inline constexpr const char* up_to_date = "up-to-date";
inline constexpr const char* update_failed = "update-failed";
}  // namespace status

/// Empty if the node lacks it.
const std::string& tag_of(const Node& node, const char* key);
inline const std::string& type_of(const Node& node) { return tag_of(node, tag::node_type); }
inline bool is_head(const Node& node) { return tag_of(node, tag::kind) == "head"; }
/// Ray also has "unmanaged" nodes, which are neither and are left alone.
inline bool is_worker(const Node& node) { return tag_of(node, tag::kind) == "worker"; }
inline bool is_ready(const Node& node) {
  return node.state == State::running && tag_of(node, tag::status) == status::up_to_date;
}
/// Its setup has not begun since it was launched or started.
inline bool is_fresh(const Node& node) {
  const std::string& status = tag_of(node, tag::status);
  return status == status::uninitialized || status == status::waiting_for_ssh;
}
/// It has not been ready since it was launched or started, and so holds no work.
bool was_never_ready(const Node& node);
inline bool is_live(const Node& node) {
  return node.state == State::pending || node.state == State::running;
}
inline bool is_off(const Node& node) {
  return node.state == State::stopping || node.state == State::stopped;
}
/// A static host that does not answer is listed although the cluster may never have held it.
inline bool is_unknown_host(const Node& node) {
  return node.state == State::unreachable && type_of(node).empty();
}
/// What the node is launched, counted and removed with: its group, or itself.
inline const std::string& unit_of(const Node& node) {
  return node.group.empty() ? node.id : node.group;
}

/// Tells this node from an earlier one with its id, as a static host has after it was reclaimed.
std::string instance_of(const Node& node);
/// "head 10.0.0.5", for progress and errors.
std::string label_of(const Node& node);

/// A hash of the type's `node_config` as written. A different one replaces machines, so its
/// definition never changes; a new definition would need a new prefix.
std::string launch_hash(const NodeType& type, int choice = 0);
/// Those of all the type's choices, in order. See config/alternatives.hpp.
Strings launch_hashes(const NodeType& type);
/// Whether the node has a launch hash of our definition, and whether that is none of `type`'s.
bool has_launch_hash(const Node& node);
bool launch_hash_differs(const Node& node, const NodeType& type);
/// The choice that the node was launched from. 0 also if it is from none, or that is not known.
int choice_of(const Node& node, const NodeType& type);
int choice_of(const Node& node, const ClusterSpec& spec);

/// The head that wins if there are several: a ready one, else the lowest id. Null if there is none.
const Node* leading_head(const std::vector<Node>& nodes);

/// The commands for this node. A worker whose type has been deleted has none.
const Recipe& recipe_of(const ClusterSpec& spec, const Node& node);
bool starts_ray(const Recipe& recipe);

}  // namespace clusterhost
