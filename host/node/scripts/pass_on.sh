# shellcheck shell=bash
# pass_on DIR PIN_FILE KNOWN_HOSTS RSYNC...: copies from the head to a worker.
source sdk/shell/replace_file.sh
source host/node/scripts/lease.sh
cd ~/"$1" && replace_file "$2" printf %s "$3" || exit
trap 'kill "$(jobs -p)"; wait; exit 143' TERM HUP
"${@:4}" 8<&- &
wait $!
