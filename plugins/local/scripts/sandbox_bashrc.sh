# shellcheck shell=bash
# A sandbox node's ~/.bashrc.
# /etc/profile resets PATH.
export PATH=$CLUSTERHOST_SANDBOX_PATH
# `ray stop` is refused in a cluster file. This covers scripts too.
if type -P ray >/dev/null; then
  ray() {
    [[ $1 != stop ]] || { echo "ray stop is refused in a sandbox: it kills by name" >&2; return 1; }
    command ray "$@"
  }
  export -f ray
fi
