# shellcheck shell=bash disable=SC2013,SC2086 # What is taken from /proc is plain words.
# find_user SHARES_COMPUTER DIR: finds our own `exec`, `run` and `submit`, and whatever is on a
# pseudo-terminal. A shell counts only while somebody is connected to it, as tmux and containers keep
# theirs. A command that has ended counts once, by the note that admit_user.sh has left.
source host/node/scripts/say.sh
source host/scale/scripts/own_commands.sh
shared=$1 note=~/$2/used
found() {
  is_ours "$shared" "$1" || return
  say user "$2 (process $1)"
  exit 0
}
pid=$(own_command "$shared") && found "$pid" 'a command is running'
for file in $(grep -lsE '\) [A-Z]( [0-9]+){3} 3[4-6][0-9]{3} ' /proc/[0-9]*/stat); do
  { read -r stat <"$file" && read -r name <"${file%stat}comm"; } 2>/dev/null || continue
  set -- "${stat%% *}" ${stat##*) }
  parent=''
  read -r parent 2>/dev/null <"/proc/$3/comm"
  [[ $1 == 1 || $parent == containerd-shim* || $parent == conmon ]] && continue
  [[ $name == *sh && ($parent == tmux* || ${parent,,} == screen*) ]] && continue
  found "$1" "$name is on a terminal"
done
[[ -e $note ]] && rm "$note" && say user 'a command has just run'
exit 0
