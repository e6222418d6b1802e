# shellcheck shell=bash
# tmux_session SOCKET attach|new|detached [COMMAND]
#
# The server is the account's own, which may hold other people's work. So it must not carry the mark
# (ulimit -x) by which `down` finds a node's processes, and our session's windows must. Release 1.0
# kept its sessions on SOCKET.
limit=$(ulimit -S -x)
mark="ulimit -S -x $limit"
# The login shell starts each further window, and may be any shell.
window="exec bash --norc -c '$mark; exec \"\$SHELL\" -l'"
# A window that is given a command does not run the default one, and is marked from outside: first
# its own process, and then those that it has started meanwhile.
mark_each="xargs -r -n1 prlimit --locks=$limit: --pid"
hook="run-shell '(echo #{pane_pid} | $mark_each; pgrep -s #{pane_pid} | $mark_each) 2>/dev/null || :'"
options=(\; set default-command "$window")
options+=(\; set-hook after-new-window "$hook" \; set-hook after-split-window "$hook")
ulimit -S -x hard
case $2 in
  attach) tmux attach 2>/dev/null || tmux -L "$1" attach 2>/dev/null ;;
  new) false ;;
  detached) tmux new -d bash -c "$mark; $3" "${options[@]}"; exit ;;
esac || tmux new "$window" "${options[@]}"
