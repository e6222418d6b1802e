# shellcheck shell=bash
# Runs the scripts on its input. Each follows a line "SIZE MARK [input]". When it has ended, its mark
# goes to both streams; nothing on the node can foresee a mark. With "input" the script reads what
# follows it, and the rest of that is skipped, up to a line with the mark.
while read -r size mark has_input && LC_ALL=C read -r -N "$size" script; do
  if [[ $has_input ]]; then (eval "$script"); else (eval "$script") </dev/null; fi
  status=$?
  printf %s "$mark" >&2
  printf '%s %s\n' "$mark" $status
  while [[ $has_input ]] && read -r script && [[ $script != "$mark" ]]; do :; done
done
