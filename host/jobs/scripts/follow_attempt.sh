# shellcheck shell=bash
# follow_attempt DIR MARK OFFSET COMMAND KEEP_ATTEMPT
source sdk/shell/replace_file.sh
mark=$2 offset=$3
mkdir -p ~/"$1" && cd ~/"$1" || exit
for tool in flock setsid; do
  command -v $tool >/dev/null && continue
  echo "${mark}a job needs $tool (from util-linux) where it runs; put it in the image"
  echo "$mark 127" >&2
  exit
done
# "output" is made once, under the lock, which is what keeps an attempt from running twice.
if [[ ! -e output ]]; then (
  exec 9>>lock && flock 9 || exit
  [[ -e output ]] && exit
  (umask 077; replace_file command printf '%s\n' "$4" && echo '   ' >status && : >output) || exit
  setsid bash --norc -c "$5" </dev/null &>/dev/null &
) || exit; fi
printf %s "$mark"
while :; do
  # The output is read after the look at the lock, so that none is missed.
  flock -sn lock true
  busy=$?
  size=$(wc -c <output) || exit
  if ((size > offset)); then
    tail -c "+$((offset + 1))" output 2>/dev/null | head -c "$((size - offset))" || exit
    offset=$size
  fi
  ((busy == 0)) && break
  read -r -t 0.25
  (($? > 128)) || exit
done
printf '\n%s %s\n' "$mark" "$(cat status 2>/dev/null)" >&2
