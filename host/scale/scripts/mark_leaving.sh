# shellcheck shell=bash
# mark_leaving DIR set|clear|resume
#
# The file "leaving" says that the autostop is removing the head. It holds until a client gives new
# orders or the head boots again. `resume` says if it still holds, and otherwise clears it.
source host/node/scripts/boot_name.sh
source host/node/scripts/say.sh
cd ~/"$1" 2>/dev/null || exit 0
boot=$(clusterhost_boot_name)
if [[ $2 == set ]]; then
  { true >"leaving-$boot" && true >leaving; } || : # Without the mark, the head is to go all the same.
elif [[ $2 == resume && leaving -nt orders && -e leaving-$boot ]]; then
  say leaving yes
elif [[ -e leaving ]]; then
  rm -f leaving leaving-*
fi
