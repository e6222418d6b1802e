# shellcheck shell=bash
# equip_head DIR CONFIGURE_RAY [INSTANCE KEY_COMMENT]: prints the cluster key's public line.
source sdk/shell/replace_file.sh
(eval "$2") && cd ~/"$1" || exit
# It tells this head's files from those of other heads that share the home.
[[ -e hostname && $(<hostname) == "$HOSTNAME" ]] || replace_file hostname echo "$HOSTNAME" || exit
[[ $3 ]] || exit 0
# The key belongs to one life of the head. Its comment is the same for all, to find its line by.
if [[ ! -s cluster_key.pub || ! -e cluster_key.for || $(<cluster_key.for) != "$3" ]]; then
  rm -f cluster_key*
  ssh-keygen -q -t ed25519 -N '' -C "$4" -f cluster_key </dev/null >&2 &&
    [[ $(<cluster_key.pub) == *" $4" ]] && replace_file cluster_key.for echo "$3" || exit
fi
echo
cat cluster_key.pub
