#include "processes.hpp"

#include <cstdint>
#include <cstdio>

namespace clusterhost::local {

std::string stable_hash(std::string_view text) {
  std::uint64_t hash =
      0xcbf29ce484222325;  // FNV-1a, with MurmurHash3's finish to mix the top bits.
  for (const unsigned char c : text) hash = (hash ^ c) * 0x100000001b3;
  hash = (hash ^ hash >> 33) * 0xff51afd7ed558ccd;
  char digits[17];
  std::snprintf(digits, sizeof digits, "%016llx",
                static_cast<unsigned long long>(hash ^ hash >> 33));
  return digits;
}

std::string mark_for(const std::string& cluster, const std::string& id, const std::string& token) {
  const auto hash = std::stoull(stable_hash(cluster + '\n' + id + '\n' + token), nullptr, 16);
  return std::to_string(1'000'000'000'000'000 + hash % 8'000'000'000'000'000);
}

std::string mark_script(const std::string& mark) { return "ulimit -S -x " + mark + " || exit"; }

}  // namespace clusterhost::local
