# shellcheck shell=bash
# unpack_tree DRAFT PLACE: makes the directory PLACE from the tar archive on its input, whole or not
# at all. DRAFT lies beside it. Only GNU tar keeps all that rsync does, so the options suit no other.
unset TAR_OPTIONS
# Later copies need rsync, and it is better missed now than then. Hosts that share a disk may race
# for the place, but a directory that has files is never replaced.
hash rsync && [[ -x ${BASH_CMDS[rsync]} && ! -e $1 && ! -e $2 && ! -L $2 ]] && mkdir -p -- "$1" &&
  LC_ALL=C tar -C "$1" -xf - --no-same-owner --same-permissions --warning=none &&
  mv -T -- "$1" "$2" && exit
source host/sync/scripts/discard_draft.sh
exit 1
