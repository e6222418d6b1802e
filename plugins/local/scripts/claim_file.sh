# shellcheck shell=bash
# Begins each script for a static host. Takes the first argument, which is a hash of the cluster's
# name. claims.hpp describes the files.
umask 077
read -r _ _ address port <<<"$SSH_CONNECTION"
read -r machine 2>/dev/null </etc/machine-id
machine=${HOSTNAME//\//_}-$machine-$port # Hosts may share a home.
claim=~/.clusterhost/claims/$machine
note=~/.clusterhost/unsettled/$machine-$1
shift

# Answers are prefixed, since a noisy ~/.bashrc shares their stream.
say() { printf '\nclusterhost %s %s\n' "$1" "$2"; }

# read_lines FILE
#
# Fills `lines`. A file that is absent has none, but one that cannot be read ends the script.
read_lines() {
  lines=()
  mapfile -t lines 2>/dev/null <"$1" || [[ ! -e $1 ]] || mapfile -t lines <"$1" || exit
}

# Ends each script. Tombstones are read before the claim because a release removes them after it.
report() {
  local line
  say address "$address"
  for line in "$claim".releasing-*; do
    [[ ! -e $line ]] || say releasing "${line##*-}"
  done
  read_lines "$claim"
  for line in "${lines[@]}"; do say claim "$line"; done
  read_lines "$note"
  for line in "${lines[@]}"; do say unsettled "$line"; done
  read_lines ~/.ssh/authorized_keys
  for line in "${lines[@]}"; do
    [[ $line != *' clusterhost:'* ]] || say key "$line"
  done
  say machine "$machine"
}
