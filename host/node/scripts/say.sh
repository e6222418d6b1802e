# shellcheck shell=bash
# say KEY VALUE: one answer for parse_answers. A noisy ~/.bashrc may share the stream.
say() { printf '\nclusterhost %s %s\n' "$1" "$2"; }
