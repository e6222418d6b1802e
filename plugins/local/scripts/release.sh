# shellcheck shell=bash
# release CLUSTER ID MARK [LINES]
#
# Ends the processes that have this mark and frees the host, if its claim has the mark and so many
# lines. Nothing here takes room on the disk, so a full one can be released.
source plugins/local/scripts/claim_file.sh
source plugins/local/scripts/end_marked.sh
tombstone=$claim.releasing-$1
exec 9>>~/.clusterhost/"release-${claim##*/}.lock" || exit
flock -w 60 9 || { echo "cannot get the lock for releasing the host" >&2 && exit 1; }
read_lines "$claim"
if [[ ${lines[1]} == "$1" ]] && [[ -e $tombstone || ! $2 || ${#lines[@]} == "$2" ]]; then
  # The echo fails if the client has gone. Its hold on the cluster went with it, so another client
  # may be using the node by now. Once the tombstone stands, none will.
  echo && : >"$tombstone" && end_marked "$1" && rm -f "$claim" "$tombstone" || exit
fi
report
