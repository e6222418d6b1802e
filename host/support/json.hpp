#pragma once

#include <nlohmann/json.hpp>

#include "support/error.hpp"

namespace clusterhost {

/// Parses a JSON object that came from outside; `what` names it in errors. Depth is limited,
/// since nlohmann parses any depth and then overflows the stack in a copy.
inline nlohmann::json parse_object(std::string_view text, std::string_view what) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (!in_string) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    if (depth > 128) throw Error(fmt::format("{} is malformed: it is nested too deeply", what));
  }
  auto json = nlohmann::json::parse(text, nullptr, false);
  if (!json.is_object()) throw Error(fmt::format("{} is malformed: it is not a JSON object", what));
  return json;
}

}  // namespace clusterhost
