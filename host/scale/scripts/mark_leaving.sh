# shellcheck shell=bash
# mark_leaving DIR set|clear|resume
#
# The file "leaving" says that the autostop is removing the head. It holds until a client gives new
# orders or the head boots again. `resume` says if it still holds, and otherwise clears it.
source host/node/scripts/say.sh
cd ~/"$1" 2>/dev/null || exit 0
read -r boot </proc/sys/kernel/random/boot_id
boot+=$CLUSTERHOST_BOOT
if [[ $2 == set ]]; then
  echo "$boot" >leaving || : # A full disk must not keep the head running.
elif [[ $2 == resume && leaving -nt orders && $(<leaving) == "$boot" ]]; then
  say leaving yes
elif [[ -e leaving ]]; then
  rm -f leaving
fi
