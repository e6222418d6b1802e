# shellcheck shell=bash
# authorize CLUSTER ID LINE COMMENT...
#
# Removes the keys that have one of the comments, and adds LINE unless it is empty.
source plugins/local/scripts/claim_file.sh
source sdk/shell/authorize_key.sh
authorize_key "$@" || exit
report
