# shellcheck shell=bash
# admit_user DIR: begins a user's command. On the head, the autostop sets its mark and then looks for
# commands, so at least one of the two sees the other.
source host/node/scripts/boot_name.sh
if [[ ~/$1/leaving -nt ~/$1/orders ]] && ! flock -sn ~/"$1/lock" true; then
  echo "error: the cluster was idle, so its head is shutting down, and the command was not run" >&2
  echo "  run 'clusterhost up' to have it back" >&2
  exit 1
fi
if [[ -e ~/$1/going && -e ~/$1/going-$(clusterhost_boot_name) &&
  $(find ~/"$1/going" -mmin -15) ]]; then
  echo "error: this worker is being removed, and the command was not run" >&2
  echo "  choose another node; 'clusterhost monitor' tells why it goes" >&2
  exit 1
fi
# The autoscaler knows a command by this word in our command line. A killed client's child gets
# SIGTERM, but bash runs a trap only once the command has ended.
: clusterhost-command-
trap 'exit 143' TERM
# The command may be over before the autoscaler next looks.
clusterhost_note=~/$1/used
clusterhost_note_use() { [[ ! -d ${clusterhost_note%/*} ]] || true 2>/dev/null >"$clusterhost_note"; }
trap clusterhost_note_use EXIT
clusterhost_note_use
