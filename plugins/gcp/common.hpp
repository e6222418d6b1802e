// Reading Google's JSON, which leaves out whatever is empty, and its resource paths.
#pragma once

#include <algorithm>
#include <clusterhost/provider.hpp>
#include <cstdlib>

namespace clusterhost::gcp {

using sdk::Code;
using sdk::Error;
using sdk::Failure;
using sdk::Json;
using Strings = std::vector<std::string>;

/// The value under these nested keys, or null, which iterates as an empty list.
template <class... Keys>
const Json& field(const Json& json, const Keys&... keys) {
  static const Json null;
  const Json* at = &json;
  ((at = at->contains(keys) ? &at->at(keys) : &null), ...);
  return *at;
}

/// The string under these nested keys, or an empty one.
template <class... Keys>
std::string text(const Json& json, const Keys&... keys) {
  const Json& value = field(json, keys...);
  return value.is_string() ? value.get<std::string>() : std::string();
}

/// A list's first item, or null.
inline const Json& first(const Json& list) {
  static const Json null;
  return list.is_array() && !list.empty() ? list.front() : null;
}

template <class List, class Item>
bool has(const List& list, const Item& item) {
  return std::find(list.begin(), list.end(), item) != list.end();
}

inline bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline std::string last_segment(const std::string& path) {
  return path.substr(path.rfind('/') + 1);
}

/// The name that follows `collection` in a path or URL: "zones" gives the zone.
inline std::string segment_after(const std::string& path, const std::string& collection) {
  const auto found = ("/" + path).find("/" + collection + "/");
  if (found == std::string::npos) return {};
  const auto start = found + collection.size() + 1;
  return path.substr(start, path.find('/', start) - start);
}

/// A full or partial URL as a path that starts with "projects/".
inline std::string resource_path(const std::string& url, const std::string& project) {
  const auto found = ("/" + url).find("/projects/");
  return found == std::string::npos ? "projects/" + project + "/" + url : url.substr(found);
}

inline std::string region_of(const std::string& zone) { return zone.substr(0, zone.rfind('-')); }

inline std::string environment(const char* name, const std::string& fallback = {}) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

}  // namespace clusterhost::gcp
