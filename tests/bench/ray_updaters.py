"""Sets hosts up with Ray's node updater, and prints the seconds. Runs on a Python that has Ray.

    ray_updaters.py KEY MOUNT ADDRESS...
"""
import os
import sys
import time
import uuid

from ray.autoscaler._private.local.node_provider import LocalNodeProvider
from ray.autoscaler._private.updater import NodeUpdaterThread

key, mount, *addresses = sys.argv[1:]
name = uuid.uuid4().hex  # So that no earlier run's connection or copy is used.
section = {"type": "local", "head_ip": "none", "worker_ips": addresses}
provider = LocalNodeProvider(section, name)
provider.create_node({}, {"ray-node-type": "worker"}, len(addresses))
shared = dict(
    provider_config=section, provider=provider, cluster_name=name, is_head_node=False,
    auth_config={"ssh_user": "root", "ssh_private_key": key}, use_internal_ip=True,
    file_mounts={f"~/{name}": mount}, initialization_commands=[], setup_commands=["true"] * 3,
    ray_start_commands=["true"], runtime_hash=name, file_mounts_contents_hash=None)
updaters = [NodeUpdaterThread(node_id=address, **shared) for address in addresses]

began = time.monotonic()
for step in (NodeUpdaterThread.start, NodeUpdaterThread.join):
    for updater in updaters:
        step(updater)
assert all(updater.exitcode == 0 for updater in updaters)
os.write(1, f"\nseconds {time.monotonic() - began}\n".encode())
