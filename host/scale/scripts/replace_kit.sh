# shellcheck shell=bash
# replace_kit DIR [PLACE BASE64]...: PLACE is kit/NAME in DIR, or else in the program's local state.
source sdk/shell/replace_file.sh
dir=~/$1 link=~/clusterhost.yaml
shift
umask 077
rm -rf "$dir"/{stamp,kit,report} || exit
while (($#)); do
  [[ $1 == kit/* ]] && file=$dir/$1 || file=${XDG_STATE_HOME:-$HOME/.local/state}/clusterhost/$1
  mkdir -p "${file%/*}" && replace_file "$file" base64 -d <<<"$2" && shift 2 || exit
done

# Clusters may share a home, so the short name is a link to any of their files, and the program
# finds the right one. A file or a link of the user's own by that name stays.
[[ ! -e $link && ! -L $link || $(readlink "$link") == */.clusterhost/nodes/* ]] || exit 0
for file in "$dir/kit/cluster.yaml" ~/.clusterhost/nodes/*/*/autoscaler/kit/cluster.yaml; do
  [[ -e $file ]] || continue
  [[ $link -ef $file ]] || ln -sfn "$file" "$link"
  exit
done
rm -f "$link"
