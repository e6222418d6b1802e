? .local/share/clusterhost/sandbox/b522904826ed21ce/n78cfadee/home/.clusterhost/nodes/jobs_controller_root-70778f439cff/n78cfadee-302baf4716d5/controller-28ad6e78/controller.json
: |-
  {"can_stop":true,"cpus":4.0,"file":{"auth":{},"available_node_types":{"controller":{"node_config":{}}},"cluster_name":"jobs-controller-root","head_node_type":"controller","head_setup_commands":[],"head_start_ray_commands":[],"max_workers":0,"provider":{"sandbox":true,"type":"local"},"setup_commands":[],"worker_start_ray_commands":[]},"idle_minutes":10.0,"node":"n78cfadee","version":1}
? .local/share/clusterhost/sandbox/b522904826ed21ce/n78cfadee/home/.clusterhost/nodes/jobs_controller_root-70778f439cff/n78cfadee-302baf4716d5/controller-28ad6e78/jobs.sqlite
: |
  BEGIN TRANSACTION;
  CREATE TABLE jobs (id INTEGER PRIMARY KEY AUTOINCREMENT, over INTEGER NOT NULL DEFAULT 0, job TEXT NOT NULL);
  INSERT INTO "jobs" VALUES(1,1,'{"attempt":1,"cluster":"job-root-c96da569","ended":1798262577,"exit_status":0,"id":1,"lost_zones":[],"name":"cluster","nodes":{"na5825eaa":""},"outcome":"succeeded","output_start":0,"reason":"the command exited with status 0","recoveries":0,"restarts":0,"state":"succeeded","submitted":1798262577}');
  INSERT INTO "jobs" VALUES(2,0,'{"attempt":1,"cluster":"job-root-8add22e9","ended":0,"exit_status":-1,"id":2,"lost_zones":[],"name":"cluster","nodes":{"n6cb27d4f":""},"outcome":"","output_start":0,"reason":"","recoveries":0,"restarts":0,"state":"running","submitted":1798262577}');
  CREATE TABLE retired (at TEXT);
  CREATE INDEX unfinished ON jobs (over);
  DELETE FROM "sqlite_sequence";
  INSERT INTO "sqlite_sequence" VALUES('jobs',2);
  COMMIT;
  PRAGMA user_version = 1;
? .local/share/clusterhost/sandbox/b522904826ed21ce/n78cfadee/home/.clusterhost/nodes/jobs_controller_root-70778f439cff/n78cfadee-302baf4716d5/controller-28ad6e78/jobs/job-root-8add22e9/inputs/order.json
: |-
  {"cluster":"job-root-8add22e9","command":"echo second","file":"\n\"auth\": {}\n\"available_node_types\":\n  \"local.cluster.node\":\n    \"max_workers\": 2\n    \"min_workers\": 0\n    \"node_config\": {}\n    \"resources\": {}\n\"cluster_name\": \"job-root-8add22e9\"\n\"cluster_synced_files\": []\n\"docker\": {}\n\"file_mounts_sync_continuously\": false\n\"head_node_type\": \"local.cluster.node\"\n\"head_setup_commands\": []\n\"head_start_ray_commands\": []\n\"idle_timeout_minutes\": 5\n\"initialization_commands\": []\n\"max_workers\": 2\n\"provider\":\n  \"sandbox\": true\n  \"type\": \"local\"\n\"rsync_exclude\": []\n\"rsync_filter\": []\n\"setup_commands\": []\n\"stop_commands\": []\n\"upscaling_speed\": 1.0\n\"worker_setup_commands\": []\n\"worker_start_ray_commands\": []\n\"file_mounts\":\n","files":{},"max_restarts":0,"name":"cluster","user_key":"","variables":{},"version":1}
? .local/share/clusterhost/sandbox/b522904826ed21ce/n78cfadee/home/.clusterhost/nodes/jobs_controller_root-70778f439cff/n78cfadee-302baf4716d5/controller-28ad6e78/jobs/job-root-c96da569/output.log
: |
  first
? .local/share/clusterhost/sandbox/b522904826ed21ce/n78cfadee/home/.clusterhost/nodes/jobs_controller_root-70778f439cff/n78cfadee-302baf4716d5/record
: |
  {"adopting":false,"boot":"","container":null,"head":"","initialization":[],"instance":"n78cfadee 4e5e0d8f14afd3ed57bd094fa6b21cb7","mounts":{},"node_config":{},"prepared":"v1-974ef81c4cf2a81044c11387946e266b8cbcdf5a","resources":null,"restart_due":false,"run":"","setup":[],"start":[],"start_count":0,"synced_files":"","version":1}
.local/share/clusterhost/sandbox/b522904826ed21ce/n78cfadee/node.json: |-
  {"details":{"boots":0,"mark":"8244372157092699"},"external_ip":"","group":"","group_size":1,"host_index":0,"id":"n78cfadee","internal_ip":"127.27.29.139","outdated":"","reason":"","spot":false,"state":"running","tags":{"clusterhost-launch":"v1-44136fa355b3678a1146ad16f7e8649e94fb4fc2","ray-cluster-name":"jobs-controller-root","ray-launch-request":"4e5e0d8f14afd3ed57bd094fa6b21cb7","ray-node-name":"ray-jobs-controller-root-head","ray-node-status":"up-to-date","ray-node-type":"head","ray-user-node-type":"4cpu_16gb_50disk_sandbox-4"},"version":1,"zone":""}
? .local/share/clusterhost/sandbox/c850dacd3efc0a43/n6cb27d4f/home/.clusterhost/nodes/job_root_8add22e9-0f83127d0d45/n6cb27d4f-f11f5ceeaf75/record
: |
  {"adopting":false,"boot":"","container":null,"head":"","initialization":[],"instance":"n6cb27d4f 233cee0255a5b14eeb3e5f4998c2d15c","mounts":{},"node_config":{},"prepared":"v1-974ef81c4cf2a81044c11387946e266b8cbcdf5a","resources":null,"restart_due":false,"run":"","setup":[],"start":[],"start_count":0,"synced_files":"","version":1}
.local/share/clusterhost/sandbox/c850dacd3efc0a43/n6cb27d4f/node.json: |-
  {"details":{"boots":0,"mark":"5749656255447159"},"external_ip":"","group":"","group_size":1,"host_index":0,"id":"n6cb27d4f","internal_ip":"127.152.103.213","outdated":"","reason":"","spot":false,"state":"running","tags":{"clusterhost-launch":"v1-44136fa355b3678a1146ad16f7e8649e94fb4fc2","ray-cluster-name":"job-root-8add22e9","ray-launch-request":"233cee0255a5b14eeb3e5f4998c2d15c","ray-node-name":"ray-job-root-8add22e9-head","ray-node-status":"up-to-date","ray-node-type":"head","ray-user-node-type":"local.cluster.node"},"version":1,"zone":""}
.local/state/clusterhost/controllers/jobs-controller-root/jobs/job-root-8add22e9: |-
  {"file":"/home/user/cluster.yaml","version":1}
.local/state/clusterhost/controllers/jobs-controller-root/site.json: |-
  {"auth":{},"host":"","provider":{"sandbox":true,"type":"local"},"region":"","version":1}
