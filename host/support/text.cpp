#include "support/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace clusterhost {
namespace {

constexpr std::string_view blanks = " \t\r\n";

std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto folded = [](unsigned char c) { return c == '-' ? '_' : std::tolower(c); };
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (folded(c) == folded(b[j - 1]) ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string join(const Strings& parts, std::string_view separator) {
  std::string text;
  for (const auto& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

Strings split(std::string_view text, char separator) {
  Strings parts;
  while (!text.empty()) {
    const auto end = std::min(text.find(separator), text.size());
    if (end > 0) parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string_view trim(std::string_view text) {
  const auto first = text.find_first_not_of(blanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blanks) - first + 1);
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string printable(std::string_view text) {
  std::string shown(text);
  std::erase(shown, '\r');
  std::replace_if(
      shown.begin(), shown.end(),
      [](unsigned char c) { return (c < ' ' && c != '\n' && c != '\t') || c == 0x7f; }, '?');
  return shown;
}

std::string abbreviate(std::string_view text, std::size_t width) {
  text = trim(text);
  std::size_t end = std::min({text.find('\n'), width, text.size()});
  if (end == text.size()) return printable(text);
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // Not inside a UTF-8 sequence.
  return printable(text.substr(0, end)) + "...";
}

std::string suggestion(std::string_view word, const Strings& candidates) {
  const std::string* nearest = nullptr;
  std::size_t limit = std::clamp<std::size_t>(word.size() / 3, 2, 5) + 1;
  for (const auto& candidate : candidates) {
    if (word.size() > candidate.size() + limit) continue;
    const std::size_t distance = edit_distance(word, candidate);
    if (distance < limit && distance < candidate.size()) {
      limit = distance;
      nearest = &candidate;
    }
  }
  return nearest ? fmt::format("did you mean \"{}\"?", *nearest) : "";
}

}  // namespace clusterhost
