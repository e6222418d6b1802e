# shellcheck shell=bash disable=SC2154
# Begins each command on a sandbox node, whose node.json is at $clusterhost_record. Unlike a machine
# that is off, a directory would still take the commands of a client that comes late. A late copy
# would even make a deleted home anew, and with it a node that no listing shows.
if [[ ! -e $clusterhost_record ]]; then
  echo 'the node has been terminated' >&2
  exit 1
fi
read -r clusterhost_record <"$clusterhost_record" || :
if [[ $clusterhost_record == *'"state":"stopped"'* ]]; then
  echo 'the node has been stopped' >&2
  exit 1
fi
