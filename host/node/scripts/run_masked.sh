# shellcheck shell=bash disable=SC2154 # The names are those of load_variables.sh.
# Runs clusterhost_run with *** in its output in place of each of clusterhost_patterns.

# A secret of several lines may be printed with other line ends, or a line at a time.
clusterhost_note_secret() {
  local LC_ALL=C rest=$1$'\n' piece=$1 least=1 text='[^[:space:]](.*[^[:space:]])?'
  local quoted_quote="'\\''"
  # As `set -x` shows it.
  [[ $1 != *\'* ]] || clusterhost_patterns+=("${1//\'/"$quoted_quote"}")
  while :; do
    [[ $piece =~ $text ]] && ((${#BASH_REMATCH[0]} >= least)) &&
      clusterhost_patterns+=("${BASH_REMATCH[0]}")
    [[ $rest && $1 == *$'\n'* ]] || return 0
    piece=${rest%%$'\n'*} rest=${rest#*$'\n'} least=4
  done
}

# Prints and empties `held`. With MORE_MAY_COME, it keeps an end that may be a secret's start.
clusterhost_pass_on() {
  local pattern found clean=${#held}
  # Most pieces have no secret, and need a closer look only at their end.
  for pattern in "$clusterhost_mark" "${clusterhost_patterns[@]}"; do
    ((clean <= ${#held} - ${#pattern})) || clean=$((${#held} - ${#pattern}))
    [[ $held != *"$pattern"* ]] || clean=0
  done
  ((clean <= 0)) || { printf %s "${held::clean}" && held=${held:clean}; } || exit
  while [[ $held ]]; do
    found=${held%%["$starts"]*}
    if [[ $found ]]; then
      printf %s "$found" || exit
    else
      for pattern in "$clusterhost_mark" "${clusterhost_patterns[@]}"; do
        [[ $1 && ${#pattern} -gt ${#held} && $pattern == "$held"* ]] && return
        [[ ${held::${#pattern}} == "$pattern" && ${#pattern} -gt ${#found} ]] && found=$pattern
      done
      case $found in
        '') found=${held::1} && printf %s "$found" ;;
        "$clusterhost_mark") exec 5>&- ;;
        *) printf '***' ;;
      esac || exit
    fi
    held=${held:${#found}}
  done
}

# What mask_output.pl does. Bash cannot read just what has come so far, nor keep a NUL.
clusterhost_mask_without_perl() {
  local LC_ALL=C held='' starts='' piece goes_on=yes
  shopt -u nocasematch
  for piece in "$clusterhost_mark" "${clusterhost_patterns[@]}"; do starts+=${piece::1}; done
  while [[ $goes_on ]]; do
    goes_on=''
    # TMOUT would end a read that waits for a silent command.
    while IFS= read -r -d '' -t 99999999 piece; do
      held+=$piece goes_on=yes
      clusterhost_pass_on ''
      printf '\0'
    done < <(exec dd bs=8192 count=1 2>/dev/null 5>&-)
    held+=$piece goes_on+=${piece:+yes}
    clusterhost_pass_on "$goes_on"
  done
  exit 0
}

# It lasts for as long as the command or a daemon of its may print, even their last words.
clusterhost_mask() {
  trap '' HUP INT QUIT TERM
  cd / || exit
  type -P perl >/dev/null || clusterhost_mask_without_perl
  exec -c perl "$clusterhost_dir/mask.pl" 4< <(printf '%s\0' "$clusterhost_mark" "${clusterhost_patterns[@]}")
}

# Whoever started us may stop reading when we end, but a daemon may keep a filter from ending. So a
# mark follows the command's output, and each filter holds descriptor 5 until it has come to that.
clusterhost_run_masked() {
  local clusterhost_mark=$'\036'clusterhost-$RANDOM$RANDOM$RANDOM$'\036' clusterhost_status
  [[ ! -t 1 ]] || export PYTHONUNBUFFERED=1
  { clusterhost_status=$(
    exec 5>&1 >&3 3>&-
    if [[ /dev/fd/1 -ef /dev/fd/2 ]]; then
      clusterhost_streams=(1) # One filter keeps their order.
      exec > >(clusterhost_mask) 2>&1
    else
      clusterhost_streams=(1 2)
      exec > >(clusterhost_mask)
      exec 2> >(clusterhost_mask >&2)
    fi
    (exec 5>&- && clusterhost_export; eval "$clusterhost_run")
    builtin echo $? >&5
    trap '' PIPE
    for stream in "${clusterhost_streams[@]}"; do
      { printf %s "$clusterhost_mark" 2>/dev/null >&3; } 3>&"$stream"
    done
  ); } 3>&1
  return "${clusterhost_status:-1}"
}
