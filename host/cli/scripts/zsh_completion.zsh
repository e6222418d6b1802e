# As bash_completion.sh.
_clusterhost() {
  local seen= word
  local -a next
  for word in "${(@)words[2,CURRENT-1]}"; do
    _clusterhost_next "${seen:+$seen }$word" && seen=${seen:+$seen }$word
  done
  _clusterhost_next "$seen"
  if [[ $next[1] != -* || $PREFIX == -* ]]; then _describe clusterhost next; else _files; fi
}

# This is either loaded from $fpath for a completion, or sourced.
if [[ $funcstack[1] == _clusterhost ]]; then _clusterhost; else compdef _clusterhost clusterhost; fi
