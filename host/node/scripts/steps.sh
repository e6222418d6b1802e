# shellcheck shell=bash
# steps DIR VERBOSE VACATING END_IN_CONTAINER RECORD [HEADING SCRIPT ENTRY]...
#
# Under the node's own lock, saves RECORD and runs each SCRIPT, adding its ENTRY to the record. Only
# this script writes to its standard output, so no command can forge a report.
source sdk/shell/replace_file.sh
run=$BASHPID-$RANDOM$RANDOM pulse=~/$1/pulse
source host/node/scripts/lease.sh
source host/node/scripts/process_groups.sh
source host/node/scripts/turns.sh
trap 'end_turn; end_lease' EXIT
node=$1 dir=~/$1 verbose=$2 vacating=$3 end_in_container=$4 record=$5
shift 5
report() { printf '\nclusterhost-%s\n' "$*"; }
quit() { report quits; exit 1; }
read -r boot </proc/sys/kernel/random/boot_id
[[ $vacating || ! -e $dir/going ]] || rm -f "$dir"/going* # See mark_going.sh.

# A step leads its own process group, which is noted with its start time so that a reused id is
# never signalled.
birth() {
  born=
  read -r stat 2>/dev/null <"/proc/$1/stat" || return
  # shellcheck disable=SC2086 # The fields after the name are plain words.
  set -- ${stat##*) }
  born=${20}
}
end_step() {
  end_groups 100 "$1"
  (eval "$end_in_container")
  : >"$dir/step"
} &>/dev/null
end_earlier_step() {
  read -r group booted when 2>/dev/null <"$dir/step" && [[ $booted == "$boot" ]] || return 0
  birth "$group" && [[ $born != "$when" ]] && group=
  end_step "$group"
}

# The log is cut in place, since earlier steps' daemons may still be writing to it. Its end is kept.
log_limit=$((4 << 20))
log_end() { echo '--- earlier output was dropped' && tail -c $log_limit "$log"; }
trim_log() {
  size=$(exec wc -c <"$log") && ((size > log_limit)) || return 0
  replace_file "$log.old" log_end
  : >"$log"
} 2>/dev/null
# Copies a step's output to the log for as long as the step or a daemon of its prints. It outlasts
# a full disk and a request to end, as either would otherwise break the daemon's pipe.
keep_log() {
  trap '' TERM HUP INT
  exec 4>&- 8<&- 9>&-
  local blocks=64 first said
  # A silent step starts no program.
  LC_ALL=C IFS= read -r -d '' -n 1 first || return
  printf %s "$first" >>"$log"
  copy() { LC_ALL=C exec dd bs=$((log_limit / blocks)) count=$blocks; }
  while said=$(copy 2>&1 >>"$log") || said=$(copy 2>&1 >/dev/null); do
    trim_log
    [[ $said =~ ([0-9]+)\+([0-9]+) ]] && ((BASH_REMATCH[1] + BASH_REMATCH[2] == blocks)) || return
  done
}

[[ -d $dir || $vacating ]] || (umask 077 && mkdir -p "$dir") || quit
if [[ -d $dir ]]; then
  command -v flock >/dev/null || { echo "flock (from util-linux) is not installed on the node" >&2; quit; }
  exec 9>>"$dir/steps.lock" || quit
  until end_earlier_step; flock -n 9; do sleep 0.1; done
fi
# Between steps the latest job is the lease's watcher, which leads no group.
trap 'trap "" TERM HUP INT PIPE; end_step "$(jobs -p %+ 2>/dev/null)"; exit 143' TERM HUP INT PIPE
set -m

# A full disk must not keep a node from being vacated. Without a record, it is set up anew.
[[ ! $record ]] || replace_file "$dir/record" printf '%s\n' "$record" ||
  { [[ $vacating ]] && rm -f "$dir/record"; } || quit
while (($#)); do
  # A container has a home of its own.
  if [[ $3 == '["initialization"'* || $3 == '["bucket"'* || ($3 == '["setup"'* && ! $end_in_container) ]]; then
    take_turn "$node"
  else
    end_turn
  fi
  report begins
  log=$dir/log
  printf '\n--- %(%F %T)T %s\n' -1 "$1" >>"$log" || { [[ $vacating ]] && log=/dev/null; } || quit
  [[ ! $verbose ]] || from=$(($(wc -c <"$log") + 1))
  # Bash warns if an earlier keeper lives. A passing redirection would leave this one our stream.
  exec 4>&2 2>/dev/null
  coproc keep_log
  exec 2>&4 4>&-
  disown
  from_keeper=${COPROC[0]} to_keeper=${COPROC[1]}
  exec 5<&"$from_keeper" 6>&"$to_keeper" {from_keeper}<&- {to_keeper}>&-
  (eval "$2") >&6 2>&1 5<&- 6>&- 8<&- 9>&- &
  exec 6>&-
  birth $!
  echo "$! $boot $born" 2>/dev/null >"$dir/step"
  wait $! 2>/dev/null
  status=$?
  : 2>/dev/null >"$dir/step"
  # The keeper ends as soon as all is written, unless a daemon holds its pipe.
  if ((status)); then patience=2; elif [[ $verbose ]]; then patience=0.5; else patience=0.1; fi
  read -r -t $patience -u 5
  if ((status)); then
    report fails $status
    tail -q -c 8000 "$log.old" "$log" >&2 2>/dev/null
    echo "--- failed with exit status $status" >>"$log"
    # On a full disk the command's complaint may not have reached the log, so draw one that is seen.
    [[ ! -d $dir ]] || { echo >&2; printf '%65536s' '' >"$dir/step"; : >"$dir/step"; }
    exit 1
  fi
  [[ ! $verbose ]] || tail -c "+$((from > $(wc -c <"$log") + 1 ? 1 : from))" "$log" >&2
  [[ ! $3 ]] || printf '%s\n' "$3" >>"$dir/record" || quit
  shift 3
done
end_turn
report ends
