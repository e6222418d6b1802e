# shellcheck shell=bash
# check_health SECONDS COMMAND: says the command's status, or "late-SECONDS", and its last line.
#
# The command leads a process group, so that all of it can be ended. Its output goes through a pipe,
# since the disk may be full, and is not read to the end, which a daemon of its own could put off.
source host/node/scripts/process_groups.sh
source host/node/scripts/say.sh
exec 3< <(
  set -m
  (echo "$BASHPID" && eval "$2") </dev/null 2>&1 &
  wait $! 2>/dev/null
  printf '\nclusterhost-status %s\n' $?
)
read -r -u 3 group
status=late-$1 last='' end=$((SECONDS + $1 + 1))
while ((left = end - SECONDS, left > 0)) && read -r -n 500 -t "$left" -u 3 line; do
  [[ $line == 'clusterhost-status '* ]] && status=${line#* } && break
  last=${line:-$last}
done
[[ $status != late-* ]] || end_groups 0 "$group"
say health "$status $last"
