# shellcheck shell=bash
# Begins each script for a static host. Takes the first two arguments: a hash of the cluster's name,
# and the host's id. claims.hpp describes the files.
umask 077
read -r _ _ address port <<<"$SSH_CONNECTION"
read -r machine_id 2>/dev/null </etc/machine-id
machine=${HOSTNAME//\//_}-$machine_id-$port # Hosts may share a home.
claim=~/.clusterhost/claims/$machine
note=~/.clusterhost/unsettled/$machine-$1
host_id=$2
shift 2

# Finds a claim that was filed before the host was renamed. Clones share a machine id, so the claim
# must also be for this address, or have a process here.
find_renamed_claim() {
  local file mark state id limits
  local -A claim_with
  for file in "${claim%/*}"/*-"$machine_id-$port"; do
    { read -r _ && read -r mark && read -r state; } 2>/dev/null <"$file" || continue
    [[ ! $mark ]] || claim_with[$mark]=$file
    [[ $address != 127.* && $address != ::1 ]] || continue # Every host has these.
    for id in "$host_id" "$address" "$address:$port"; do
      [[ $id == localhost* || $id == 127.* || $state != "{\"id\":\"$id\","* ]] || claim=$file
    done
  done
  [[ ! -e $claim && ${claim_with[*]} ]] || return 0
  while read -r limits _ _ mark _; do
    # A container's processes are seen from outside it too.
    if [[ ${claim_with[$mark]} && ${limits%limits:*}ns/uts -ef /proc/self/ns/uts ]]; then
      claim=${claim_with[$mark]}
    fi
  done < <(grep -HsE '^Max file locks +[0-9]' /proc/[0-9]*/limits)
}
[[ -e $claim ]] || find_renamed_claim

# A start-up file that has moved HOME since the claim was made must not make the host look free.
require_same_home() {
  local moved=$HOME HOME
  unset HOME # Then ~ is the account's own.
  [[ ! -e ~/.clusterhost/claims/$machine ]] && return
  echo "a start-up file sets HOME to $moved, but the host's claim is in" ~ >&2
  echo "undo that until the cluster is down" >&2
  exit 1
}
[[ -e $claim ]] || require_same_home

# Answers are prefixed, since a noisy ~/.bashrc shares their stream. `report` sends them all at once.
said=$'\n'
say() { said+="clusterhost $1 $2"$'\n'; }

# read_lines FILE
#
# Fills `lines`. A file that is absent has none, but one that cannot be read ends the script.
read_lines() {
  lines=()
  mapfile -t lines 2>/dev/null <"$1" || [[ ! -e $1 ]] || mapfile -t lines <"$1" || exit
}

# Ends each script. Tombstones are read before the claim because a release removes them after it.
report() {
  local line boot init=()
  say address "$address"
  { read -r boot </proc/sys/kernel/random/boot_id && read -r -a init </proc/1/stat; } 2>/dev/null
  [[ ! ${init[21]} ]] || say boot "$boot ${init[21]}" # When its first process started.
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
  echo -nE "$said"
}
