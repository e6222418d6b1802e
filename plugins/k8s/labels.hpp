// Tags, which may be any text, as labels and annotations, which may not.
#pragma once

#include "object.hpp"

namespace clusterhost::k8s {

/// Unique to each pod, for its own service to select it by.
inline constexpr const char* pod_label = "ray-node-uuid";

/// `value` if it can be a label's value or name, and otherwise a digest of it.
std::string label_safe(const std::string& value);

/// Writes tags into an object, or into a merge patch for one: as labels to select by, and as
/// annotations that keep the exact text.
void write_tags(Json& object, const sdk::Tags& tags);
/// Also takes the "ray-" labels of a pod that Ray launched.
sdk::Tags read_tags(const Json& object);

/// A label selector for the objects of one cluster. It may let in others: check their tags.
std::string cluster_selector(const std::string& cluster);
bool belongs_to(const Json& object, const std::string& cluster);

}  // namespace clusterhost::k8s
