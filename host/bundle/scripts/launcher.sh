# shellcheck shell=sh
# A bundle's bin/clusterhost. The library path is an argument of the loader, so no program that is
# started inherits it.
root=$(CDPATH='' cd -P -- "${0%/*}/.." && pwd) || exit
exec "$root/loader/clusterhost" --inhibit-cache --library-path "$root/lib" "$root/libexec/clusterhost" "$@"
