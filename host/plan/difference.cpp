#include "plan/difference.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <clusterhost/wire.hpp>
#include <set>

namespace clusterhost {
namespace {

/// Scripts and variables are where node configs carry secrets.
bool may_hold_secret(const std::string& text) {
  return names_secret(text) || contains(text, "UserData") || contains(text, "startup-script");
}

void collect(const std::string& key, const Json& before, const Json& after, bool secret,
             Strings& changes) {
  if (before == after) return;
  // In a {name, value} pair, it is the name that tells.
  for (const char* naming : {"name", "key", "Key"}) {
    if (after.is_object() && after.contains(naming)) {
      secret = secret || may_hold_secret(sdk::to_text(after[naming]));
    }
  }
  if (before.is_object() && after.is_object()) {
    std::set<std::string> names;
    for (const Json* side : {&before, &after}) {
      for (const auto& item : side->items()) names.insert(item.key());
    }
    for (const auto& name : names) {
      collect(key + "." + name, before.value(name, Json()), after.value(name, Json()),
              secret || may_hold_secret(name), changes);
    }
  } else if (before.is_array() && after.is_array() && before.size() == after.size()) {
    for (std::size_t i = 0; i < after.size(); ++i) {
      collect(fmt::format("{}[{}]", key, i), before[i], after[i], secret, changes);
    }
  } else if (secret || may_hold_secret(sdk::to_text(before) + sdk::to_text(after))) {
    changes.push_back(key + " changed");
  } else {
    const auto show = [](const Json& value) {
      return value.is_null() ? "nothing" : abbreviate(sdk::to_text(value), 120);
    };
    changes.push_back(fmt::format("{} changed from {} to {}", key, show(before), show(after)));
  }
}

}  // namespace

std::string describe_difference(const std::string& key, const Json& before, const Json& after) {
  constexpr std::size_t most_shown = 8;
  Strings changes;
  collect(key, before, after, false, changes);
  if (changes.size() > most_shown) {
    changes[most_shown - 1] = fmt::format("and {} more", changes.size() - most_shown + 1);
    changes.resize(most_shown);
  }
  return changes.empty() ? key + " changed" : join(changes, "; ");
}

bool names_secret(std::string key) {
  std::transform(key.begin(), key.end(), key.begin(),
                 [](unsigned char c) { return std::tolower(c); });
  const auto words = {"secret", "password", "token", "credential", "api_key", "apikey"};
  return std::any_of(words.begin(), words.end(),
                     [&](const char* word) { return contains(key, word); });
}

}  // namespace clusterhost
