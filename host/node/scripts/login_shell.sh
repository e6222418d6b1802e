# shellcheck shell=bash
# login_shell COMMAND AFTER_LOGIN
#
# Descriptors 4 and 5 are the real output, since start-up files may print, even when the shell ends,
# and an interactive bash without a terminal complains. Descriptor 6 proves that no start-up file
# ended or replaced the shell, which would otherwise look like success. The command goes in the
# environment, which other users cannot read.
{
  started=$(CLUSTERHOST_COMMAND=$1 exec bash --login --noprofile --norc -i -c "$2" 6>&1 5>&2 &>/dev/null)
} 4>&1
status=$?
# A start-up file's `set -e` ends the shell before it has told the status, which its EXIT trap may hide.
if [[ $started == *' '* ]]; then status=${started##* }; else status=$((status ? status : 1)); fi
[[ $started ]] && exit "$status"
echo "the shell's start-up files (~/.profile, ~/.bashrc) ended it before the command ran" >&2
echo "put their exit or exec under 'if [ -t 0 ]', so that it happens only on a terminal" >&2
exit 126
