# shellcheck shell=bash
# write_autoscaler DIR MAKE_DIR FILE TEXT: writes FILE, if there is one, and says the orders.
source sdk/shell/replace_file.sh
source host/node/scripts/say.sh
[[ ! $2 ]] || (umask 077 && mkdir -p ~/"$1") || exit
[[ -d ~/$1 ]] || exit 0
cd ~/"$1" || exit
[[ ! $3 ]] || replace_file "$3" printf '%s\n' "$4" || exit
[[ ! -e orders ]] || say orders "$(<orders)"
