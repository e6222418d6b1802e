# shellcheck shell=bash
# run_setup DIR ID COMMAND: runs a task's setup, unless it has finished here for the launch ID.
#
# Its output goes to standard output as it comes, and this script's reports to standard error. It
# passes through a file, so that a daemon of the setup's holds no connection open.
source sdk/shell/replace_file.sh
run=$BASHPID-$RANDOM$RANDOM pulse=~/$1/pulse
source host/node/scripts/lease.sh
source host/node/scripts/process_groups.sh
source host/node/scripts/turns.sh
dir=~/$1 group=''
report() { printf '\nclusterhost-%s\n' "$*" >&2; }
quit() { report quits; exit 1; }
trap 'trap "" TERM HUP INT PIPE; end_groups 80 "$group"; end_turn; end_lease' EXIT
trap 'exit 143' TERM HUP INT PIPE

(umask 077 && mkdir -p "$dir") || quit
exec 9>>"$dir/lock" || quit
# An earlier client's setup ends with its lease. An image may lack flock.
while flock -n 9 2>/dev/null; (($? == 1)); do sleep 0.1; done
if [[ $(cat "$dir/finished" 2>/dev/null) != "$2" ]]; then
  take_turn "$1"
  true >"$dir/log" || quit
  exec 3<"$dir/log"
  set -m
  (eval "$3") >>"$dir/log" 2>&1 3<&- 8<&- 9>&- &
  group=$! began=$SECONDS
  set +m
  while kill -0 "$group" 2>/dev/null; do
    cat <&3 || exit
    if ((SECONDS - began < 5)); then sleep 0.05; else sleep 0.5; fi
  done
  wait "$group"
  status=$? group=''
  cat <&3
  if ((status != 0)); then
    # A full disk would have kept the setup's own complaint out of the log.
    head -c 65536 /dev/zero >"$dir/room"
    rm -f "$dir/room"
    report fails "$status"
    exit 1
  fi
  replace_file "$dir/finished" printf '%s\n' "$2" || quit
fi
report ends
