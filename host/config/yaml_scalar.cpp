#include "config/yaml_scalar.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <optional>

#include "support/text.hpp"

namespace clusterhost::yaml {
namespace {

// std::regex would say this more briefly, but it recurses once for each character.

constexpr std::string_view digits = "0123456789";
constexpr std::string_view decimal = "0123456789_";

bool one_of(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

bool only(std::string_view text, std::string_view alphabet) {
  return text.find_first_not_of(alphabet) == std::string_view::npos;
}

bool starts_with_digit(std::string_view text) {
  return !text.empty() && only(text.substr(0, 1), digits);
}

std::string without_underscores(std::string_view text) {
  std::string kept(text);
  std::erase(kept, '_');
  return kept;
}

/// A long double holds every 64-bit integer exactly, and does not wrap beyond them.
std::optional<long double> in_base(std::string_view text, int base) {
  const std::string figures = without_underscores(text);
  if (figures.empty()) return std::nullopt;
  long double value = 0;
  for (const char& figure : figures) {
    unsigned digit = 0;
    if (std::from_chars(&figure, &figure + 1, digit, base).ec != std::errc()) return std::nullopt;
    value = value * base + digit;
  }
  return value;
}

/// "90", or in base 60, "1:30".
std::optional<long double> sexagesimal(std::string_view text) {
  if (!starts_with_digit(text) || text.ends_with(':') || contains(text, "::")) return std::nullopt;
  const Strings parts = split(text, ':');
  auto value = in_base(parts.front(), 10);
  for (auto part = parts.begin() + 1; value && part != parts.end(); ++part) {
    if (part->size() > 2 || !only(*part, digits) || std::stoi(*part) > 59) return std::nullopt;
    value = *value * 60 + std::stoi(*part);
  }
  return value;
}

std::optional<long double> unsigned_integer(std::string_view text) {
  if (text.starts_with("0b")) return in_base(text.substr(2), 2);
  if (text.starts_with("0x")) return in_base(text.substr(2), 16);
  return text.starts_with('0') ? in_base(text, 8) : sexagesimal(text);
}

/// Needs a point, and a sign in any exponent: "1e3" and "1.0e3" are text.
std::optional<double> unsigned_float(std::string_view text, bool had_sign) {
  if (one_of(text, {".inf", ".Inf", ".INF"})) return std::numeric_limits<double>::infinity();
  const auto point = text.find('.');
  if (point == std::string_view::npos) return std::nullopt;
  const auto whole = text.substr(0, point);
  const auto fraction = text.substr(point + 1, text.find_first_of("eE", point) - point - 1);
  const auto exponent = text.substr(point + 1 + fraction.size());
  const auto parsed = [](std::string_view number) {
    return std::strtod(without_underscores(number).c_str(), nullptr);
  };

  if (!only(fraction, decimal)) return std::nullopt;
  if (contains(whole, ":")) {
    const auto value = sexagesimal(whole);
    if (!value || !exponent.empty()) return std::nullopt;
    return static_cast<double>(*value + parsed(text.substr(point)));
  }
  const bool good_start = whole.empty() ? !had_sign && starts_with_digit(fraction)
                                        : starts_with_digit(whole) && only(whole, decimal);
  const bool good_end =
      exponent.empty() || (exponent.size() > 2 && only(exponent.substr(1, 1), "+-") &&
                           only(exponent.substr(2), digits));
  if (!good_start || !good_end) return std::nullopt;
  return parsed(text);
}

}  // namespace

Scalar plain_scalar(const std::string& text) {
  if (one_of(text, {"", "~", "null", "Null", "NULL"})) return nullptr;
  if (one_of(text, {"yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"})) return true;
  if (one_of(text, {"no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"}))
    return false;
  if (one_of(text, {".nan", ".NaN", ".NAN"})) return std::numeric_limits<double>::quiet_NaN();

  const bool has_sign = text[0] == '-' || text[0] == '+';
  const int sign = text[0] == '-' ? -1 : 1;
  const auto magnitude = std::string_view(text).substr(has_sign ? 1 : 0);
  if (const auto integer = unsigned_integer(magnitude)) {
    if (*integer < 0x1p63L) return sign * static_cast<std::int64_t>(*integer);
    return sign * static_cast<double>(*integer);
  }
  if (const auto real = unsigned_float(magnitude, has_sign)) return sign * *real;
  return text;
}

}  // namespace clusterhost::yaml
