ray-node-status: update-failed
clusterhost-was-ready: "no"
