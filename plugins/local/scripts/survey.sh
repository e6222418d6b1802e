# shellcheck shell=bash
# survey CLUSTER ID [closely]
#
# Changes nothing. A close look adds what stands in the way of a claim, or would suffer from one.
source plugins/local/scripts/claim_file.sh
if [[ $1 ]]; then
  while read -r file; do
    grep -qs . "${file%comm}cmdline" && say ray "${file//[^0-9]/}"
  done < <(grep -lsxE 'raylet|gcs_server' /proc/[0-9]*/comm)
  for directory in "${claim%/*}" ~/.clusterhost ~; do
    [[ ! -e $directory ]] || break
  done
  [[ -w $directory ]] || say unwritable "$directory"
fi
report
