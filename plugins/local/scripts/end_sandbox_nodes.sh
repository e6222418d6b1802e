# shellcheck shell=bash
# end_sandbox_nodes MARKS DIRECTORY...
#
# Ends the marked processes, and then removes the nodes' directories.
source plugins/local/scripts/end_marked.sh
ulimit -S -x hard # Sheds its own mark, in case it runs on a node that it is to end.
end_marked "$1" || exit
for node in "${@:2}"; do
  home=$node/home
  rm -rf "$home" || { chmod -R u+rwX "$home" && rm -rf "$home"; } || exit
  # The record outlasts the home, so that a node which cannot be removed is still listed. The
  # tombstone outlasts the record, so that it is never listed as running.
  rm -rf "$node/node.json" "$node" || exit
done
