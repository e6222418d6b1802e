# shellcheck shell=bash
# mark_going DIR: has admit_user.sh turn commands away from this worker. The mark holds until the
# node boots again or is next worked on, and for a quarter of an hour at most.
source host/node/scripts/boot_name.sh
true >~/"$1/going-$(clusterhost_boot_name)" && true >~/"$1/going"
