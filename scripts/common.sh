# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the top of the source tree.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# shellcheck disable=SC2034 # For the scripts.
build_packages=(
  ca-certificates ccache curl g++ libboost-context-dev libboost-dev libboost-program-options-dev
  libcurl4-openssl-dev libpugixml-dev libspdlog-dev libsqlite3-dev libssh2-1-dev libssl-dev
  libyaml-cpp-dev meson mold ninja-build nlohmann-json3-dev openssh-client pkg-config rsync
  zlib1g-dev
)

say() { printf '\n== %s\n' "$*"; }

# install_packages NAME...: installs the Debian packages that are missing.
install_packages() {
  local name missing=() as_root=()
  for name; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] || missing+=("$name")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  say "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# build DIR [OPTION...]: configures DIR with these Meson options, and compiles.
build() {
  local dir=$1
  shift
  say "Building in $dir"
  if [[ -e $dir/build.ninja ]]; then
    meson configure "$dir" "$@" >/dev/null
  else
    CXX_LD=mold meson setup "$dir" "$@" >/dev/null
  fi
  ninja -C "$dir" -j "$(nproc)"
}
