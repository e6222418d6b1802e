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

// sshd is spared in case a setup command restarted it, since the host would be lost without it.
const char* const end_marked_function = R"sh(
find_marked() {
  local file stat
  marked=()
  for file in $(printf '%s\0' /proc/[0-9]*/limits | xargs -0 grep -lsE "^Max file locks +($1) "); do
    read -r stat 2>/dev/null <"${file%limits}stat" || continue
    [[ ${stat##*) } == Z* || $stat == *' (sshd) '* ]] || marked+=("${stat%% *}")
  done
  ((${#marked[@]}))
}
end_marked() {
  local try signal
  for try in {0..150}; do
    find_marked "$1" || return 0
    signal=$((try == 0 ? 15 : try < 60 ? 0 : 9))
    kill -n "$signal" "${marked[@]}" 2>/dev/null ||
      ((signal == 0 || EUID == 0)) || sudo -n kill "-$signal" "${marked[@]}" 2>/dev/null
    sleep 0.03
  done
  echo "cannot end the processes ${marked[*]}" >&2
  return 1
}
)sh";

}  // namespace clusterhost::local
