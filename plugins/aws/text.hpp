// Strings, encodings and the environment.
#pragma once

#include <algorithm>
#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace aws {

using Strings = std::vector<std::string>;

/// Empty if the variable is not set.
std::string env(const std::string& name);
std::optional<std::string> read_file(const std::string& path);

std::string lower(std::string text);
std::string trim(std::string_view text);
/// The trimmed pieces that are not empty.
Strings split(std::string_view text, char separator);
std::string join(const Strings& pieces, std::string_view separator = ", ");
/// Consecutive runs of at most `size`.
std::vector<Strings> chunks(const Strings& all, std::size_t size);
/// The one of `known` that `word` is probably a misspelling of, or empty.
std::string closest(const std::string& word, const Strings& known);

template <class Range, class Value>
bool has(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}
inline bool mentions(std::string_view text, std::string_view piece) {
  return text.find(piece) != std::string_view::npos;
}

std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string text);
/// Twelve hex digits of the text's SHA-256.
std::string short_hash(std::string_view text);

/// Reads ISO 8601: a date, then perhaps a time and an offset.
std::optional<std::time_t> parse_time(const std::string& text);
std::string format_time(std::time_t time);

}  // namespace aws
