#include "labels.hpp"

#include <array>
#include <cctype>

namespace clusterhost::k8s {
namespace {

constexpr std::size_t longest_label = 63;
/// Such an annotation holds "KEY=VALUE", since its name cannot spell every key.
constexpr std::string_view tag_prefix = "v1.tag.clusterhost/";

bool alphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

}  // namespace

std::string label_safe(const std::string& value) {
  const auto allowed = [](char c) { return alphanumeric(c) || c == '-' || c == '_' || c == '.'; };
  const bool fits =
      value.empty() || (value.size() <= longest_label && alphanumeric(value.front()) &&
                        alphanumeric(value.back()) && std::ranges::all_of(value, allowed));
  return fits ? value : "sha256-" + short_hash(value, 32);
}

void write_tags(Json& object, const sdk::Tags& tags) {
  Json& metadata = object["metadata"];
  for (const auto& [key, value] : tags) {
    const std::string name = label_safe(key);
    metadata["labels"][name] = label_safe(value);
    metadata["annotations"][std::string(tag_prefix) + name] = key + "=" + value;
  }
}

sdk::Tags read_tags(const Json& object) {
  sdk::Tags tags;
  for (const auto& [name, value] : field(object, "metadata", "labels").items()) {
    if (name.starts_with("ray-") && name != pod_label) tags[name] = value;
  }
  for (const auto& [name, value] : field(object, "metadata", "annotations").items()) {
    if (!name.starts_with(tag_prefix)) continue;
    const std::string pair = value;
    if (const auto equals = pair.find('='); equals != std::string::npos) {
      tags[pair.substr(0, equals)] = pair.substr(equals + 1);
    }
  }
  return tags;
}

std::string cluster_selector(const std::string& cluster) {
  return std::string(sdk::tag::cluster) + "=" + label_safe(cluster);
}

bool belongs_to(const Json& object, const std::string& cluster) {
  return sdk::matches(read_tags(object), {{sdk::tag::cluster, cluster}});
}

}  // namespace clusterhost::k8s
