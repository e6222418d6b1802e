# shellcheck shell=bash
# amend CLUSTER ID MARK PATCH
#
# Adds a line to the claim, if that has this mark.
source plugins/local/scripts/claim_file.sh
# Writing through the descriptor reaches the very file that was read, so it can neither revive a
# released claim nor change the next one. The first newline ends a line that a full disk cut short.
if { exec 8<"$claim"; } 2>/dev/null && read -r -u 8 _ && read -r -u 8 mark && [[ $mark == "$1" ]]; then
  printf '\n%s\n' "$2" >>/proc/self/fd/8 || exit
fi
report
