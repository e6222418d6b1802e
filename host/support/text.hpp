#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace clusterhost {

using Strings = std::vector<std::string>;

std::string join(const Strings& parts, std::string_view separator);
/// Leaves out empty parts.
Strings split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// "1 node", "3 nodes".
std::string counted(std::size_t count, std::string_view noun);
/// Text from a node or a plugin, with the control characters that could redraw a terminal
/// replaced. Line feeds and tabs stay.
std::string printable(std::string_view text);
/// The start of `text` on one line, in at most about `width` bytes.
std::string abbreviate(std::string_view text, std::size_t width);
/// `did you mean "x"?` for the candidate that `word` is probably a misspelling of, or nothing.
std::string suggestion(std::string_view word, const Strings& candidates);

}  // namespace clusterhost
