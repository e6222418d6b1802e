# shellcheck shell=bash
# leave_journal DIR [NAME TEXT]...
source sdk/shell/replace_file.sh
umask 077
mkdir -p ~/"$1/launches" && cd ~/"$1/launches" && shift || exit
while (($#)); do replace_file "$1" printf %s "$2" && shift 2 || exit; done
