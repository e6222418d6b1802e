#include "config/yaml_source.hpp"

#include <algorithm>
#include <bit>
#include <boost/locale/encoding_utf.hpp>

#include "support/text.hpp"

namespace clusterhost::yaml {
namespace {

constexpr auto npos = std::string_view::npos;

// Not iconv, whose converters are files that a head need not have.
namespace locale = boost::locale;

std::optional<std::string> from_utf16(std::string_view bytes) {
  if (bytes.size() % 2 != 0) return std::nullopt;
  const bool is_big_endian = bytes[0] == '\xfe';
  std::u16string units;
  for (std::size_t i = 0; i < bytes.size(); i += 2) {
    const unsigned char low = bytes[i + is_big_endian];
    const unsigned char high = bytes[i + !is_big_endian];
    units += static_cast<char16_t>(high << 8 | low);
  }
  try {
    return locale::conv::utf_to_utf<char>(units, locale::conv::stop);
  } catch (const locale::conv::conversion_error&) {
    return std::nullopt;
  }
}

std::size_t line_start(std::string_view text, std::size_t offset) {
  return text.substr(0, offset).rfind('\n') + 1;
}

std::size_t closing_quote(std::string_view text, std::size_t opening) {
  const char quote = text[opening];
  for (std::size_t i = opening + 1; i < text.size(); ++i) {
    if (quote == '"' ? text[i] == '\\' : text.substr(i, 2) == "''") {
      ++i;
    } else if (text[i] == quote) {
      return i;
    }
  }
  return npos;
}

}  // namespace

std::optional<std::string> decode(std::string_view bytes) {
  std::optional<std::string> narrowed;
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    narrowed = from_utf16(bytes);
    if (!narrowed) return std::nullopt;
    bytes = *narrowed;
  }
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);

  std::string text;
  text.reserve(bytes.size());
  char previous = 0;
  for (const char c : bytes) {
    if (c != '\n' || previous != '\r') text += c == '\r' ? '\n' : c;
    previous = c;
  }
  return text;
}

std::size_t valid_utf8_length(std::string_view text) {
  for (auto next = text.begin(); next != text.end();) {
    const std::size_t length = next - text.begin();
    if (!locale::utf::is_valid_codepoint(locale::utf::utf_traits<char>::decode(next, text.end()))) {
      return length;
    }
  }
  return text.size();
}

std::string mend_escapes(std::string_view text) {
  std::string mended;
  std::size_t expected = 0;  // Continuation bytes.
  for (const unsigned char c : text) {
    if (c >= 0xc0) {
      expected = std::countl_one(c) - 1;
    } else if (c >= 0x80 && expected > 0) {
      --expected;
    } else if (c >= 0x80) {
      mended += '\xc2';
    }
    mended += static_cast<char>(c);
  }
  return mended;
}

std::optional<std::size_t> indenting_tab(std::string_view text, std::size_t offset) {
  const std::size_t first = text.find_first_not_of(' ', line_start(text, offset));
  if (first == npos || text[first] != '\t') return std::nullopt;
  return first;
}

std::optional<std::size_t> false_space(std::string_view text, std::size_t offset) {
  const std::size_t line_before =
      line_start(text, std::max<std::size_t>(line_start(text, offset), 1) - 1);
  const std::size_t found =
      text.substr(0, text.find('\n', offset)).find(no_break_space, line_before);
  if (found == npos || (found > 0 && !contains("\n :-", text.substr(found - 1, 1))))
    return std::nullopt;
  return found;
}

std::optional<std::size_t> unclosed_quote(std::string_view text, std::size_t limit) {
  bool value_may_start = true;
  for (std::size_t i = 0; i < std::min(limit, text.size()); ++i) {
    const char c = text[i];
    if (c == '#' && (i == 0 || text[i - 1] == ' ' || text[i - 1] == '\n')) {
      i = std::min(text.find('\n', i), text.size());
      value_may_start = true;
    } else if (value_may_start && (c == '"' || c == '\'')) {
      const std::size_t end = closing_quote(text, i);
      if (end == npos) return i;
      const std::size_t next = text.find_first_not_of(' ', end + 1);
      const bool ends_well = next == npos || contains("\n#,:]}", text.substr(next, 1));
      if (!ends_well && contains(text.substr(i, end - i), "\n")) return i;
      i = end;
      value_may_start = false;
    } else if (c != ' ') {
      value_may_start = contains("\n:,[{", text.substr(i, 1)) || (c == '-' && value_may_start);
    }
  }
  return std::nullopt;
}

}  // namespace clusterhost::yaml
