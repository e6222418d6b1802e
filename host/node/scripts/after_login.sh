# shellcheck shell=bash disable=SC2153
# What the shell of login_shell.sh runs. In braces, it is read before the start-up files make aliases.
{
  clusterhost_command=$CLUSTERHOST_COMMAND
  unset CLUSTERHOST_COMMAND
  source host/plugin/scripts/start_up_files.sh
  # Code of ours runs around the command. The start-up files' traps, and their own versions of the
  # builtins that steer a shell, could skip the command or change its status.
  clusterhost_steering=(. : break builtin command continue eval exec exit export local return set shift trap)
  unset -f "${clusterhost_steering[@]}" unalias || :
  unalias "${clusterhost_steering[@]}" unset || :
  unset clusterhost_steering
  trap - ERR DEBUG RETURN
  [[ ${clusterhost_without_ray-} ]] || export OMP_NUM_THREADS=1 PYTHONWARNINGS=ignore
  builtin echo -n started >&6
  (exec >&4 2>&5 4>&- 5>&- 6>&-; eval "$clusterhost_command")
  builtin echo " $?" >&6
}
