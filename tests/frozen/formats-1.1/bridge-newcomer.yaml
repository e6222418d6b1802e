? home/.local/state/clusterhost/plugins/ray/a6c6b935636084a72aea78d457f50533e34c94aa/new.json
: |-
  {"nodes": {"n753202": {"tags": {"clusterhost-launch": "v1-44136fa355b3678a1146ad16f7e8649e94fb4fc2", "clusterhost-life": "68de1f5ab487ffad708e1b3e9462b287", "clusterhost-owner": "root", "ray-cluster-name": "test", "ray-launch-request": "7920807c74969a51e1b0f0e082bbc225", "ray-node-name": "ray-test-head", "ray-node-status": "uninitialized", "ray-node-type": "head", "ray-user-node-type": "head", "ray-launch-config": "44136fa355b3678a1146ad16f7e8649e94fb4fc2"}, "until": @LATER@}}, "version": 1}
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
