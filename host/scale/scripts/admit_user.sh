# shellcheck shell=bash
# admit_user DIR: begins a user's command on the head. The autostop sets its mark and then looks for
# commands, so at least one of the two sees the other.
if [[ ~/$1/leaving -nt ~/$1/orders ]] && ! flock -sn ~/"$1/lock" true; then
  echo "error: the cluster was idle, so its head is shutting down, and the command was not run" >&2
  echo "  run 'clusterhost up' to have it back" >&2
  exit 1
fi
# The autostop knows a command by this shell, which gets SIGTERM if it is a killed client's child.
# Bash runs a trap only once the command has ended.
trap 'exit 143' TERM
# A short command may be over before the autostop next looks.
[[ ! -d ~/$1 ]] || true 2>/dev/null >~/"$1/used"
