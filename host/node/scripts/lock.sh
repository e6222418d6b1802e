# shellcheck shell=bash
# lock DIR yields|stays WHO: takes the lock and holds it, answering each heartbeat on its input.
# Thirty seconds without one end the script, as the end of its input does at once.
#
# A client that waits holds "queue" shared, which is how a holder that yields learns of it, and why
# that holder does not take the lock back first.
source sdk/shell/replace_file.sh
dir=~/$1 manner=$2 heard=$SECONDS beat=''
(umask 077 && mkdir -p "$dir") && exec 9>>"$dir/lock" 8>>"$dir/queue" || exit
command -v flock >/dev/null || { echo "flock (from util-linux) is not installed on the node" >&2; exit 127; }
pause() {
  local piece
  if read -r -t "$1" piece; then
    printf '\nheard %s\n' "$beat$piece"
    heard=$SECONDS beat=''
  elif (($? <= 128 || SECONDS - heard > 30)); then
    exit 0
  else
    beat+=$piece # The time ran out in the middle of a heartbeat.
  fi
}
unwanted() { [[ $manner != yields ]] || { flock -n 8 && flock -u 8; }; }
until unwanted && flock -n 9; do
  [[ $manner == yields ]] || flock -s 8
  # On a full disk the holder cannot leave its name.
  read -r holder 2>/dev/null <"$dir/holder" || ((SECONDS < 2)) || holder='stays another client'
  [[ ! $holder ]] || printf '\nbusy %s\n' "$holder"
  pause 0.1
done
exec 8>>"$dir/queue"
replace_file "$dir/holder" echo "$manner $3" 2>/dev/null || rm -f "$dir/holder"
# A client is handed the journal on the head, whose nodes may not be in any listing yet.
[[ $manner == yields ]] || for file in "$dir"/launches/*.json; do
  [[ -e $file ]] && printf '\nlaunch %s\n' "$(<"$file")" && rm "$file"
done
printf '\nheld\n'
while unwanted; do pause 0.25; done
echo wanted
while :; do pause 2; done # Out of step with the heartbeats.
