cluster_name: folders-demo
max_workers: 2

provider:
  type: folders

available_node_types:
  head:
    node_config: {}
  worker:
    node_config: {}
    min_workers: 2
    max_workers: 2
head_node_type: head

setup_commands:
  - echo "set up $CLUSTERHOST_NODE_ID" > ~/setup.txt
