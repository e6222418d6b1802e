"""The habits of Ray's Python providers that could leak a machine or remove the wrong one."""
import json
import os
import shutil
import signal
import subprocess

import pytest

from beds import wait_until
from beds.bridge import has_ended, read_until, toy_fixture  # noqa: F401


def test_only_the_clusters_own_nodes_are_touched(toy):
    toy.use("Racing", hosts=2, workers=1)
    strangers = {
        "other": {"ray-cluster-name": "other", "ray-node-type": "head"},
        "disguised": {"ray-cluster-name": "b", "ray-node-name": "ray-test-head"},
        "similar": {"ray-node-name": "ray-test-2-worker", "ray-node-type": "worker"},
        "nameless": {"ray-node-type": "worker", "ray-user-node-type": "worker"},
        "bare": {},
    }
    for name, tags in strangers.items():
        toy.add_machine(name, tags)
    before = toy.machines()
    assert "left alone: bare, nameless\n" in toy.up().stderr
    assert len(toy.nodes()) == 2
    # Ray itself sets no tag for the cluster.
    toy.add_machine("rays", {"ray-node-name": "ray-test-worker", "ray-node-type": "worker"})
    toy.down()
    assert toy.machines() == before


def test_a_node_whose_id_has_passed_to_a_stranger_is_left_alone(toy):
    toy.use("Plain", hosts=2, workers=1)
    toy.config["stop_commands"] = [toy.held("stop")]
    toy.up()
    (worker,) = toy.ids(kind="worker")
    down = toy.start("down", "-y")
    toy.await_mark("stop")
    toy.add_machine(worker, {"ray-cluster-name": "other", "ray-node-type": "worker"})
    toy.release()
    assert down.wait() == 0 and list(toy.machines()) == [worker]


def test_a_deletion_that_outlives_down_spares_an_id_that_has_passed_on(toy):
    toy.use("SlowToDelete", hosts=0)
    for name in "n1", "n2", "n3":
        toy.add_machine(name, {"ray-node-name": "ray-test-worker"})
    toy.hold("delete")
    down = toy.start("down", "-y")
    pid = toy.await_call("delete")
    read_until(down, "to terminate nodes")
    down.send_signal(signal.SIGINT)
    down.wait()
    toy.add_machine("n2", {"ray-cluster-name": "other"})
    toy.let_go("delete")
    wait_until(lambda: has_ended(pid), "the provider's Python to end")
    assert list(toy.machines()) == ["n2"]


def test_it_is_constructed_once_and_never_finalized(toy):
    toy.use("Finalized")
    toy.run("validate")
    assert toy.calls() == []
    toy.up()
    assert toy.calls("construct") == ["construct"]
    (toy.cloud / "broken").touch()
    assert "Finalized() called sys.exit('no licence')" in toy.run("status", status=1).stderr
    assert len(toy.machines()) == 1 and toy.calls("terminate") == []


def test_creation_may_outlast_any_call(toy):
    toy.use("Plain")
    toy.user.env["CLUSTERHOST_PLUGIN_TIMEOUT"] = "5"
    toy.hold("create")
    up = toy.start("up", "-y", "-v")
    for _ in range(12):  # The host's pauses between these add up to more than the limit.
        read_until(up, "ray: launch")
    toy.let_go("create")
    up.communicate()
    assert up.returncode == 0 and len(toy.machines()) == len(toy.calls("create")) == 1


def interrupt_launch(toy, number):
    """Returns the id of the process that the launch goes on in."""
    toy.use("Plain", hosts=2)
    toy.hold("create")
    up = toy.start("up", "-y", start_new_session=True)
    pid = toy.await_call("create")
    os.killpg(up.pid, number)
    up.wait()
    assert [node["state"] for node in toy.nodes()] == ["pending"]
    return pid


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_down_waits_for_an_interrupted_launch_and_removes_its_node(toy, number):
    pid = interrupt_launch(toy, number)
    down = toy.start("down", "-y")
    read_until(down, "waiting for an earlier launch")
    assert down.poll() is None
    toy.let_go("create")
    assert "is down: 1 terminated" in down.communicate()[0]
    assert toy.machines() == {} and len(toy.calls("terminate")) == 1
    wait_until(lambda: has_ended(pid), "the provider's Python to end")


def test_up_takes_the_node_of_an_interrupted_launch(toy):
    interrupt_launch(toy, signal.SIGKILL)
    up = toy.start("up", "-y")
    read_until(up, "booting")
    toy.let_go("create")
    assert "vanished" not in up.communicate()[1]
    assert up.returncode == 0 and len(toy.machines()) == len(toy.calls("create")) == 1


def test_down_fails_while_a_launch_that_was_cut_short_may_deliver(toy):
    pid = interrupt_launch(toy, signal.SIGKILL)
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: has_ended(pid), "the provider's Python to end")
    down = toy.down(status=1)
    assert "cut short" in down.stderr and "is down" not in down.stdout
    toy.config["boot_timeout_s"] = 1
    wait_until(lambda: toy.nodes() == [], "the launch to be given up")
    toy.down()


def test_a_crash_in_a_launch_is_not_followed_by_a_second_launch(toy):
    toy.use("Crashing")
    up = toy.start("up", "-y")
    read_until(up, "ended during \"launch\" (status 7)")
    read_until(up, "cut short")
    assert toy.calls("create") == ["create"]


def test_a_node_that_is_listed_late_is_waited_for(toy):
    (host,) = toy.use("Lagging", listing_lag_s=600)
    up = toy.start("up", "-y")
    read_until(up, "waiting for Lagging to create")
    toy.add_machine("late", json.loads((toy.cloud / "order").read_text()), host.address)
    assert "head late" in up.communicate()[0] and toy.calls("create") == ["create"]


def test_a_launch_that_fails_halfway_keeps_its_nodes_and_its_secrets(toy):
    toy.use("Partial", hosts=3, workers=2, api_key="hunter2hunter2")
    said = toy.up("-v", status=1).stderr
    assert "Partial.create_node raised RuntimeError: refused" in said
    assert "constructed with" in said and "hunter2" not in said
    assert [node["status"] for node in toy.nodes()] == ["up-to-date"] * 2
    assert "may still come" in toy.down(status=1).stderr and toy.machines() == {}


def test_a_node_that_cannot_be_told_from_a_strangers_is_named_and_not_repeated(toy):
    toy.use("Untagged", hosts=2)
    said = toy.up(status=1).stderr
    (made,) = toy.machines()
    assert f"may have made {made}" in said
    assert made in toy.down(status=1).stderr and toy.calls("terminate") == []


@pytest.mark.parametrize("name", ["Forgetful", "Guessing"])
def test_tags_that_the_provider_forgets_are_remembered(toy, name):
    toy.use(name, hosts=2, workers=1)
    toy.up()
    assert [node["status"] for node in toy.nodes()] == ["up-to-date"] * 2
    assert toy.plan() == []
    toy.down()
    assert toy.machines() == {}


def test_they_are_remembered_although_the_disk_fills_up_during_the_launch(toy):
    toy.use("Forgetful")
    state = toy.user.home / ".local/state"
    state.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", state], check=True)
    try:
        toy.hold("create")
        up = toy.start("up", "-y")
        toy.await_call("create")
        subprocess.run(f"cat /dev/zero >{state}/all", shell=True, stderr=subprocess.DEVNULL)
        toy.let_go("create")
        up.communicate()
        assert len(toy.machines()) == 1
        assert "1 terminated" in toy.down().stdout and toy.machines() == {}
    finally:
        subprocess.run(["umount", "-l", state], check=True)


def test_the_id_that_a_launch_returned_means_nothing_in_another_place(toy, scratch):
    toy.use("Forgetful")
    toy.hold("create")
    up = toy.start("up", "-y", start_new_session=True)
    pid = toy.await_call("create")
    os.killpg(up.pid, signal.SIGKILL)
    toy.let_go("create")
    wait_until(lambda: has_ended(pid), "the launch")
    west = shutil.copytree(toy.cloud, scratch / "west")
    toy.provider["cloud"] = str(west)
    toy.config["boot_timeout_s"] = 1
    wait_until(lambda: toy.down(status=None).returncode == 0, "the launch to be given up")
    assert list((west / "nodes").iterdir())
    toy.provider["cloud"] = str(toy.cloud)
    toy.down()
    assert toy.machines() == {}


@pytest.mark.parametrize("way", ["pool", "thread"])
def test_down_waits_for_deletion_in_threads(toy, way):
    toy.use("Threaded", deletes_in=way)
    toy.up()
    head = toy.head()
    toy.hold("disk")
    down = toy.start("down", "-y", "-v")
    toy.await_call("disk")
    read_until(down, "ray: terminate")
    for _ in range(3):
        read_until(down, "ray: list")
    toy.let_go("disk")
    assert "is down" in down.communicate()[0]
    assert toy.calls()[-2:] == [f"disk-gone {head}", "cleanup"]


def test_a_deletion_outlives_a_killed_down(toy):
    toy.use("Threaded", deletes_in="pool")
    toy.up()
    toy.hold("disk")
    down = toy.start("down", "-y", start_new_session=True)
    toy.await_call("disk")
    os.killpg(down.pid, signal.SIGKILL)
    down.wait()
    toy.let_go("disk")
    wait_until(lambda: toy.calls("disk-gone"), "the deletion")


def test_a_deletion_that_fails_in_a_thread_fails_down(toy):
    toy.use("Stubborn")
    toy.up()
    assert "protected" in toy.down(status=1).stderr
    assert [node["state"] for node in toy.nodes()] == ["failed"]


def test_batches_have_their_limit_and_stopped_nodes_are_owned_up_to(toy):
    toy.use("Batched", hosts=0)
    for number in range(3):
        toy.add_machine(f"n{number}", {"ray-node-name": "ray-test-worker"})
    said = toy.down("--purge", status=1).stderr
    assert "only stops nodes" in said and "cannot purge" in said
    assert toy.calls("batch") == ["batch 2", "batch 1"]


def test_an_address_lookup_that_never_ends_holds_nothing_up(toy):
    toy.use("SlowAddress", hosts=0)
    toy.user.env["CLUSTERHOST_PLUGIN_TIMEOUT"] = "8"
    toy.add_machine("n1", {"ray-node-name": "ray-test-worker"})
    toy.hold("address")
    toy.down()
    assert toy.machines() == {} and toy.calls("address") == ["address"]


def test_a_listing_that_never_ends_is_no_empty_cluster(toy):
    toy.use("Silent", hosts=0)
    toy.user.env["CLUSTERHOST_PLUGIN_TIMEOUT"] = "4"
    down = toy.down(status=1)
    assert "is down" not in down.stdout and "list" in down.stderr
