"""The autoscaler on real SSH hosts with real Ray."""
import pytest

from beds import ray, wait_until
from beds.clusters import static_cluster

NEEDS_THREE_WORKERS = """
import os, socket, sys, time, ray

ray.init(address="auto", logging_level="ERROR")

@ray.remote(num_cpus=1, max_retries=-1)
def work(trace):
    with open(trace, "a") as file:
        print(socket.gethostname(), "working", file=file)
    while not os.path.exists(trace + ".go"):
        time.sleep(0.1)
    return socket.gethostname()

print("finished on", len(set(ray.get([work.remote(sys.argv[1]) for _ in range(3)]))), flush=True)
"""

GROUPS_AND_REQUESTS = """
import sys, ray
from ray.autoscaler.sdk import request_resources

ray.init(address="auto", logging_level="ERROR")
if sys.argv[1] == "group":
    bundles = [{"CPU": 0.1}] * 2
    ray.get(ray.util.placement_group(bundles, strategy="STRICT_SPREAD").ready())
else:
    request_resources(num_cpus=int(sys.argv[1]))
"""


def elastic_cluster(user, hosts):
    for host in hosts:
        ray.install(host)
    cluster = static_cluster(user, hosts)
    del cluster.config["head_start_commands"], cluster.config["worker_start_commands"]
    cluster.config.update(
        head_start_ray_commands=ray.head_commands(cpus=0),
        worker_start_ray_commands=ray.worker_commands(),
        max_workers=len(hosts) - 1,
        idle_timeout_minutes=0.1,
        head_node_type="head",
        available_node_types={"head": {}, "worker": {"min_workers": 0, "resources": {"CPU": 1}}},
    )
    return cluster


def with_ray(hosts):
    return [host for host in hosts if ray.daemons(host)]


def test_ray_gets_workers_loses_one_and_gives_them_back(fleet, user):
    head, *spares = hosts = fleet.add_many(4)
    cluster = elastic_cluster(user, hosts)
    cluster.up()
    assert with_ray(spares) == []
    (head.home / "program.py").write_text(NEEDS_THREE_WORKERS)
    head.run(f"setsid python program.py {cluster.trace} >result 2>&1 </dev/null &")

    wait_until(lambda: cluster.trace.read_text().count("working") == 3, "three workers", 180)
    for pid in ray.processes(spares[0]):
        spares[0].run(f"kill -9 {pid}", check=False)
    wait_until(lambda: cluster.trace.read_text().count("working") == 4, "its replacement", 180)
    cluster.release()
    wait_until(lambda: "finished on 3" in (head.home / "result").read_text(), "the program")
    wait_until(lambda: with_ray(spares) == [], "the workers to leave", 120, every=1)
    cluster.await_workers(0)
    # Ray's own autoscaler was given its usual flag, and only reports.
    assert "readonly" in (head.home / "ray_bootstrap_config.yaml").read_text()
    assert "it has been idle for" in cluster.run("monitor", "--no-follow").stdout

    cluster.trace.with_suffix(".go").unlink()
    head.run(f"setsid python program.py {cluster.trace} >result 2>&1 </dev/null &")
    wait_until(lambda: any(list(host.home.rglob("record")) for host in spares), "a scale-up")
    cluster.down()
    assert [ray.processes(host) for host in hosts] == [{}] * 4 and cluster.nodes() == []
    assert not any("clusterhost" in args for args in head.processes().values())


@pytest.mark.long
def test_placement_groups_and_requests(fleet, user):
    hosts = fleet.add_many(3)
    cluster = elastic_cluster(user, hosts)
    cluster.up()
    cluster.exec("python - group", input=GROUPS_AND_REQUESTS)
    cluster.exec("python - 1", input=GROUPS_AND_REQUESTS)
    kept = cluster.await_workers(1)
    report = cluster.autoscaler()
    assert report["requested"] == [{"resources": {"CPU": 1}, "count": 1}]
    assert cluster.ids(kind="worker") == kept
    cluster.exec("python - 0", input=GROUPS_AND_REQUESTS)
    cluster.await_workers(0)
