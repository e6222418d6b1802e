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
# shellcheck disable=SC2034 # For the scripts.
sanitizer_packages=(clang-22 libclang-rt-22-dev)

# Huge pages save a compiler up to a quarter of its time.
with_huge_pages() { GLIBC_TUNABLES=glibc.malloc.hugetlb=1 "$@"; }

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
  # Scripts that run side by side take turns, since apt would refuse the second.
  local apt=(flock -o scripts/common.sh "${as_root[@]}")
  "${apt[@]}" apt-get update -qq
  "${apt[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# configure DIR [OPTION...]: gives DIR these Meson options.
configure() {
  local dir=$1
  shift
  say "Building in $dir"
  if [[ -e $dir/build.ninja ]]; then
    meson configure "$dir" "$@" >/dev/null
  else
    CXX_LD=mold meson setup "$dir" "$@" >/dev/null
  fi
}

# build DIR [OPTION...]: the same, and compiles.
build() {
  configure "$@"
  with_huge_pages ninja -C "$1" -j "$(nproc)"
}

# Ray, moto and Kubernetes come from conda-forge, each list in an environment of its own.
make_environments() {
  local tools=${CLUSTERHOST_TEST_TOOLS:-$HOME/.cache/clusterhost-test} conda list prefix verb
  if ! conda=$(command -v micromamba || command -v mamba || command -v conda); then
    say "Notice: without micromamba, mamba or conda, the tests on Ray, AWS, GCP and Kubernetes are skipped"
    return
  fi
  for list in tests/beds/*.conda; do
    [[ $list != *.slow.conda || ${CLUSTERHOST_TEST_SLOW-} ]] || continue
    prefix=$tools/$(basename "${list%%.*}")
    cmp -s "$list" "$prefix/wanted" && continue
    say "Installing $list"
    verb=$([[ -d $prefix/conda-meta ]] && echo install || echo create)
    "$conda" "$verb" -y -q -p "$prefix" --override-channels -c conda-forge --file "$list"
    cp "$list" "$prefix/wanted"
  done
}

install_test_beds() {
  local packages
  mapfile -t packages < <(grep -hvE '^(#|$)' tests/beds/*.apt)
  install_packages "${build_packages[@]}" "${packages[@]}" \
    catch2 python3-pytest python3-pytest-timeout python3-pytest-xdist python3-yaml
  make_environments
}
