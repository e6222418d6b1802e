"""Health with real Ray, and what Ray is told of the cluster."""
import json

import pytest

from beds import ray, wait_until
from beds.clusters import static_cluster

COUNT_NODES = """
import ray

ray.init(address="auto", logging_level="ERROR")
print(sum(node["Alive"] for node in ray.nodes()))
"""

# The head's one CPU is taken, so the task needs a worker.
NEEDS_A_WORKER = """
import ray

ray.init(address="auto")
holder = ray.remote(num_cpus=1)(type("Holder", (), {"ready": lambda self: True})).remote()
ray.get(holder.ready.remote())
print("answer", ray.get(ray.remote(lambda: 42).remote()))
"""


def ray_cluster(user, hosts):
    for host in hosts:
        ray.install(host)
    cluster = static_cluster(user, hosts)
    stop = "! ls /tmp/ray || ray stop --force"
    cluster.config["head_start_commands"] = [stop, ray.head_commands()[1]]
    cluster.config["worker_start_commands"] = [stop, ray.worker_commands()[1]]
    return cluster


@pytest.mark.long
def test_a_dead_gcs_server_is_seen_and_the_workers_rejoin(fleet, user):
    head, worker = hosts = fleet.add_many(2)
    cluster = ray_cluster(user, hosts)
    cluster.up()
    assert [node["health"] for node in cluster.nodes()] == ["ok", "ok"]

    (pid,) = (pid for pid, args in head.processes().items() if "/gcs_server " in args)
    head.run(f"kill -KILL {pid}")
    wait_until(lambda: pid not in head.processes(), "its end")
    assert "the head is failing" in cluster.run("status", "--check", status=1).stderr
    assert [action["reason"] for action in cluster.plan()] == [
        "its service is dead: Ray's gcs_server is not running",
        "it must rejoin the head, which starts anew"]
    cluster.up()
    assert cluster.exec("python -", input=COUNT_NODES).split()[-1] == "2"
    cluster.run("status", "--check")


@pytest.mark.long
def test_ray_does_not_despair_of_demand_that_we_meet(fleet, user):
    """The file gives no resources, and `ray start` names no autoscaling config."""
    head, worker = hosts = fleet.add_many(2)
    cluster = ray_cluster(user, hosts)
    flag = " --autoscaling-config=~/ray_bootstrap_config.yaml"
    cluster.config.update(
        head_start_commands=[ray.head_commands()[1].replace(flag, "")],
        worker_setup_commands=[cluster.held("setup")], min_workers=0, max_workers=1)
    cluster.up()
    (head.home / "program.py").write_text(NEEDS_A_WORKER)
    program = cluster.start("exec", "python -u program.py >said 2>&1")
    cluster.await_mark("setup")
    said = head.home / "said"
    wait_until(lambda: any(words in said.read_text() for words in ("Adding 1", "No available")),
               "Ray's opinion")
    cluster.release()
    assert program.wait() == 0 and "answer 42" in said.read_text()
    assert "No available node types" not in said.read_text()


@pytest.mark.parametrize("before", [None, "# Written by clusterhost (version 1)\n{}\n"])
def test_the_file_for_ray_is_json(fleet, user, before):
    head = fleet.add()
    file = head.home / "ray_bootstrap_config.yaml"
    if before:
        file.write_text(before)
    cluster = static_cluster(user, [head])
    cluster.config.update(head_node_type="a", available_node_types={
        "a": {"resources": {"CPU": 2}, "labels": {"rack": "7"}}})
    cluster.up()
    given = json.loads(file.read_text())["available_node_types"]["a"]
    assert (given["resources"], given["labels"]) == ({"CPU": 2}, {"rack": "7"})
    cluster.up("--restart-only")
    assert not list(head.home.glob("*.before-clusterhost"))
