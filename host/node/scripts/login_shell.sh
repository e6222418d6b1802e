# shellcheck shell=bash
# login_shell COMMAND AFTER_LOGIN
#
# Descriptor 5 is the real standard error, since an interactive bash without a terminal complains
# on its own. Descriptor 6 proves that no start-up file ended or replaced the shell, which would
# otherwise look like success. The command goes in the environment, which other users cannot read.
{
  started=$(CLUSTERHOST_COMMAND=$1 exec bash --login --noprofile --norc -i -c "$2" 6>&1 >&4 4>&- 5>&2 2>/dev/null)
} 4>&1
status=$?
[[ $started ]] && exit "$status"
echo "the shell's start-up files (~/.profile, ~/.bashrc) ended it before the command ran" >&2
exit 126
