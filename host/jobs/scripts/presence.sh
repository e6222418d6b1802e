# shellcheck shell=bash
# presence DIR SERVICE_DIR: keeps the controller from stopping itself until the client hangs up. The
# lock is refused while it is doing so.
umask 077
mkdir -p ~/"$1" && cd ~/"$1" && exec 9>>presence || exit
flock -s -w 1 9 || exit 75
touch presence || exit
if [[ -e ~/$2/run ]]; then missing=0; else missing=1; fi
printf '\nhere %s %s\n' $missing "$PWD"
read -r
touch -c presence
