// The text of a YAML file: its encoding, and the causes of errors that the parser only trips over.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace clusterhost::yaml {

inline constexpr std::string_view no_break_space = "\xc2\xa0";

/// UTF-8 with line feeds and no byte order mark. UTF-16 is known by its mark; nothing is returned
/// if it is damaged.
std::optional<std::string> decode(std::string_view bytes);

/// How many bytes at the start of `text` are valid UTF-8.
std::size_t valid_utf8_length(std::string_view text);
inline bool is_utf8(std::string_view text) { return valid_utf8_length(text) == text.size(); }

/// yaml-cpp turns the escapes \N and \_ into one byte, where UTF-8 needs two.
std::string mend_escapes(std::string_view text);

/// The offset of a tab in the indentation of the line that holds `offset`.
std::optional<std::size_t> indenting_tab(std::string_view text, std::size_t offset);

/// The offset of a no-break space, as text pasted from a web page has, where YAML wants a space:
/// in the indentation or after ":" or "-", on the line that holds `offset` or the one before it.
std::optional<std::size_t> false_space(std::string_view text, std::size_t offset);

/// The offset of a quote before `limit` that seems to have lost its partner. This is a guess, fit
/// only for explaining an error.
std::optional<std::size_t> unclosed_quote(std::string_view text, std::size_t limit);

}  // namespace clusterhost::yaml
