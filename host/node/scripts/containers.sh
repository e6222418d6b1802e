# shellcheck shell=bash
# Each takes ENGINE and NAME first.
exists() { "$1" container inspect "$2" &>/dev/null; }
belongs_to() {
  [[ $("$1" container inspect -f '{{index .Config.Labels "clusterhost.cluster"}}' "$2" 2>/dev/null) == "$3" ]]
}
# A container run with --rm lingers for a moment after it is killed, and keeps its name.
remove() {
  [[ $1 ]] && exists "$@" || return 0
  "$1" stop -t 0 "$2" >/dev/null
  "$1" rm -f "$2" &>/dev/null
  for _ in {1..100}; do exists "$@" || return 0; sleep 0.1; done
  echo "cannot remove the container $2" >&2
  return 1
}
