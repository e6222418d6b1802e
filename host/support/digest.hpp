#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace clusterhost {

/// In lower-case hex.
std::string sha256(std::string_view data);
std::string sha256_of_file(const std::filesystem::path& path);
std::string hmac_sha1_bytes(std::string_view key, std::string_view data);

/// 32 random hex digits.
std::string random_token();
/// A file name for `text` that is readable, and that no other text has.
std::string slug(std::string_view text);

std::string to_base64(std::string_view bytes);
/// Skips white space. Empty if `text` is not base64.
std::string from_base64(std::string_view text);

}  // namespace clusterhost
