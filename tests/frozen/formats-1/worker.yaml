.clusterhost/claims/@MACHINE@: |
  clusterhost-claim 1 "test"
  4392079932125338
  {"id":"10.77.1.2","peers":["10.77.1.1","10.77.1.2"],"tags":{"clusterhost-launch":"v1-44136fa355b3678a1146ad16f7e8649e94fb4fc2","ray-cluster-name":"test","ray-launch-request":"9af231938f2aa04f7995f053d28f6845","ray-node-name":"ray-test-worker","ray-node-status":"uninitialized","ray-node-type":"worker","ray-user-node-type":"local.cluster.node"}}
  {"tags":{"ray-node-status":"up-to-date"}}
.clusterhost/nodes/test-9f86d081884c/10_77_1_2-c08bfc58868a/record: |
  {"adopting":false,"boot":"@BOOT@","container":null,"head":"10.77.1.1 65b34b534c1781666e153aae22643abb 10.77.1.1 ","initialization":[],"instance":"10.77.1.2 9af231938f2aa04f7995f053d28f6845","mounts":{},"node_config":{},"prepared":"","resources":{"labels":{},"resources":{}},"restart_due":false,"run":"9c0cb16d341f949997009b09db12c58c","setup":["echo set up"],"start":[],"start_count":1,"synced_files":"","version":1}
  ["start","echo follow"]
