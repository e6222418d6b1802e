# shellcheck shell=bash
# make_way OLD_ENGINE OLD_NAME [ENGINE NAME CLUSTER IMAGE ALWAYS_PULL]
source host/node/scripts/containers.sh
engine=$3 name=$4 image=$6
[[ $engine ]] || { remove "$1" "$2"; exit; }
if ! command -v "$engine" >/dev/null; then
  echo "$engine is not installed on the node; install it in initialization_commands" >&2
  exit 127
fi
# The pull comes first, so that a wrong image leaves the old container running.
{ [[ ! $7 ]] && "$engine" image inspect "$image" &>/dev/null; } || "$engine" pull "$image" || exit
remove "$1" "$2" || exit
if exists "$engine" "$name" && ! belongs_to "$engine" "$name" "$5"; then
  echo "a container named $name exists, and is not this cluster's; remove it, or change docker.container_name" >&2
  exit 1
fi
remove "$engine" "$name"
