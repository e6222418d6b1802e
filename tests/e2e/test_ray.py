"""Real Ray on real SSH hosts."""
import shutil

import pytest

from beds import json_among, ray, wait_until
from beds.clusters import static_cluster

ON_EACH_NODE = """
import json, socket, ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

ray.init(address="auto", logging_level="ERROR")
where = ray.remote(lambda: socket.gethostname())
nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"]]
tasks = [where.options(scheduling_strategy=On(node, soft=False)).remote() for node in nodes]
print(json.dumps(sorted(ray.get(tasks))))
"""

OCCUPY = """
import sys, ray

ray.init(address="auto", logging_level="ERROR")

@ray.remote(num_cpus=1)
class Tenant:
    def ready(self):
        return True

resources = {"node:" + sys.argv[1]: 0.01}
ray.get(Tenant.options(resources=resources, name="t", lifetime="detached").remote().ready.remote())
"""


def ray_cluster(user, hosts):
    for host in hosts:
        ray.install(host)
    cluster = static_cluster(user, hosts)
    del cluster.config["head_start_commands"], cluster.config["worker_start_commands"]
    cluster.config["head_start_ray_commands"] = ray.head_commands()
    cluster.config["worker_start_ray_commands"] = ray.worker_commands()
    return cluster


def hosts_that_run_tasks(cluster):
    return json_among(cluster.exec("python -", input=ON_EACH_NODE))


def test_an_ordinary_ray_file(fleet, user):
    hosts = fleet.add_many(4)
    cluster = ray_cluster(user, hosts)
    cluster.up()
    assert hosts_that_run_tasks(cluster) == sorted(host.name for host in hosts)
    # Ray's own autoscaler is alive on our file, and only reports.
    wait_until(lambda: "Active:" in cluster.exec("ray status"), "ray status")
    assert "readonly" in (hosts[0].home / "ray_bootstrap_config.yaml").read_text()

    daemons = [ray.daemons(host) for host in hosts]
    assert [len(pids) for pids in daemons] == [2, 1, 1, 1]
    cluster.up()
    assert [ray.daemons(host) for host in hosts] == daemons

    shutil.rmtree(user.home / ".local")
    assert cluster.ids(status="up-to-date") == [host.address for host in hosts]
    cluster.down()
    assert [ray.processes(host) for host in hosts] == [{}] * 4


@pytest.mark.long
def test_idle_workers_go_first_and_the_rest_rejoin_a_restarted_head(fleet, user):
    head, idle, busy = hosts = fleet.add_many(3)
    cluster = ray_cluster(user, hosts)
    cluster.up()
    cluster.exec(f"python - {busy.address}", input=OCCUPY)
    cluster.config.update(min_workers=1, max_workers=1)
    cluster.up()
    assert cluster.ids(kind="worker") == [busy.address] and ray.processes(idle) == {}

    cluster.config["head_setup_commands"] = ["true"]
    cluster.up()
    assert hosts_that_run_tasks(cluster) == sorted([head.name, busy.name])
