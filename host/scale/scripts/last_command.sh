# shellcheck shell=bash
# last_command SHARES_COMPUTER DIR: says whether a user's command is running on this worker, or else
# how many seconds ago the last one ended, by the note that admit_user.sh has left.
source host/node/scripts/say.sh
source host/scale/scripts/own_commands.sh
if own_command "$1" >/dev/null; then
  say running yes
elif [[ -e ~/$2/used ]]; then
  say age $(($(date +%s) - $(date -r ~/"$2/used" +%s)))
fi
