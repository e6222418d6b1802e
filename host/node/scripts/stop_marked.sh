# shellcheck shell=bash
# stop_marked HALF HALF: ends the process groups whose command lines hold the marker. It comes in
# halves, so that this script does not match. BusyBox's grep -F stops at the first NUL, hence -E.
groups=()
# shellcheck disable=SC2013 # The names are plain words.
for file in $(grep -lsE -e "$1$2" /proc/[0-9]*/cmdline); do
  read -r stat 2>/dev/null <"${file%cmdline}stat" || continue
  # shellcheck disable=SC2086 # So are the fields after the name.
  set -- ${stat##*) }
  (($3 > 1)) && groups+=("-$3")
done
((${#groups[@]})) || exit 0
kill -TERM -- "${groups[@]}" 2>/dev/null
for _ in {1..10}; do kill -0 -- "${groups[@]}" 2>/dev/null || exit 0; sleep 0.05; done
kill -KILL -- "${groups[@]}" 2>/dev/null
exit 0
