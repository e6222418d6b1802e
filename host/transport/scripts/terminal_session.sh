# shellcheck shell=bash
# Runs CLUSTERHOST_STEP as the leader of a terminal's session. If it is ended, so is all of that.
step=$CLUSTERHOST_STEP
unset CLUSTERHOST_STEP
signal_session() {
  local file
  # shellcheck disable=SC2013 # The names are plain words.
  for file in $(grep -lsE "\) . [0-9]+ [0-9]+ $$ " /proc/[0-9]*/stat); do
    [[ $file == /proc/$BASHPID/stat ]] || kill "-$1" "${file//[^0-9]/}"
  done
} 2>/dev/null
# An EXIT trap would not do: `script` signals twice, and the second signal can cut the trap short.
exec 7> >(
  trap '' TERM HUP
  read -r _ || { signal_session TERM; sleep 0.3; signal_session KILL; }
)
stty -onlcr rows 24 cols 80 2>/dev/null
# In a process group of their own, the step's daemons are spared the hang-up when the session ends.
set -m
(eval "$step") 7>&-
status=$?
echo >&7
exit $status
