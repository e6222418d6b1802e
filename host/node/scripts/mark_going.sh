# shellcheck shell=bash
# mark_going DIR: has admit_user.sh turn commands away from this worker. The mark holds until the
# node boots again or is next worked on, and for a quarter of an hour at most.
read -r boot </proc/sys/kernel/random/boot_id
echo "$boot$CLUSTERHOST_BOOT" >~/"$1/going"
