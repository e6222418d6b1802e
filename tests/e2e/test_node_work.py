"""Work on a node ends with its client, and belongs to one cluster and one edition of the files."""
import json
import shutil
import signal

import pytest

from beds import wait_until
from beds.bare import add_script
from beds.clusters import Queue, static_cluster
from beds.containers import IMAGES, Engine, make_root
from beds.fleet import SYSTEM_PATH

PROGRAM = "~/.clusterhost/bin/clusterhost"


def runs(host, command):
    return any(args.startswith(command) for args in host.processes().values())


def test_a_suspended_client_loses_its_steps(fleet, user):
    head, _ = hosts = fleet.add_many(2)
    cluster = static_cluster(user, hosts)
    cluster.config["setup_commands"] = [f"[ -e {cluster.trace}.go ] || sleep 300"]
    up = cluster.start("up", "-y")
    wait_until(lambda: all(runs(host, "sleep 300") for host in hosts), "the commands")
    up.send_signal(signal.SIGSTOP)
    wait_until(lambda: head.run("flock -n .clusterhost/nodes/*/*/lock echo free", check=False),
               "the lock to run out", every=0.5)
    wait_until(lambda: not any(runs(host, "sleep 300") for host in hosts), "the commands to end",
               every=0.5)
    cluster.release()
    up.send_signal(signal.SIGCONT)
    assert up.wait() == 1 and cluster.ran() == {}


def test_a_copy_from_the_head_ends_with_the_client(fleet, user):
    head, worker = hosts = fleet.add_many(2)
    worker.hide_from_client()
    add_script(worker.home / "stalled", "cat >/dev/null")
    worker.run("mount --bind stalled /usr/bin/rsync")
    cluster = static_cluster(user, hosts)
    cluster.config["file_mounts"] = {"~/f": str(user.write("file", "single"))}
    up = cluster.start("up", "-y")
    wait_until(lambda: runs(worker, "cat"), "the copy")
    up.kill()
    wait_until(lambda: not runs(head, "rsync") and not runs(worker, "cat"), "it to end", every=0.2)


def test_a_killed_down_does_not_take_the_container_from_the_next_up(fleet, user, scratch):
    (scratch / "bin").mkdir()
    host = fleet.add(path=[scratch / "bin"])
    engine = Engine("docker", host, make_root(scratch))
    cluster = static_cluster(user, [host])
    cluster.config.update(
        docker={"image": IMAGES[0], "container_name": "work", "pull_before_run": False},
        head_start_commands=["touch started"])
    cluster.up()
    add_script(scratch / "bin/docker", 'if [ "$1" = stop ] && mkdir ~/once; then'
               f' {cluster.held("stop")}; fi; {shutil.which("docker", path=SYSTEM_PATH)} "$@"')
    down = cluster.start("down", "-y")
    cluster.await_mark("stop")
    down.kill()
    cluster.up()
    cluster.release()
    wait_until(lambda: not runs(host, f"/bin/sh {scratch}/bin/docker"), "the removal to end")
    cluster.exec("test -e started")
    assert cluster.plan() == []
    engine.close()


def test_a_node_with_a_full_disk_is_stopped_and_cleared(fleet, user):
    host = fleet.add()
    host.run("mkdir -p .clusterhost/nodes && mount -t tmpfs -o size=64k tmpfs .clusterhost/nodes")
    cluster = static_cluster(user, [host])
    cluster.config["stop_commands"] = [cluster.mark("stop")]
    cluster.up()
    host.run("cd .clusterhost/nodes; cat /dev/zero 2>/dev/null >>$(echo */*/log)", check=False)
    cluster.down()
    assert cluster.ran() == {host.address: ["start", "stop"]}
    assert host.run("find .clusterhost/nodes -name record -o -name 'cluster_key*'") == ""


def test_a_long_lived_autoscale_passes_on_the_mounts_as_they_are_now(fleet, user):
    head, worker = hosts = fleet.add_many(2)
    worker.hide_from_client()
    cluster = static_cluster(user, hosts)
    user.write("first", "data/a")
    cluster.config.update(file_mounts={"~/data": "./data"}, file_mounts_sync_continuously=True)
    cluster.up("--no-autoscaler")
    cluster.start("autoscale")
    for text in ("second", "third"):
        user.write(text, "data/a")
        wait_until(lambda: (worker.home / "data/a").read_text() == text, text, every=0.2)


@pytest.fixture
def neighbours(fleet, make_user, scratch):
    """Two clusters, each of one head, in one home."""
    clusters = []
    for name, head in zip(("one", "two"), fleet.add_many(2, home=scratch / "shared")):
        cluster = static_cluster(make_user(), [head])
        Queue(cluster)
        cluster.config.update(
            cluster_name=name, head_node_type=name,
            available_node_types={name: {"node_config": {}}},
            head_start_commands=["tail -n 1 ~/ray_bootstrap_config.yaml >/tmp/given-to-ray"])
        cluster.config["autoscaler"]["enabled"] = True
        cluster.host = head
        clusters.append(cluster)
    return clusters


def nodes_seen_from(cluster):
    said = cluster.host.run(f"{PROGRAM} --json status ~/clusterhost.yaml")
    return [node["id"] for node in json.loads(said)["nodes"]]


def test_in_a_shared_home_each_head_acts_on_its_own_cluster(neighbours):
    one, two = neighbours
    one.up()
    two.up()
    for cluster in neighbours:
        assert nodes_seen_from(cluster) == [cluster.host.address]
    two.down()
    assert nodes_seen_from(one) == [one.host.address]


def test_in_a_shared_home_a_head_without_a_file_does_not_take_anothers(neighbours):
    one, two = neighbours
    one.up()
    two.up("--no-autoscaler")
    said = two.host.run(f"{PROGRAM} down -y ~/clusterhost.yaml 2>&1; echo status $?")
    assert "several clusters share this home" in said and "status 2" in said
    assert one.ids() == [one.host.address]


def test_in_a_shared_home_each_ray_keeps_its_own_node_types(neighbours):
    one, two = neighbours
    one.up("--no-autoscaler")
    first = one.host.run("cat ray_bootstrap_config.yaml")
    two.up("--no-autoscaler")
    assert one.host.run("cat ray_bootstrap_config.yaml") == first
    for cluster in neighbours:
        given = json.loads(cluster.host.run("cat /tmp/given-to-ray"))
        assert list(given["available_node_types"]) == [cluster.config["cluster_name"]]
