? .local/state/clusterhost/clusters/test___sandbox__true__type___loc-f0d9b8867c9a/launches/abababababababababababababababab.json
: |-
  {"answered":true,"group_size":1,"nodes":[{"id":"n-unlisted","state":"running","tags":{"ray-cluster-name":"test","ray-node-type":"worker","ray-user-node-type":"cpu"}}],"request":{"avoid_zones":[],"count":1,"node_config":{},"node_type":"cpu","public_keys":[],"tags":{"ray-cluster-name":"test","ray-node-type":"worker","ray-user-node-type":"cpu"},"token":"abababababababababababababababab"},"seen":[],"sent":@NOW@,"version":1}
