# shellcheck shell=bash
# mark_going DIR: has admit_user.sh turn commands away from this worker. The mark holds until the
# node boots again or is next worked on, and for a quarter of an hour at most.
# The boot is in the name of a second file, since a full disk still takes empty ones.
read -r boot </proc/sys/kernel/random/boot_id
true >~/"$1/going-$boot${CLUSTERHOST_BOOT//[^[:alnum:]]/_}" && true >~/"$1/going"
