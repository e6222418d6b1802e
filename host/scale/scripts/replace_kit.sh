# shellcheck shell=bash
# replace_kit DIR KEEPS_REPORT [PLACE BASE64]...
# PLACE is kit/NAME in DIR, or else in the program's local state.
source sdk/shell/replace_file.sh
source host/node/scripts/link_head_file.sh
dir=~/$1
umask 077
[[ $2 ]] || rm -f "$dir/report" || exit
rm -rf "$dir"/{stamp,kit} || exit
shift 2
while (($#)); do
  [[ $1 == kit/* ]] && file=$dir/$1 || file=${XDG_STATE_HOME:-$HOME/.local/state}/clusterhost/$1
  mkdir -p "${file%/*}" && replace_file "$file" base64 -d <<<"$2" && shift 2 || exit
done
[[ $dir != */autoscaler ]] || link_head_file "$dir/kit/cluster.yaml"
