# shellcheck shell=bash
# is_vital DIR: says "ordinary" unless emptying DIR could take away the home, the way in or
# clusterhost's records. So a script that is cut short allows nothing.
ordinary() { echo ordinary && exit; }
# The copy would make a missing folder before a "..", so nothing tells yet where that leads.
dir=$1/
[[ $dir != */../* || -d ${dir%/../*} ]] || exit 0
dir=$(cd -P -- "$1" && pwd) || ordinary
dir=${dir%/}/
[[ $(cd -P ~ && pwd)/ != "$dir"* ]] || exit 0
for vital in ~/.ssh ~/.clusterhost; do
  vital=$(cd -P "$vital" && pwd)/ || continue
  [[ $vital != "$dir"* && $dir != "$vital"* ]] || exit 0
done
ordinary
