# shellcheck shell=bash
# Follows the typed words for as long as they lead to a longer command. _clusterhost_next, which is
# generated, sets `next` to what may follow one.
_clusterhost() {
  local seen='' word next typed=${COMP_WORDS[COMP_CWORD]}
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    _clusterhost_next "${seen:+$seen }$word" && seen=${seen:+$seen }$word
  done
  _clusterhost_next "$seen"
  [[ ${next[0]} != -* || $typed == -* ]] || return 0
  mapfile -t COMPREPLY < <(compgen -W "${next[*]}" -- "$typed")
}
complete -o default -F _clusterhost clusterhost
