# shellcheck shell=bash
# note CLUSTER ID HOST...
#
# Replaces the cluster's list of unsettled hosts. An empty list is no file.
source plugins/local/scripts/claim_file.sh
source sdk/shell/replace_file.sh
if (($#)); then
  mkdir -p "${note%/*}" && replace_file "$note" printf '%s\n' "$@" || exit
else
  rm -f "$note" || exit
fi
report
