#include "scale/autostop.hpp"

#include <algorithm>

namespace clusterhost::scale {
namespace {

// Needs $shared. Finds our own `exec`, `submit` and `logs`, and whatever is on a pseudo-terminal.
// A shell counts only while somebody is connected to it, as tmux and containers keep theirs.
constexpr const char* user_script = R"sh(
found() {
  [[ $shared ]] && ! grep -qszxF "HOME=$HOME" "/proc/$1/environ" && return
  printf '\nclusterhost-user %s (process %s)\n' "$2" "$1"
  exit 0
}
for file in $(grep -lsE 'clusterhost-comman[d]-' /proc/[0-9]*/cmdline); do
  found "${file//[^0-9]/}" 'a command is running'
done
for file in $(grep -lsE '\) [A-Z]( [0-9]+){3} 3[4-6][0-9]{3} ' /proc/[0-9]*/stat); do
  read -r stat 2>/dev/null <"$file" && read -r name 2>/dev/null <"${file%stat}comm" || continue
  set -- "${stat%% *}" ${stat##*) }
  parent=; read -r parent 2>/dev/null <"/proc/$3/comm"
  [[ $1 == 1 || $parent == containerd-shim* || $parent == conmon ]] && continue
  [[ $name == *sh && ($parent == tmux* || ${parent,,} == screen*) ]] && continue
  found "$1" "$name is on a terminal"
done
exit 0)sh";

}  // namespace

std::string find_work(const Situation& situation, const Load& load) {
  if (const Demands waiting = load.waiting(); !waiting.empty()) return "work is waiting";
  if (load.drivers > 0) return "a Ray program is running";
  for (const auto& unit : situation.units) {
    if ((unit.hosts.empty() && !unit.working) || unit.idle_seconds) continue;
    return unit.head      ? "the head is busy"
           : unit.booting ? "a worker is booting"
                          : "a worker is busy";
  }
  return {};
}

std::string find_user(Cluster& cluster, const Node& head) {
  constexpr std::string_view prefix = "clusterhost-user ";
  const std::string said = cluster.reach(head).host->check(
      "see who is logged in",
      fmt::format("shared={}{}", cluster.can().shares_computer ? "yes" : "", user_script));
  const auto found = said.find(prefix);
  return found == std::string::npos ? "" : std::string(trim(said.substr(found + prefix.size())));
}

}  // namespace clusterhost::scale
