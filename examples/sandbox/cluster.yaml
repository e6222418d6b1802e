# A cluster on this computer. Each node is a directory, a loopback address and its processes.
cluster_name: demo
provider:
  type: local
  sandbox: true

head_node_type: head
available_node_types:
  head:
    node_config: {}
  worker:
    node_config: {}
    min_workers: 2
    max_workers: 2

file_mounts:
  ~/app: ./app

setup_commands:
  - mkdir -p ~/results
head_start_commands:
  - echo head >~/role
worker_start_commands:
  - echo "worker of $CLUSTERHOST_HEAD_IP" >~/role
  - sleep 3600 &  # A daemon, which `down` ends.
