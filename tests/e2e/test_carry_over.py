"""What a release made works with this build, and the other way round. See scripts/carry-over."""
import os
import shutil
from pathlib import Path

import pytest

from beds import wait_until
from beds.aws import aws_fixture  # noqa: F401
from beds.aws import cluster as aws_file
from beds.clusters import Queue, TestCluster, has_daemon, static_cluster
from beds.jobs import Jobs
from beds.providers import cluster_file, mock_machines
from beds.user import BUILD

RELEASED = Path(os.environ["CLUSTERHOST_TEST_RELEASED_BUILD"]).resolve()

both_ways = pytest.mark.parametrize(
    "maker, successor", [(RELEASED, BUILD), (BUILD, RELEASED)], ids=["upgrade", "older-client"])


@pytest.fixture(params=["sandbox", "static", "aws"])
def cluster(request, user):
    """A head with an autoscaler, and from one to three workers of type cpu."""
    if request.param == "sandbox":
        cluster = request.getfixturevalue("sandbox")
    elif request.param == "static":
        cluster = static_cluster(user, request.getfixturevalue("fleet").add_many(4))
    else:
        request.getfixturevalue("aws")
        cluster = TestCluster(user, aws_file())
    machine = aws_file()["available_node_types"]["lead"] if request.param == "aws" else {}
    cluster.queue = Queue(cluster)
    cluster.config.update(
        head_node_type="boss", max_workers=3, setup_commands=[cluster.mark("setup")],
        file_mounts={"~/code": str(user.write("as sent\n", "code/text").parent)},
        available_node_types={
            "boss": {"node_config": {}, **machine},
            "cpu": {"node_config": {}, **machine, "resources": {"CPU": 2}, "min_workers": 1,
                    "max_workers": 3}})
    return cluster


@both_ways
def test_a_cluster_and_its_autoscaler_carry_over(cluster, maker, successor):
    cluster.user.install(maker)
    cluster.up()
    made = cluster.nodes()
    cluster.ran()

    # The head still runs its maker's copy.
    cluster.user.install(successor)
    facts = ("id", "kind", "type", "state", "status", "internal_ip")
    assert [[node[fact] for fact in facts] for node in cluster.nodes()] == [
        [node[fact] for fact in facts] for node in made]
    assert cluster.plan() == [] and cluster.autoscaler()["alive"] is True
    assert cluster.exec("-A", "cat code/text").count("as sent") == 2
    cluster.run("scale", "-y", "cpu=2")
    scaled = cluster.ids(kind="worker")
    cluster.queue.set(3, CPU=2)
    (added,) = set(cluster.await_workers(3)) - set(scaled)
    cluster.queue.set()
    assert not {node["id"] for node in made} & set(cluster.ran())

    nodes = cluster.ids()
    cluster.up()
    assert cluster.ids(status="up-to-date") == nodes and cluster.ran() == {}
    cluster.queue.set(idle=[added])
    assert cluster.await_workers(2) == scaled

    cluster.down()
    assert cluster.nodes() == []


@both_ways
def test_a_colleague_takes_down_what_the_other_build_made(fleet, make_user, maker, successor):
    hosts = fleet.add_many(2)
    cluster = static_cluster(make_user(), hosts)
    cluster.config["head_start_commands"] = [cluster.daemon()]
    cluster.config["worker_start_commands"] = [cluster.daemon()]
    cluster.config["autoscaler"] = {"enabled": True}
    cluster.user.install(maker)
    cluster.user.env["USER"] = "annika"
    cluster.up()

    cluster.user = make_user()
    cluster.user.install(successor)
    cluster.user.env["USER"] = "bob"
    cluster.down()
    assert cluster.nodes() == [] and "clusterhost" not in str(hosts[0].processes())
    for host in hosts:
        assert not has_daemon(host)
        assert (host.home / ".ssh/authorized_keys").read_text().split() == fleet.public_key.split()


def test_a_head_that_the_release_made_can_be_moved(fleet, user):
    head, worker, new_head = fleet.add_many(3)
    cluster = static_cluster(user, [head, worker])
    cluster.config["head_start_commands"] = [cluster.daemon()]
    user.install(RELEASED)
    cluster.up()
    user.install(BUILD)
    cluster.config["provider"]["head_ip"] = new_head.address
    cluster.up()
    assert cluster.ids(status="up-to-date") == [worker.address, new_head.address]
    assert not has_daemon(head)


@pytest.fixture
def jobs(user):
    jobs = Jobs(user, {
        "cluster_name": "unused", "max_workers": 1, "head_node_type": "head",
        "provider": {"type": "local", "sandbox": True},
        "available_node_types": {"head": {}, "worker": {"min_workers": 1}},
    })
    yield jobs
    user.close()
    for machine in jobs.machines(""):
        jobs.kill_processes_of(machine)


@both_ways
def test_running_jobs_carry_over(jobs, maker, successor):
    jobs.user.install(maker)
    lasting, cancelled = (
        jobs.detach(f"echo began; {jobs.held(name)}; echo done") for name in ("lasting", "other"))
    jobs.await_mark("lasting")
    jobs.await_mark("other")
    controller = jobs.controller()["node"]

    jobs.user.install(successor)
    assert [job["state"] for job in jobs.queue()] == ["running"] * 2
    wait_until(lambda: jobs.logs(cancelled) == "began\n", "the log", every=0.3)
    jobs.user.run("jobs", "cancel", cancelled)
    assert jobs.job(cancelled)["state"] == "cancelled"

    # A launch gives the controller the client's copy.
    machines = sorted(jobs.machines())
    assert jobs.launch("echo later").stdout == "3\nlater\n"
    assert sorted(jobs.machines()) == machines and len(machines) == 2
    assert jobs.controller()["node"] == controller
    jobs.release()
    assert jobs.await_state(lasting, "succeeded")["recoveries"] == 0
    assert jobs.logs(lasting) == "began\ndone\n"
    assert sorted(jobs.ran().values()) == [["lasting"], ["other"]]

    jobs.user.run("controller", "down", "-y")
    assert jobs.machines("") == []


def test_a_job_of_the_release_recovers_after_the_upgrade(jobs):
    jobs.user.install(RELEASED)
    id = jobs.detach(f"[ $CLUSTERHOST_JOB_ATTEMPT = 2 ] || {{ {jobs.held('began')}; }}")
    jobs.await_mark("began")
    machines = jobs.machines()
    jobs.user.install(BUILD)
    jobs.launch("true")
    for machine in machines:
        jobs.kill_processes_of(machine)
        shutil.rmtree(machine)
    assert jobs.await_state(id, "succeeded")["recoveries"] == 1 and jobs.machines() == []


@pytest.mark.parametrize("plugin", ["starter", "mock"])
def test_a_plugin_built_with_the_released_sdk_carries_over(user, plugin):
    keys = {"starter": {"directory": str(user.home / "machines")}, "mock": {"style": "cloud"}}
    file = cluster_file(user, {"type": plugin, **keys[plugin]},
                        setup_commands=["echo once >>~/setup"])
    user.install(RELEASED)
    library = RELEASED / f"tests/plugins/{plugin}.so"
    user.run("plugin", "install", library)
    user.run("up", "-y", file)
    machines = mock_machines(user)
    assert len(machines) == 3

    user.install(BUILD)
    assert user.plan(file) == []
    user.run("up", "-y", file)
    assert mock_machines(user) == machines
    assert user.run("exec", file, "-A", "cat ~/setup").stdout.count("once") == 3
    user.run("down", "-y", "--purge", file)
    assert mock_machines(user) == set()
    user.run("plugin", "check", "-y", library, file)
