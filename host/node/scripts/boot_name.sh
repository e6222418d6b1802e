# shellcheck shell=bash
# Prints the node's current boot, as part of a file's name. A mark has the boot in its name and not
# in its content, since a full disk still takes empty files.
clusterhost_boot_name() {
  echo "$(</proc/sys/kernel/random/boot_id)${CLUSTERHOST_BOOT//[^[:alnum:]]/_}"
}
