#!/bin/sh
# clusterhost-plugin: {"name": "@NAME@", "version": "0.1.0", "abi": "1.1", "types": ["@NAME@"]}
#
# A provider translates clusterhost's calls and decides nothing: the host plans, waits and retries.
# Calls arrive on descriptor 3 and replies go to descriptor 4. Anything else that is printed is shown
# by `clusterhost -v`. The loop that reads the calls is at the end.
#
# shellcheck disable=SC2016 # A $ between single quotes is jq's.
set -eu

# ---- The methods. contract.md says what each promises.

# `open` and `describe` call no service, and accept any provider section.
open() {
  cluster=$(query '.name | tojson')
  directory=${MACHINES_DIRECTORY:-$(query '.provider.directory // "~/.@NAME@-machines"')}
  case $directory in \~/*) directory=$HOME/${directory#??} ;; esac
  reply '{}'
}

describe() {
  reply '{capabilities: {connect: true, shares_computer: true},
          config_keys: [{name: "directory", description: "Where the machines are kept"}]}'
}

list() {
  reply '.filter as $filter | {nodes: [$machines[] | select(has_tags($filter)) | node]}'
}

launch() {
  # The token is one of the tags, so a repeated request finds what it made before.
  made='(.token as $token | [ours | select(has_tags({"ray-launch-request": $token})) | node])'
  while wanted=$(query ".count > ($made | length)") && [ "$wanted" = true ]; do
    create_machine
  done
  reply "{nodes: $made}"
}

set_tags() {
  save '. as $request | $machines[]
        | if is_ours then .id as $id | .tags += ([$request.changes[] | select(.id == $id).tags] | add)
          else . end'
  reply '{failures: ([.changes[].id] - [ours.id]
          | map({key: ., value: {code: "not_found", message: "no machine \(.)"}}) | from_entries)}'
}

# An id that names no machine is a success: the node is gone, as was asked.
terminate() {
  ids=$(query '.ids[] as $id | ours | select(.id == $id).id')
  for id in $ids; do
    destroy_machine "$id" || { fail unavailable "cannot remove $directory/$id" && return; }
  done
  reply '{}'
}

# Gives each node a command that runs its further arguments there. If your machines run sshd, delete
# this method and both capabilities in `describe`.
connect() {
  reply '{access: ([.nodes[].id as $id | ours | select(.id == $id) | {key: .id, value: {argv: [
            "prlimit", "--locks=\(.mark):",
            "env", "HOME=\($directory)/\(.id)", "MACHINES_DIRECTORY=\($directory)"]}}]
          | from_entries)}' --arg directory "$directory"
}

# ---- A stand-in for your service, which needs no account. Replace it with your own commands.
#
# A machine is a line in machines.json, a home directory and the processes started in it. It is not
# isolation. Its processes have its mark as their limit on file locks, which Linux hands down to
# every child and does not enforce.

# with_machines METHOD: runs it with $machines loaded, and with other processes locked out.
with_machines() {
  if [ "${directory#/}" = "$directory" ]; then
    fail invalid 'provider.directory must start with / or ~/'
  elif ! mkdir -p "$directory" || ! touch "$directory/machines.json"; then
    fail invalid "cannot write in $directory"
  else
    machines=$directory/machines.json
    { flock 9; "$1"; } 9<"$directory"
  fi
}

# save FILTER [OPTION...]: replaces the machines with what the filter yields.
save() {
  query "$@" >"$machines.new"
  mv "$machines.new" "$machines"
}

create_machine() {
  id=m$(shuf -n 1 -i 100000000000-999999999999)
  mark=$(shuf -n 1 -i 2000000000000000000-4000000000000000000)
  address=127.$(shuf -n 3 -i 1-254 | paste -sd .)
  if grep -qF "\"$address\"" "$machines"; then return; fi # `launch` will try again.
  mkdir "$directory/$id"
  save '$machines[], {id: $id, mark: $mark, address: $address, tags}' \
    --arg id "$id" --arg mark "$mark" --arg address "$address"
  log debug "created $id"
}

# A head may ask for its own end. So this runs in a subshell, which outlives the script, and has no mark.
destroy_machine() { prlimit --pid $$ --locks=unlimited: && (wipe_machine "$1"); }

wipe_machine() {
  mark=$(query '$machines[] | select(.id == $id).mark' --arg id "$1") || return
  killed=''
  # A process may have had time to fork, so look again until nothing changes.
  while pids=$(grep -ls " $mark " /proc/[0-9]*/limits | cut -d / -f 3) && [ "$pids" != "$killed" ]; do
    for pid in $pids; do kill -KILL "$pid" 2>/dev/null || true; done
    killed=$pids
  done
  # The record goes last, so that a failure leaves a machine that can be destroyed again.
  rm -rf "${directory:?}/$1" || return
  query '$machines[] | select(.id != $id)' --arg id "$1" >"$machines.new" && mv "$machines.new" "$machines"
}

# For use in every filter.
definitions='
  def has_tags($wanted): .tags == .tags + $wanted;
  def is_ours: has_tags({"ray-cluster-name": $cluster});
  def ours: $machines[] | select(is_ours);
  def node: {id, tags, state: "running", internal_ip: .address};'

# ---- The protocol. program-plugins.md describes it.

# query FILTER [OPTION...]: runs jq on the request. Give it text with --arg, never inside the filter.
query() {
  filter=$1 && shift
  printf '%s\n' "$message" |
    jq -rc --argjson cluster "$cluster" --slurpfile machines "$machines" "$@" "$definitions .request | ($filter)"
}

# reply FILTER [OPTION...]: answers the call. Each call gets exactly one reply.
reply() {
  filter=$1 && shift
  query "{reply: ($filter)}" "$@" >&4
}

# fail CODE MESSAGE: answers it with an error.
fail() {
  reply '{error: {code: $code, message: $text}}' --arg code "$1" --arg text "$2"
}

# log LEVEL MESSAGE: tells the user, at the level debug, info or warning.
log() {
  query '{service: "log", request: {level: $level, message: $text}}' --arg level "$1" --arg text "$2" >&4
  read -r _ <&3
}

cluster=null machines=/dev/null
while read -r message <&3; do
  method=$(printf '%s\n' "$message" | jq -r .method)
  case $method in
    open | describe) "$method" ;;
    list | launch | set_tags | terminate | connect) with_machines "$method" ;;
    *) fail unsupported "there is no method $method" ;;
  esac
done
