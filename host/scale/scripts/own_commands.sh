# shellcheck shell=bash
# is_ours SHARES_COMPUTER PID: whether the process is on this node.
is_ours() { [[ ! $1 ]] || grep -qszxF "HOME=$HOME" "/proc/$2/environ"; }
# own_command SHARES_COMPUTER: prints the id of an `exec`, `run`, `submit` or `attach` that is running.
own_command() {
  local file
  # shellcheck disable=SC2013 # The names are plain words.
  for file in $(grep -lsE 'clusterhost-comman[d]-' /proc/[0-9]*/cmdline); do
    is_ours "$1" "${file//[^0-9]/}" && echo "${file//[^0-9]/}" && return
  done
  return 1
}
