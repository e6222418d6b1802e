# shellcheck shell=bash
# trust_key LINE: makes the head's public key the only one that has its comment.
source sdk/shell/authorize_key.sh
authorize_key "$1" "${1##* }"
