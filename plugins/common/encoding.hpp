#pragma once

#include <optional>
#include <string>

namespace clusterhost::common {

std::string to_hex(std::string_view bytes);
std::string to_base64(std::string_view bytes);
/// Skips white space.
std::optional<std::string> from_base64(std::string text);
/// The first `digits` hex digits of the SHA-256.
std::string short_hash(std::string_view bytes, std::size_t digits = 12);

}  // namespace clusterhost::common
