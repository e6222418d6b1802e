# shellcheck shell=bash
# Ends a command that leads a process group. Programs such as `timeout` make groups of their own,
# which are the command's too. What has left its session, as by setsid, is meant to live on.

# add_groups: adds to `groups`, which is indexed by their ids, those of their members' children.
add_groups() {
  local file stat pid parent_of=() group_of=() session_of=() known=0
  for file in /proc/[0-9]*/stat; do
    read -r stat <"$file" || continue
    pid=${stat%% *}
    # shellcheck disable=SC2086 # The fields after the name are plain words.
    set -- ${stat##*) }
    (($3 > 1)) && parent_of[pid]=$2 group_of[pid]=$3 session_of[pid]=$4
  done
  while ((known < ${#groups[@]})); do
    known=${#groups[@]}
    for pid in "${!group_of[@]}"; do
      [[ ${groups[group_of[parent_of[pid]]]} && ${session_of[parent_of[pid]]} == "${session_of[pid]}" ]] &&
        groups[group_of[pid]]=-${group_of[pid]}
    done
  done
}

# end_groups TWENTIETHS GROUP...: SIGKILL follows SIGTERM after so many twentieths of a second.
end_groups() {
  local patience=$1 id groups=()
  for id in "${@:2}"; do ((id > 1)) && kill -0 -- "-$id" && groups[id]=-$id; done
  ((${#groups[@]})) || return 0
  add_groups # First, since the children of a dead process cannot be told from others.
  kill -TERM -- "${groups[@]}"
  while ((patience-- > 0)); do
    kill -0 -- "${groups[@]}" || return 0
    sleep 0.05
  done
  add_groups
  kill -KILL -- "${groups[@]}"
} 2>/dev/null
