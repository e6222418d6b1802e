# shellcheck shell=bash
# probe DIR CONTAINER_RUNS STAMP_SYNCED_FILES CHECK_HEALTH MOUNT...: the commands may be empty.
source host/node/scripts/say.sh
dir=~/$1
read -r boot </proc/sys/kernel/random/boot_id
say boot "$boot$CLUSTERHOST_BOOT"
if [[ -e $dir/record ]]; then
  mapfile -t lines <"$dir/record" || exit
  for line in "${lines[@]}"; do say record "$line"; done
else
  for file in /proc/[0-9]*/comm; do
    read -r name 2>/dev/null <"$file" && [[ $name == raylet ]] && say ray runs && break
  done
fi
nodes=("${dir%/*}"/*)
((${#nodes[@]} > 1)) && say home shared
read -r access 2>/dev/null <"$dir/ray/access" && say ray_access "$access"
for file in "$dir"/variables/{envs,secrets}; do
  [[ ! -e $file ]] || while read -r line; do say variable "$line"; done <"$file" || exit
done
read -r holder 2>/dev/null <"$dir/holder" && [[ $holder =~ clusterhost\ (down|stop) ]] &&
  ! flock -sn "$dir/lock" true && say removal yes
[[ -d $dir/autoscaler ]] && say autoscaler exists
[[ -e $dir/cluster_key.pub ]] && read -r key <"$dir/cluster_key.pub" && say key "$key"
[[ -e $dir/failure && ! $dir/record -nt $dir/failure ]] && say failure "$(<"$dir/failure")"
if [[ ! $2 ]] || { eval "$2" && say container runs; }; then
  [[ $4 && -e $dir/record ]] && (eval "$4") 2>/dev/null
fi
[[ $3 ]] && say synced "$(eval "$3" 2>/dev/null)"
[[ -f ~/.ssh/authorized_keys ]] && while read -r line || [[ $line ]]; do
  [[ $line == *' clusterhost-guest:'* ]] && say guest "$line"
done 2>/dev/null <~/.ssh/authorized_keys
index=0
for mount in "${@:5}"; do
  [[ -e $mount ]] || say missing $index
  ((++index))
done
say end end
