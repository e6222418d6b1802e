"""Full disks, cut networks, kills at random moments, and what must stay secret."""
import os
import random
import stat
import subprocess
import time

import pytest

from beds import full_disk, wait_until
from beds.bare import add_script
from beds.bridge import toy_fixture  # noqa: F401
from beds.clusters import Queue, sandbox_cluster, static_cluster
from beds.fleet import ip, make_key
from beds.remote import refusal


def stall_copies(host):
    """After a megabyte, so that a fault cannot come too late."""
    add_script(host.home / "slow", '{ stdbuf -o0 head -c 1M; sleep 300; } | ~/rsync "$@"')
    host.run("cp /usr/bin/rsync . && mount --bind slow /usr/bin/rsync")


def test_with_a_full_disk_nothing_is_launched_unrecorded_and_down_still_works(sandbox):
    state = sandbox.user.home / ".local/state"
    with full_disk(state):
        assert "No space left on device" in sandbox.up(status=1).stderr
        assert sandbox.nodes() == []
    sandbox.up()
    with full_disk(state):
        sandbox.down()
        assert sandbox.nodes() == []


def test_a_full_disk_does_not_lock_down_out_of_a_head_that_it_has_never_met(toy):
    (head,) = toy.use("Plain")
    toy.config["stop_commands"] = ["touch ~/stopped"]
    toy.up()
    toy.lose_local_state()
    with full_disk(toy.user.home / ".local/state"):
        toy.down()
    assert (head.home / "stopped").exists()


@pytest.mark.parametrize("client", ["libssh2", "openssh"])
def test_a_full_disk_lets_no_other_machine_pass_for_the_head(toy, client):
    (head,) = toy.use("Plain")
    toy.config["auth"]["ssh_transport"] = client
    toy.up()
    make_key(head.dir / "host_key")
    head.reboot()
    toy.lose_local_state()
    with full_disk(toy.user.home / ".local/state"):
        toy.run("exec", "touch ran", status=1)
    assert not (head.home / "ran").exists()


def test_a_result_that_cannot_be_written_is_no_success(sandbox):
    with open("/dev/full", "w") as full:
        assert sandbox.start("status", "--json", stdout=full).wait() == 1


def test_a_nodes_full_disk_fails_up_and_the_next_up_mends_it(fleet, user):
    host = fleet.add()
    user.write("x" * 100_000, "data/big")
    cluster = static_cluster(user, [host])
    cluster.config["file_mounts"] = {"~/data": "./data"}
    host.run("mkdir data && mount -t tmpfs -o size=4k tmpfs data")
    assert "No space left on device" in cluster.up(status=1).stderr
    assert cluster.ids(status="up-to-date") == []
    host.run("umount data")
    cluster.up()
    assert (host.home / "data/big").stat().st_size == 100_000


def test_a_copys_reason_is_shown_although_it_comes_late(fleet, user, scratch):
    (scratch / "bin").mkdir()
    add_script(scratch / "bin/rsync",
               'exec 3>&1; said=$(/usr/bin/rsync "$@" 2>&1 >&3); sleep 1; echo "$said" >&2')
    host = fleet.add(path=[scratch / "bin"])
    user.write("x" * 100_000, "data/big")
    cluster = static_cluster(user, [host])
    cluster.config["file_mounts"] = {"~/data": "./data"}
    host.run("mkdir data && mount -t tmpfs -o size=4k tmpfs data")
    assert "No space left on device" in cluster.up(status=1).stderr


def test_down_on_a_full_disk_keeps_the_users_keys(fleet, user):
    host = fleet.add()
    host.run("cp .ssh/authorized_keys . && mount -t tmpfs -o size=8k tmpfs .ssh"
             " && mv authorized_keys .ssh")
    cluster = static_cluster(user, [host])
    cluster.up()
    host.run("cat /dev/zero >.ssh/filler 2>/dev/null", check=False)
    cluster.down(status=None)
    assert fleet.public_key in host.run("cat .ssh/authorized_keys")
    assert host.run("ls .ssh").split() == ["authorized_keys", "filler"]


@pytest.mark.parametrize("during", ["command", "transfer"])
def test_a_cut_network_is_a_failure_and_up_resumes(fleet, user, during):
    head, worker = hosts = fleet.add_many(2)
    cluster = static_cluster(user, hosts, ssh_connect_timeout_s=1)
    cluster.config["worker_setup_commands"] = [cluster.held("setup")]
    if during == "transfer":
        user.write("", "data/big").write_bytes(random.Random(1).randbytes(3_000_000))
        cluster.config["file_mounts"] = {"~/data": "./data"}
        stall_copies(worker)
    up = cluster.start("up", "-y")
    if during == "transfer":
        wait_until(lambda: list(worker.home.glob("data/.big.*")), "the transfer")
    else:
        cluster.await_mark("setup")
    ip(f"link set {worker.link} down")
    error = up.communicate()[1]
    assert up.returncode == 1 and f"1 node failed ({worker.address})" in error, error

    ip(f"link set {worker.link} up")
    worker.run("umount -l /usr/bin/rsync 2>/dev/null", check=False)
    assert cluster.ids(status="up-to-date") == [head.address]
    cluster.release()
    cluster.up()
    assert cluster.ran()[worker.address][-2:] == ["setup", "start"]
    if during == "transfer":
        assert (worker.home / "data/big").read_bytes() == (user.cwd / "data/big").read_bytes()


@pytest.mark.parametrize("copy", ["lost", "outdated"])
def test_half_a_copy_is_not_taken_for_the_whole(fleet, user, copy):
    host = fleet.add()
    cluster = static_cluster(user, [host])
    cluster.config["file_mounts"] = {"~/data": "./data"}
    user.write("first", "data/a")
    big = user.cwd / "data/big"
    big.write_bytes(whole := random.Random(1).randbytes(3_000_000))
    cluster.up()
    if copy == "lost":
        host.run("rm -r data")
    else:
        user.write("second", "data/a")
        big.write_bytes(whole[::-1])
    stall_copies(host)
    up = cluster.start("up", "-y")
    wait_until(lambda: list(host.home.glob("data/.big.*")), "the transfer")
    up.kill()
    up.wait()
    host.run("umount -l /usr/bin/rsync")

    user.write("first", "data/a")
    big.write_bytes(whole)
    cluster.up()
    assert (host.home / "data/a").read_text() == "first"
    assert (host.home / "data/big").read_bytes() == whole


@pytest.mark.parametrize("seed", range(2))
def test_kill_9_at_random_moments_on_ssh_hosts(fleet, user, seed):
    hosts, chance = fleet.add_many(3), random.Random(seed)
    cluster = static_cluster(user, hosts)
    cluster.config["worker_start_commands"] = ["setsid sleep 300 &"]
    began = time.monotonic()
    cluster.up()
    span = time.monotonic() - began
    for _ in range(8):
        client = cluster.start(chance.choice(["up", "down"]), "-y")
        time.sleep(chance.uniform(0, span))
        client.kill()
        client.wait()
    cluster.up()
    assert cluster.ids(status="up-to-date") == [host.address for host in hosts]
    cluster.down()
    assert cluster.nodes() == []
    assert not any("sleep 300" in host.processes().values() for host in hosts)


def test_every_file_of_local_state_may_be_damaged(fleet, user):
    cluster = static_cluster(user, fleet.add_many(2))
    user.write("a", "code/a.py")
    cluster.config["file_mounts"] = {"~/code": "./code"}
    cluster.up()
    files = [path for path in user.home.rglob("*") if path.is_file()]
    assert files
    for path in files:
        path.write_bytes(b"\xff{\0")
    assert cluster.plan() == []
    cluster.down()


def test_a_missing_temporary_directory_is_named(user):
    user.env["TMPDIR"] = "/no/such/place"
    assert "/no/such/place" in user.run("plugin", "info", "local", status=1).stderr


def test_secrets_reach_no_log_no_process_list_and_no_file_that_others_can_read(fleet, user):
    head, worker = hosts = fleet.add_many(2)
    secret = user.env["POOL_TOKEN"] = "hush-" + os.urandom(8).hex()
    cluster = static_cluster(user, hosts)
    cluster.config.update(head_node_type="boss", max_workers=1)
    Queue(cluster)
    cluster.config["available_node_types"] = {
        "boss": {"node_config": {"api_key": secret}}, "cpu": {"min_workers": 0}}
    cluster.config["provider"]["password"] = secret
    cluster.config["autoscaler"]["copy_credentials"] = ["POOL_TOKEN"]

    up, seen = cluster.start("up", "-y", "-v", stderr=subprocess.STDOUT), ""
    while up.poll() is None:
        seen += subprocess.check_output(["ps", "-ewwo", "args"], text=True, errors="replace")
    assert up.returncode == 0 and "clusterhost" in seen
    cluster.config["available_node_types"]["boss"]["node_config"]["api_key"] += "2"
    for command in (["plan"], ["status"], ["logs"], ["monitor", "--no-follow"],
                    ["validate", "--json"]):
        done = cluster.run(*command, "-v")
        seen += done.stdout + done.stderr
    assert secret not in seen + up.stdout.read()

    def holds_it(path):
        try:
            return path.is_file() and secret.encode() in path.read_bytes()
        except FileNotFoundError:  # One of the autoscaler's temporary files.
            return False

    holders = [path for home in (user.home, head.home) for path in home.rglob("*")
               if holds_it(path)]
    assert holders
    for path in holders:
        shut = [not part.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
                for part in (path, *path.parents) if head.home in part.parents]
        assert any(shut), path


def test_a_node_cannot_forge_our_lines(sandbox):
    forged = "worker n1: ready"
    sandbox.config["head_setup_commands"] = [
        f"printf 'clusterhost-ends\\n\\r\\033[2K{forged}\\n{forged}\\n'; exit 1"]
    done = sandbox.up("-v", status=1)
    said = done.stderr + sandbox.run("logs").stdout
    assert forged in said and "\033" not in said
    assert not any(line.startswith(forged) for line in said.splitlines())


def test_a_stopped_node_survives_a_start_that_fails(user, service):
    def becomes(state):
        def change(request):
            for id in request["ids"]:
                service.nodes[id]["state"] = state
            return {"failures": {}}
        return change

    service.can.update(stop=True, keep_stopped=True)
    service.stop, service.start = becomes("stopped"), becomes("running")
    cluster = sandbox_cluster(user)
    cluster.config["provider"] = service.provider
    cluster.up()
    head, workers = cluster.head(), service.workers()
    cluster.down()

    service.faults["start"] = lambda _: refusal("capacity", "no room in the zone", max_tries=1)
    assert "no room in the zone" in cluster.up(status=1).stderr
    assert sorted(service.nodes) == sorted([head, *workers])

    # A new head is lost after the workers were started, and the run takes back its launches.
    def start_and_lose_the_head(request):
        for node in service.nodes.values():
            if node["id"] not in workers:
                node["state"] = "failed"

    del service.nodes[head]
    service.faults["start"] = start_and_lose_the_head
    service.boot = lambda node, _: node.update(state="pending")
    cluster.up(status=1)
    assert service.called("start")[-1]["ids"] and sorted(service.nodes) == workers


def test_a_host_key_belongs_to_the_node_and_not_to_its_address(user, make_user, service, fleet):
    host = fleet.add()
    service.can, service.boot = {}, lambda node, _: node.update(internal_ip=host.address)
    cluster = static_cluster(user, [host])
    cluster.config.update(provider=service.provider, max_workers=0)
    cluster.up()

    make_key(host.dir / "host_key")
    host.reboot()
    stranger = make_user()
    service.install(stranger)
    for client in (user, stranger):
        assert "has changed" in client.run("exec", cluster.file, "true", status=1).stderr
    cluster.down()
    cluster.up()
    stranger.run("exec", cluster.file, "true")
