cluster_name: pool-demo
max_workers: 2

provider:
  type: pool
  url: http://127.0.0.1:8750

available_node_types:
  head:
    node_config: {size: small}
  worker:
    node_config: {size: large}
    min_workers: 2
    max_workers: 2
head_node_type: head

setup_commands:
  - echo "set up $CLUSTERHOST_NODE_ID" > ~/setup.txt
