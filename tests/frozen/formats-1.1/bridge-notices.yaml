? home/.local/state/clusterhost/plugins/ray/478118797604565fa2de55302da7f804938a9f97/notices.json
: |-
  {"notices": [{"name": "119f38c8", "count": 2, "began": @NOW@, "head": "ne9c03e", "come": [], "is_own": false}], "version": 1}
? home/.local/state/clusterhost/plugins/ray/a6c6b935636084a72aea78d457f50533e34c94aa/heads.json
: |-
  {"heads": {"ne9c03e 1bc0f1f5e47a23cb3fccfda8ea26172e": null}, "version": 1}
cloud/nodes/ne9c03e: |-
  {"address": "127.0.0.1", "tags": {"ray-cluster-name": "test", "ray-launch-request": "1bc0f1f5e47a23cb3fccfda8ea26172e", "ray-node-name": "ray-test-head", "ray-node-type": "head", "ray-user-node-type": "head", "clusterhost-launching": "119f38c8-2-@NOW_IN_HEX@", "clusterhost-launched": "none"}}
work/cluster.yaml: |
  cluster_name: test
  max_workers: 4
  provider:
    type: external
    module: toy.Deaf
    cloud: ../cloud
    addresses: []
    listing_lag_s: 0
  auth:
    ssh_user: root
    ssh_port: 9
  autoscaler:
    enabled: false
  head_node_type: head
  available_node_types:
    head:
      max_workers: 0
    worker:
      min_workers: 0
