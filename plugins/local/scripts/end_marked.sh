# shellcheck shell=bash
# Ends the processes that a cluster started. processes.hpp says how they are marked.

# Fills `marked`, and fails if the search did not run to its end.
find_marked() {
  local files file stat
  marked=()
  # xargs answers 123 when grep found nothing, or met a process that had just ended.
  files=$(set -o pipefail && printf '%s\0' /proc/[0-9]*/limits |
    xargs -0 grep -lsE "^Max file locks +($1) ") || (($? == 123)) || return
  for file in $files; do
    read -r stat 2>/dev/null <"${file%limits}stat" || continue
    # A setup command may have restarted sshd, and the host would be lost without it.
    [[ ${stat##*) } == Z* || $stat == *' (sshd) '* ]] || marked+=("${stat%% *}")
  done
}

# end_marked MARKS
#
# MARKS is such as "1|2". Asks with SIGTERM, insists after two seconds, and fails if any is left.
end_marked() {
  local try signal
  for try in {0..150}; do
    find_marked "$1" || return
    ((${#marked[@]})) || return 0
    signal=$((try == 0 ? 15 : try < 60 ? 0 : 9))
    kill -n "$signal" "${marked[@]}" 2>/dev/null ||
      ((signal == 0 || EUID == 0)) || sudo -n kill "-$signal" "${marked[@]}" 2>/dev/null
    sleep 0.03
  done
  echo "cannot end the processes ${marked[*]}" >&2
  return 1
}
