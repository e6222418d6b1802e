#!/bin/bash
# Runs a one-node Kubernetes cluster in the current network namespace, until standard input closes.
#
#   k8s.sh STATE_DIR      with etcd, kubelet and kube-* on PATH
#
# It needs root and cgroup v1, and pulls nothing. Its images are localhost/bed/pause:1 (busybox),
# shell:1 (and bash and flock) and node:1 (and rsync). There is no kube-proxy and no DNS.
set -euo pipefail
STATE=$1
IP=10.96.0.1
export KUBECONFIG=$STATE/kubeconfig KUBECACHEDIR=$STATE/kubecache

await() {
  local end=$((SECONDS + 180))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < end)) || { echo "timed out: $*" >&2; return 1; }
    sleep 0.3
  done
}

certificate() { # NAME SUBJECT [OPTION...]
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj "$2" \
    -keyout "pki/$1.key" -out "pki/$1.crt" "${@:3}" 2>/dev/null
}

make_certificates() {
  local signed=(-CA pki/ca.crt -CAkey pki/ca.key -addext basicConstraints=CA:FALSE)
  certificate ca /CN=bed-ca
  certificate server /CN=bed-server "${signed[@]}" -addext "subjectAltName=IP:$IP,DNS:api.bed.test"
  certificate admin /O=system:masters/CN=admin "${signed[@]}"
  openssl ecparam -genkey -name prime256v1 -noout -out pki/accounts.key
}

image() { # NAME [PROGRAM...]: adds the programs to the root, and archives that
  local program
  for program in "${@:2}"; do
    { echo "$program"; ldd "$program" | grep -o '/[^ ]*'; } | xargs cp -L --parents -t images/root
  done
  tar -C images/root -cf images/layer.tar .
  cat >images/config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Env": ["PATH=/usr/bin:/bin"],
            "Cmd": ["/bin/sh", "-c", "trap exit TERM INT; sleep 2147483647 & wait"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum images/layer.tar | cut -c1-64)"]}}
END
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"localhost/bed/$1:1\"]," \
    '"Layers": ["layer.tar"]}]' >images/manifest.json
  tar -C images -cf "images/$1.tar" manifest.json config.json layer.tar
}

make_images() {
  local root=images/root applet
  mkdir -p $root/{bin,etc,root,tmp}
  chmod 1777 $root/tmp
  echo 'root:x:0:0::/root:/bin/sh' >$root/etc/passwd
  echo 'root:x:0:' >$root/etc/group
  cp /bin/busybox $root/bin
  for applet in $(/bin/busybox --list); do
    [ "$applet" = busybox ] || ln -s busybox "$root/bin/$applet"
  done
  image pause
  image shell /bin/bash /usr/bin/flock
  image node /usr/bin/rsync
}

write_settings() {
  cat >kubeconfig <<END
apiVersion: v1
kind: Config
current-context: bed
clusters: [{name: bed, cluster: {server: "https://$IP:6443", certificate-authority: pki/ca.crt}}]
users: [{name: admin, user: {client-certificate: pki/admin.crt, client-key: pki/admin.key}}]
contexts: [{name: bed, context: {cluster: bed, user: admin}}]
END
  cat >cni/10-bed.conflist <<END
{"cniVersion": "1.0.0", "name": "bed", "plugins": [{"type": "bridge", "bridge": "pods0",
  "ipam": {"type": "host-local", "ranges": [[{"subnet": "${IP%.*}.0/24", "gateway": "$IP"}]]}}]}
END
  # Neither daemon asks for a lower OOM score, which would need CAP_SYS_RESOURCE.
  cat >containerd.toml <<END
version = 2
root = "$STATE/containerd"
[plugins."io.containerd.internal.v1.opt"]
  path = "$STATE/containerd-opt"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/bed/pause:1"
  restrict_oom_score_adj = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
  conf_dir = "$STATE/cni"
END
  cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $IP
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
tlsCertFile: $STATE/pki/server.crt
tlsPrivateKeyFile: $STATE/pki/server.key
authentication: {x509: {clientCAFile: $STATE/pki/ca.crt}}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
resolvConf: ""
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
volumeStatsAggPeriod: 2s
END
}

daemon() { "$@" >"log/$1.log" 2>&1 & }

# Runs as pid 1 of the bed's own pid, mount, cgroup, UTS and IPC namespaces.
init() {
  local name pki=$STATE/pki
  hostname bed-node
  mount -t tmpfs tmpfs /run
  mount --bind varlib /var/lib
  mount --bind varlog /var/log
  mount --bind /dev/null /dev/kmsg
  mount --bind /dev/null /etc/resolv.conf
  # The kubelet would set these for the whole machine, so it gets private copies.
  for name in vm/{overcommit_memory,panic_on_oom} \
    kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}; do
    cat "/proc/sys/$name" >"/run/${name##*/}"
    mount --bind "/run/${name##*/}" "/proc/sys/$name"
  done
  umount --lazy /sys/fs/cgroup
  mount -t tmpfs tmpfs /sys/fs/cgroup
  while read -r name _; do
    mkdir "/sys/fs/cgroup/$name"
    mount -t cgroup -o "$name" cgroup "/sys/fs/cgroup/$name"
  done <cgroups
  mount --make-rshared /

  daemon etcd --data-dir /run/etcd --listen-client-urls http://127.0.0.1:2379 \
    --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380
  daemon containerd --config containerd.toml
  daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 \
    --bind-address $IP --advertise-address $IP --service-cluster-ip-range 10.96.255.0/24 \
    --tls-cert-file "$pki/server.crt" --tls-private-key-file "$pki/server.key" \
    --client-ca-file "$pki/ca.crt" --authorization-mode RBAC \
    --service-account-issuer "https://$IP:6443" --service-account-key-file "$pki/accounts.key" \
    --service-account-signing-key-file "$pki/accounts.key" \
    --kubelet-client-certificate "$pki/admin.crt" --kubelet-client-key "$pki/admin.key" \
    --kubelet-certificate-authority "$pki/ca.crt" --kubelet-preferred-address-types InternalIP
  await ctr version
  for name in pause shell node; do ctr -n k8s.io images import "images/$name.tar"; done
  await kubectl get --raw /readyz
  daemon kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --controllers garbagecollector,nodelifecycle,resourcequota,root-ca-cert-publisher,serviceaccount \
    --root-ca-file "$pki/ca.crt"
  daemon kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
  daemon kubelet --config kubelet.yaml --kubeconfig kubeconfig --node-ip $IP \
    --volume-plugin-dir "$STATE/flex"
  wait -n
}

# One in each hierarchy, below the caller's, so that the caller's limits still apply.
make_cgroups() {
  local controller path directory
  while IFS=: read -r _ controller path; do
    case $controller in '' | name=*) continue ;; esac
    directory=/sys/fs/cgroup/$controller${path%/}/${STATE##*/}
    mkdir "$directory"
    echo "$controller $directory" >>cgroups
    if [ "$controller" = cpuset ]; then
      cat "$directory/../cpuset.cpus" >"$directory/cpuset.cpus"
      cat "$directory/../cpuset.mems" >"$directory/cpuset.mems"
    fi
  done </proc/self/cgroup
}

stop() {
  local directory
  # The end of unshare ends the bed's pid 1, and with it every daemon, pod and mount.
  jobs -pr | xargs -r kill -KILL
  while read -r _ directory; do
    await find "$directory" -depth -type d -exec rmdir {} +
  done <cgroups
  ip link del pods0
}

running() { [ -n "$(jobs -pr)" ]; }

settled() {
  running || return 0
  [ -e log/kubelet.log ] || return 1
  [ "$(kubectl get node bed-node \
    -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}')" = True ]
}

cd "$STATE"
if [ $$ = 1 ]; then init; exit; fi

mkdir pki log cni varlib varlog
make_certificates
make_images
write_settings
touch cgroups
ip link add pods0 address 02:00:0a:60:00:01 up type bridge
trap stop EXIT
ip addr add $IP/24 dev pods0
make_cgroups
(
  while read -r _ directory; do echo $BASHPID >"$directory/cgroup.procs"; done <cgroups
  exec unshare --pid --fork --kill-child --mount-proc --cgroup --uts --ipc bash "$0" "$STATE"
) </dev/null >log/init.log 2>&1 &
await settled
running
echo ready
cat >/dev/null
