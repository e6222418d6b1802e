# shellcheck shell=bash
# container_step MARKER COMMAND: the engine closes a command's output when it returns, which would
# kill the daemons that it started. So they get a file.
out=$(mktemp) || exit
(eval "$2") >"$out" 2>&1
status=$?
cat "$out"
rm "$out"
exit $status
