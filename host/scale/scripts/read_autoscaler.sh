# shellcheck shell=bash
# read_autoscaler DIR
source host/node/scripts/say.sh
[[ -d ~/$1 ]] || exit 0
cd ~/"$1" || exit
say exists yes
[[ ! -e lock ]] || flock -sn lock true || say occupied yes
[[ ! -e report ]] || say age $(($(date +%s) - $(date -r report +%s)))
for file in orders report stamp; do [[ ! -e $file ]] || say $file "$(<$file)"; done
