# shellcheck shell=bash
# clear_node DIR CLUSTER STARTED_ENGINE STARTED_NAME ENGINE NAME
#
# Removes the container that was started, and the file's if it is the cluster's. The locks' files
# stay, since removing one would let a second holder in.
source host/node/scripts/containers.sh
remove "$3" "$4" || exit
if [[ $5 ]] && belongs_to "$5" "$6" "$2"; then remove "$5" "$6" || exit; fi
rm -rf ~/"$1"/{outputs-placed,variables,record,relay,ray,used,going*,cluster_key*,hostname,ray_bootstrap_config.yaml} \
  ~/"$1"/autoscaler/kit/client_key
