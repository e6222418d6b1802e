// Reading Kubernetes objects, which leave out whatever is empty.
#pragma once

#include <algorithm>
#include <clusterhost/provider.hpp>

namespace clusterhost::k8s {

using sdk::Code;
using sdk::Error;
using sdk::Json;
using Strings = std::vector<std::string>;
using Keys = std::initializer_list<const char*>;

/// The value under `keys`, or null. Iterating over null yields nothing.
inline const Json& field(const Json& object, Keys keys) {
  static const Json null;
  const Json* value = &object;
  for (const char* key : keys) {
    const auto found = value->find(key);
    if (found == value->end()) return null;
    value = &*found;
  }
  return *value;
}

/// The string under `keys`, or an empty one.
inline std::string text(const Json& object, Keys keys) {
  const Json& value = field(object, keys);
  return value.is_string() ? value.get<std::string>() : std::string();
}

/// The first item of `list` that has `value` under `key`, or null.
inline const Json& item_with(const Json& list, const char* key, const std::string& value) {
  static const Json null;
  const auto found = std::find_if(list.begin(), list.end(),
                                  [&](const Json& item) { return text(item, {key}) == value; });
  return found == list.end() ? null : *found;
}

inline std::string name_of(const Json& object) { return text(object, {"metadata", "name"}); }

}  // namespace clusterhost::k8s
