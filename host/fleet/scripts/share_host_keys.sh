# shellcheck shell=bash
# share_host_keys DIR LINES: half a line would be a wrong key, so the file is not appended to.
source sdk/shell/replace_file.sh
file=~/$1/host_keys
[[ ! -e $file ]] || known=$(<"$file") || exit
[[ $known$'\n' == *"$2" ]] || replace_file "$file" printf '%s\n%s' "$known" "$2"
