# shellcheck shell=bash
# stop_marked HALF HALF: ends the process groups whose command lines hold the marker. It comes in
# halves, so that this script does not match. BusyBox's grep -F stops at the first NUL, hence -E.
source host/node/scripts/process_groups.sh
marked=()
# shellcheck disable=SC2013 # The names are plain words.
for file in $(grep -lsE -e "$1$2" /proc/[0-9]*/cmdline); do
  read -r stat 2>/dev/null <"${file%cmdline}stat" || continue
  # shellcheck disable=SC2086 # So are the fields after the name.
  set -- ${stat##*) }
  marked+=("$3")
done
end_groups 10 "${marked[@]}"
exit 0
