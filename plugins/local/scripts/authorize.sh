# shellcheck shell=bash
# authorize LINE COMMENT...
source sdk/shell/authorize_key.sh
authorize_key "$@" || exit
