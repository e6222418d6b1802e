"""Static hosts: never the wrong one is released, and none is forgotten."""
import fcntl
import json
import signal
import subprocess

import pytest

from beds import wait_until
from beds.clusters import static_cluster

DAEMON = "setsid env -i bash -c 'exec -a ours sleep 300' & sleep 0.1"


def is_serving(host):
    return "ours 300" in host.processes().values()


def is_awaiting_lock(host):
    return any(args.startswith("flock -w") for args in host.processes().values())


def claims(host):
    return list(host.home.glob(".clusterhost/claims/*-22"))


def keys(host):
    return (host.home / ".ssh/authorized_keys").read_text()


def serving_cluster(user, hosts):
    cluster = static_cluster(user, hosts, ssh_connect_timeout_s=1)
    cluster.config["head_start_commands"] = cluster.config["worker_start_commands"] = [DAEMON]
    return cluster


def set_life(hosts, life):
    for host in hosts:
        with claims(host)[0].open("a") as claim:
            print(json.dumps({"tags": {"clusterhost-life": life}}), file=claim)


def hold_up_release(host, cluster):
    """The `sleep` with which a release waits for processes lasts until the cluster's `release`."""
    stand_in = host.dir / "sleep"
    stand_in.write_text(
        f"#!/bin/bash\nif [[ $1 == 0.03 ]]; then {cluster.mark('waiting')}\n"
        f"until [ -e {cluster.trace}.go ]; do /tmp/sleep 0.05; done; fi\n"
        'exec -a "${TITLE-sleep}" /tmp/sleep "$@"\n')
    stand_in.chmod(0o755)
    host.run(f"cp /usr/bin/sleep /tmp && mount --bind {stand_in} /usr/bin/sleep")


@pytest.mark.parametrize("fate", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_down_takes_nothing_from_the_next_up(fleet, user, fate):
    head, worker = hosts = fleet.add_many(2)
    cluster = static_cluster(user, hosts)
    cluster.config["worker_start_commands"] = ["TITLE=ours setsid sleep 300 & sleep 0.1"]
    hold_up_release(worker, cluster)
    cluster.up()
    down = cluster.start("down", "-y")
    cluster.await_mark("waiting")
    down.send_signal(fate)
    down.wait()
    assert cluster.ids(state="running") == [head.address]

    up = cluster.start("up", "-y")
    wait_until(lambda: up.poll() is not None or is_awaiting_lock(worker), "up")
    cluster.release()
    assert up.wait() == 0, up.stderr.read()
    assert cluster.ids(state="running", status="up-to-date") == [head.address, worker.address]
    assert is_serving(worker)


def test_a_release_that_a_reboot_cut_short_is_finished_by_the_next_down(fleet, user):
    host = fleet.add()
    cluster = serving_cluster(user, [host])
    cluster.up()
    hold_up_release(host, cluster)
    down = cluster.start("down", "-y")
    cluster.await_mark("waiting")
    down.kill()
    host.reboot()
    assert cluster.ids(state="failed") == [host.address]
    cluster.down()
    assert host.is_free()


def test_a_release_that_has_not_begun_dies_with_its_down(fleet, user):
    head, worker = hosts = fleet.add_many(2)
    cluster = serving_cluster(user, hosts)
    cluster.up()
    with (worker.home / f".clusterhost/release-{claims(worker)[0].name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        down = cluster.start("down", "-y", "--workers-only")
        wait_until(lambda: is_awaiting_lock(worker), "the release")
        down.kill()
        down.wait()
        cluster.up()
    wait_until(lambda: not is_awaiting_lock(worker), "the release to get its turn")
    assert subprocess.run(["flock", lock.name, "true"]).returncode == 0
    assert cluster.ids(state="running", status="up-to-date") == [head.address, worker.address]
    assert is_serving(worker)


def test_a_namesakes_head_is_seen_through_a_shared_worker_and_needs_take_over(fleet, make_user):
    first_head, second_head, shared = fleet.add_many(3)
    first = serving_cluster(make_user(), [first_head, shared])
    second = serving_cluster(make_user(), [second_head, shared])
    first.user.env["USER"], second.user.env["USER"] = "ana", "bo"
    first.up()
    for command in (second.up, second.down):
        error = command(status=1).stderr
        assert "ana" in error and "--take-over" in error
        assert is_serving(first_head) and is_serving(shared) and not claims(second_head)

    second.up("--take-over")
    assert second.ids(status="up-to-date") == [second_head.address, shared.address]
    assert not claims(first_head) and not is_serving(first_head)


@pytest.mark.parametrize("first_head_answers", [True, False])
def test_a_cluster_with_its_own_head_leaves_a_namesake_alone(fleet, make_user, first_head_answers):
    first_head, second_head, shared = fleet.add_many(3)
    first = serving_cluster(make_user(), [first_head, shared])
    second = serving_cluster(make_user(), [second_head])
    first.up()
    second.up()
    set_life([first_head, shared], "a1")
    set_life([second_head], "b2")
    before = keys(shared), claims(shared)[0].read_text()
    if not first_head_answers:
        first_head.power_off()

    second.config["provider"]["worker_ips"] = [shared.address]
    assert second.ids() == [second_head.address]
    assert f'{shared.address} is held by another cluster "test"' in second.up(status=1).stderr
    second.config["min_workers"] = 0
    second.up()
    second.down()
    assert not claims(second_head) and claims(first_head) and is_serving(shared)
    assert (keys(shared), claims(shared)[0].read_text()) == before


def test_a_headless_worker_of_an_earlier_life_is_still_removed(fleet, user):
    head, worker = hosts = fleet.add_many(2)
    cluster = serving_cluster(user, hosts)
    cluster.up()
    set_life([worker], "0ddba11")
    assert cluster.ids() == [head.address, worker.address]
    cluster.down()
    assert not claims(worker) and not is_serving(worker)


@pytest.mark.parametrize("old_head", ["answers", "is dead"])
def test_the_head_moves_to_a_new_host(fleet, user, old_head):
    old, new, worker = fleet.add_many(3)
    cluster = serving_cluster(user, [old, worker])
    cluster.up()
    if old_head == "is dead":
        old.power_off()
    cluster.config["provider"]["head_ip"] = new.address
    cluster.up()
    assert cluster.ids(status="up-to-date") == [new.address, worker.address]
    assert keys(worker).count("clusterhost:") == 1
    assert bool(claims(old)) == (old.address in cluster.ids()) == (old_head == "is dead")


@pytest.mark.parametrize("obstacle", ["unreachable", "held by", "not writable"])
def test_the_head_stays_if_its_new_host_cannot_be_had(fleet, make_user, obstacle):
    old, new, worker = fleet.add_many(3)
    cluster = serving_cluster(make_user(), [old, worker])
    cluster.up()
    if obstacle == "unreachable":
        new.power_off()
    elif obstacle == "held by":
        static_cluster(make_user(), [new]).up("-n", "other")
    else:
        new.run("mount --bind -o ro ~ ~")
    cluster.config["provider"]["head_ip"] = new.address
    for error in (cluster.run("plan", status=1).stderr, cluster.up(status=1).stderr):
        assert new.address in error and obstacle in error
    assert claims(old) and is_serving(old)


def test_a_worker_stays_if_its_new_host_is_dead(fleet, user):
    head, old, new, sound = fleet.add_many(4)
    cluster = serving_cluster(user, [head, old])
    cluster.up()
    new.power_off()
    cluster.config["provider"]["worker_ips"] = [new.address]
    assert f"{new.address} is unreachable" in cluster.up(status=1).stderr
    assert is_serving(old)

    cluster.config["provider"]["worker_ips"].append(sound.address)
    cluster.up(status=1)
    assert is_serving(sound) and not is_serving(old)


def test_nodes_are_no_obstacle_to_their_own_replacements(fleet, make_user):
    head, worker, busy = fleet.add_many(3)
    static_cluster(make_user(), [busy]).up("-n", "other")
    cluster = serving_cluster(make_user(), [head, worker, busy])
    cluster.config["head_node_type"] = "boss"
    types = {"boss": {"node_config": {}}, "cpu": {"node_config": {}, "min_workers": 1}}
    cluster.config["available_node_types"] = types
    cluster.up()
    types["boss"]["node_config"] = types["cpu"]["node_config"] = {"edition": 2}
    assert cluster.verbs() == [("replace", head.address), ("replace", worker.address)]
    cluster.up()
    assert cluster.plan() == []


@pytest.mark.parametrize("leaves", ["before up", "before down", "after down"])
def test_a_dead_host_that_left_the_file_is_named_until_it_is_cleared(fleet, make_user, leaves):
    head, dead, alive = fleet.add_many(3)
    cluster = serving_cluster(make_user(), [head, dead, alive])
    cluster.up()
    dead.power_off()
    if leaves == "after down":
        cluster.down(status=1)
    cluster.config["provider"]["worker_ips"].remove(dead.address)
    if leaves == "before up":
        cluster.up()
    for _ in range(2):
        error = cluster.down(status=1).stderr
        assert dead.address in error and "forget_hosts" in error
        assert not claims(head) and not claims(alive)
        cluster.user = make_user()

    dead.power_on()
    cluster.down()
    assert not claims(dead) and "clusterhost:" not in keys(dead)
    dead.power_off()
    assert cluster.nodes() == []


def test_a_host_that_is_gone_for_good_can_be_forgotten(fleet, user):
    head, dead = hosts = fleet.add_many(2)
    cluster = serving_cluster(user, hosts)
    cluster.up()
    dead.power_off()
    cluster.down(status=1)
    provider = cluster.config["provider"]
    provider["forget_hosts"] = [dead.address]
    assert "the file still uses it" in cluster.down(status=2).stderr
    provider["worker_ips"] = []
    cluster.down()
    del provider["forget_hosts"]
    assert cluster.nodes() == []


def test_a_host_that_was_cleared_or_never_answered_is_not_missed(fleet, user):
    head, worker, spare, absent = hosts = fleet.add_many(4)
    absent.power_off()
    cluster = serving_cluster(user, hosts)
    cluster.config["min_workers"] = 1
    cluster.up()
    cluster.config["provider"]["worker_ips"] = []
    del cluster.config["min_workers"]
    cluster.up()
    worker.power_off()
    spare.power_off()
    assert cluster.ids() == [head.address]
    cluster.down()


def test_a_key_that_cannot_be_withdrawn_fails_down(fleet, user):
    head, spare = hosts = fleet.add_many(2)
    cluster = serving_cluster(user, hosts)
    cluster.config["min_workers"] = 0
    cluster.up()
    spare.run("mount --bind -o ro .ssh .ssh")
    error = cluster.down(status=1).stderr
    assert "cannot withdraw the cluster key" in error and spare.address in error
    assert not claims(head)

    spare.run("umount .ssh")
    cluster.config["provider"]["worker_ips"] = []
    cluster.down()
    assert keys(spare) == keys(head) == fleet.public_key + "\n"


@pytest.mark.parametrize("rebooted", [False, True])
def test_renamed_hosts_keep_their_own_claims_in_a_shared_home(fleet, make_user, rebooted):
    head = fleet.add()
    worker, spare = fleet.add_many(2, home=head.home)
    cluster = serving_cluster(make_user(), [head, worker])
    cluster.up()
    for host in (head, worker, spare):
        if rebooted:
            host.reboot()
        host.run(f"hostname {host.name}.lab.example")
    assert cluster.ids() == [head.address, worker.address]
    refused = static_cluster(make_user(), [worker]).up("-n", "other", status=1)
    assert 'held by the cluster "test"' in refused.stderr

    neighbour = serving_cluster(make_user(), [spare])
    neighbour.config["cluster_name"] = "neighbour"
    neighbour.up()
    cluster.down()
    assert not is_serving(head) and not is_serving(worker) and is_serving(spare)
    assert [claim.name.split("-")[0] for claim in claims(head)] == [f"{spare.name}.lab.example"]


def test_a_host_whose_home_has_been_moved_does_not_pass_for_released(fleet, user):
    host = fleet.add()
    cluster = static_cluster(user, [host])
    cluster.up()
    start_up = host.home / ".bashrc"
    before = start_up.read_text()
    start_up.write_text(before + "export HOME=/tmp\n")
    host.cut_connections()
    assert "sets HOME to /tmp" in cluster.down(status=1).stderr
    start_up.write_text(before)
    host.cut_connections()
    cluster.down()
    assert host.is_free()
