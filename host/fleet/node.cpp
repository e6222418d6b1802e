#include "fleet/node.hpp"

#include <algorithm>

#include "config/alternatives.hpp"
#include "support/digest.hpp"

namespace clusterhost {
namespace {

constexpr const char* hash_prefix = "v1-";

}  // namespace

const std::string& tag_of(const Node& node, const char* key) {
  static const std::string none;
  // The map's own search would first copy the key, which takes longer than trying a few tags.
  const auto found =
      std::ranges::find(node.tags, std::string_view(key), &sdk::Tags::value_type::first);
  return found == node.tags.end() ? none : found->second;
}

bool was_never_ready(const Node& node) {
  return is_fresh(node) || (tag_of(node, tag::status) == status::update_failed &&
                            tag_of(node, tag::was_ready) == "no");
}

std::string instance_of(const Node& node) { return node.id + " " + tag_of(node, tag::token); }

std::string label_of(const Node& node) { return (is_head(node) ? "head " : "worker ") + node.id; }

// nlohmann keeps keys sorted, so their order in the file plays no part.
std::string launch_hash(const NodeType& type, int choice) {
  return hash_prefix + sha256(written_config_of(type, choice).dump()).substr(0, 40);
}

Strings launch_hashes(const NodeType& type) {
  Strings hashes(choice_count(type));
  for (int choice = 0; auto& hash : hashes) hash = launch_hash(type, choice++);
  return hashes;
}

bool has_launch_hash(const Node& node) {
  return tag_of(node, tag::launch_hash).starts_with(hash_prefix);
}

bool launch_hash_differs(const Node& node, const NodeType& type) {
  return has_launch_hash(node) &&
         tag_of(node, tag::launch_hash) != launch_hash(type, choice_of(node, type));
}

int choice_of(const Node& node, const NodeType& type) {
  if (type.alternatives.empty()) return 0;
  for (int choice = 0; choice < choice_count(type); ++choice) {
    if (tag_of(node, tag::launch_hash) == launch_hash(type, choice)) return choice;
  }
  return 0;
}

int choice_of(const Node& node, const ClusterSpec& spec) {
  const auto type = spec.node_types.find(type_of(node));
  return type == spec.node_types.end() ? 0 : choice_of(node, type->second);
}

const Node* leading_head(const std::vector<Node>& nodes) {
  const auto rank = [](const Node& node) {
    return std::tuple<bool, bool, bool, const NodeId&>(
        !is_ready(node), node.state == State::unreachable || node.state == State::failed,
        is_off(node), node.id);
  };
  const Node* best = nullptr;
  for (const auto& node : nodes) {
    if (!is_head(node) || node.state == State::terminating) continue;
    if (!best || rank(node) < rank(*best)) best = &node;
  }
  return best;
}

const Recipe& recipe_of(const ClusterSpec& spec, const Node& node) {
  static const Recipe none;
  if (is_head(node)) return spec.head;
  const auto type = spec.node_types.find(type_of(node));
  return type == spec.node_types.end() ? none : type->second.worker;
}

bool starts_ray(const Recipe& recipe) {
  return std::any_of(recipe.start.begin(), recipe.start.end(),
                     [](const Command& command) { return contains(command.text, "ray start"); });
}

}  // namespace clusterhost
