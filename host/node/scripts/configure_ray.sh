# shellcheck shell=bash
# configure_ray DIR TEXT NAME_ENTRY: writes the head's own file for Ray, and the one in the home.
source host/node/scripts/end_ray_autoscaler.sh
own=~/$1/${config##*/}
[[ -d ~/$1 ]] || (umask 077 && mkdir -p ~/"$1") || exit
is_current() { [[ -e $1 && $(<"$1") == "$text" ]]; }
text=$2
is_current "$own" || replace_file "$own" printf '%s\n' "$text" || exit
is_current "$config" && exit
# In a home that clusters share, another cluster's Ray may be reading that one.
if grep -qs '^# Written by clusterhost' "$config" && ! grep -qF -e "$3" "$config"; then
  for record in ~/.clusterhost/nodes/*/*/record; do
    [[ -e $record && $record != ~/"${1%/*}"/* ]] && exit
  done
fi
replace_file "$config" printf '%s\n' "$text"
