# shellcheck shell=bash
# Sends the script SIGTERM when the client has gone, or has sent no heartbeat for 25 s. That is
# sooner than the client's lock on the head runs out. The heartbeats move to descriptor 8.
# Each is noted in the file `pulse`, if the script has named one, after the name of its `run`.
leased=$BASHPID
exec 8<&0 </dev/null
while read -r -t 0 -u 8; do read -r -u 8 || exit 143; done
{
  while read -r -t 25 -u 8; do [[ ! ${pulse-} ]] || echo "${run-} $SECONDS" >"$pulse"; done
  kill -TERM $leased
} &>/dev/null &
watcher=$!
# The next script may come on the same input, so the watcher must be gone before this one ends.
end_lease() { kill -KILL "$watcher" && wait "$watcher"; } 2>/dev/null
trap end_lease EXIT
