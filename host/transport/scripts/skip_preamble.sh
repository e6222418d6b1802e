# shellcheck shell=bash
# Begins a command that came through the login shell. It takes what the start-up files have left of
# the preamble, and marks the end of what they printed on standard error.
unset TMOUT
unset -f exit # A start-up file may have exported its own.
while read -r preamble && [[ ! $preamble ]]; do :; done
[[ $preamble == *'# clusterhost' ]] || exit 126
printf '<%s:err>' clusterhost >&2
