# shellcheck shell=bash
# pass_on DIR HOLDER TOKEN PIN_FILE KNOWN_HOSTS RSYNC...: copies from the head's stage to a node.
# Ends with 99 if anybody has changed the stage since TOKEN was put beside it.
source sdk/shell/replace_file.sh
pulse=''
source host/node/scripts/lease.sh
require_token() {
  local token=''
  read -r token 2>/dev/null <"$1.token"
  [[ $token == "$2" ]] && return
  echo 'its copy has changed meanwhile' >&2
  exit 99
}
cd ~/"$1" || exit
require_token "$2" "$3"
replace_file "$4" printf %s "$5" || exit
trap 'kill $(jobs -p) 2>/dev/null; wait; exit 143' TERM HUP
"${@:6}" 8<&- &
wait $! && require_token "$2" "$3"
