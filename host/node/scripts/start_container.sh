# shellcheck shell=bash
# start_container ENGINE NAME CLUSTER IMAGE DETECT_SHM_SIZE DETECT_RUNTIME OPTIONS [SOURCE TARGET]...
# OPTIONS is the user's shell text. To those it adds what Ray would.
engine=$1 name=$2 cluster=$3 image=$4 options=() added=() home=''
eval "options=($7"$'\n)' || exit
[[ $5 && $7 != *--shm-size* ]] && while read -r key kb _; do
  [[ $key == MemAvailable: ]] && added+=(--shm-size="$((kb / 3 > 195312500 ? 195312500 : kb / 3))k")
done </proc/meminfo
if [[ $6 && $engine == docker && $7 != *--runtime* ]] && nvidia-smi &>/dev/null; then
  [[ $(docker info -f '{{.Runtimes}}') == *nvidia-container-runtime* ]] && added+=(--runtime=nvidia)
fi
shift 7
while (($#)); do
  [[ $2 == /* || $home ]] || home=$("$engine" run --rm "${options[@]}" --net=host --detach=false \
    --tty=false --entrypoint bash "$image" -c 'echo ~' </dev/null) || exit
  if [[ $2 == /* ]]; then added+=(-v "$1:$2"); else added+=(-v "$1:$home/$2"); fi
  shift 2
done
"$engine" run --rm --name "$name" --label "clusterhost.cluster=$cluster" -d -it "${added[@]}" \
  -e LC_ALL=C.UTF-8 -e LANG=C.UTF-8 "${options[@]}" --net=host "$image" bash
