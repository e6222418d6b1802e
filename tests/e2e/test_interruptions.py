"""Ctrl-C, kill -9, and several clients at once."""
import json
import random
import signal
import time

import pytest

from beds import wait_until
from beds.clusters import sandbox_cluster, static_cluster
from beds.remote import refusal


def sleepers(host):
    return [args for args in host.processes().values() if args == "sleep 300"]


@pytest.mark.parametrize("route", ["libssh2", "openssh"])
def test_ctrl_c_stops_remote_commands_and_up_resumes(fleet, user, route):
    hosts = fleet.add_many(2)
    cluster = static_cluster(user, hosts, ssh_transport=route)
    slow = f"[ -e {cluster.trace}.go ] || sleep 300"
    cluster.config["setup_commands"] = [cluster.mark("first"), slow]
    up = cluster.start("up", "-y")
    wait_until(lambda: all(map(sleepers, hosts)), "the commands")
    up.send_signal(signal.SIGINT)
    assert up.wait() == 130
    assert f"Left running: {hosts[0].address}, {hosts[1].address}" in up.stderr.read()
    wait_until(lambda: not any(map(sleepers, hosts)), "the commands to end")
    assert cluster.ids(status="up-to-date") == []

    cluster.release()
    cluster.up()
    assert cluster.ran() == {host.address: ["first", "start"] for host in hosts}


@pytest.mark.parametrize("how", ["up", "time limit", "exec", "task setup", "task run"])
def test_a_process_group_that_a_command_makes_ends_with_it(fleet, user, how):
    host = fleet.add()
    cluster = static_cluster(user, [host])
    command = "setsid sleep 301 & timeout 600 timeout 500 sleep 300; true"
    if how in ("up", "time limit"):
        cluster.config["setup_commands"] = [command]
    else:
        cluster.up()
    if how == "time limit":
        cluster.config["command_timeout_s"] = 5
        assert "was stopped" in cluster.up(status=1).stderr
    else:
        task = {"setup": command, "run": "true"} if how == "task setup" else {"run": command}
        client = cluster.start(*{"up": ["up", "-y"], "exec": ["exec", command]}.get(
            how, ["run", user.write(task, "task.yaml")]))
        wait_until(lambda: sleepers(host), "the command")
        client.send_signal(signal.SIGINT)
        assert client.wait() == 130
    wait_until(lambda: not sleepers(host), "the command to end")
    assert "sleep 301" in host.processes().values()


@pytest.mark.parametrize("wrapper", ["", "timeout 60"])
def test_after_kill_9_the_next_up_does_not_overlap_the_orphan(fleet, user, wrapper):
    cluster = static_cluster(user, [fleet.add()])
    # It ignores SIGTERM, and fails if another of it is still there.
    step = f"flock -n ~/busy bash -c 'trap \"\" TERM; {cluster.mark('began')}; sleep 2'"
    cluster.config["setup_commands"] = [f"{wrapper} {step} || exit"]
    up = cluster.start("up", "-y")
    cluster.await_mark("began")
    up.kill()
    cluster.up()
    assert list(cluster.ran().values()) == [["began", "began", "start"]]


@pytest.mark.parametrize("second", ["up", "down"])
def test_the_second_client_says_who_holds_the_cluster(fleet, make_user, second):
    hosts = fleet.add_many(2)
    cluster, other = (static_cluster(make_user(), hosts) for _ in range(2))
    cluster.config["setup_commands"] = [cluster.held("setup")]
    other.config = cluster.config
    up = cluster.start("up", "-y")
    cluster.await_mark("setup", 2)
    error = other.run(second, "-y", "--lock-timeout", 0, status=1).stderr
    assert "held by `clusterhost up`" in error and f"pid {up.pid}" in error

    patient = other.start(second, "-y", "--lock-timeout", 60)
    while "waiting for the cluster" not in (line := patient.stderr.readline()):
        assert line
    cluster.release()
    assert (up.wait(), patient.wait()) == (0, 0)
    assert cluster.ran() == {host.address: ["setup", "start"] for host in hosts}
    assert len(cluster.nodes()) == (2 if second == "up" else 0)


@pytest.mark.parametrize("seed", range(3))
def test_racing_ups_leave_one_head(sandbox, seed):
    file, pause = sandbox.file, random.Random(seed)
    ups = []
    for _ in range(3):
        ups.append(sandbox.user.start("up", "-y", "--lock-timeout", 60, file))
        time.sleep(pause.uniform(0, 0.005))
    reports = [up.communicate()[1] for up in ups]
    assert 0 in [up.returncode for up in ups], reports
    assert len(sandbox.ids(kind="head")) == 1, reports
    assert len(sandbox.ids()) == len(sandbox.ids(status="up-to-date")) == 4, reports
    ran = sandbox.ran()
    assert all(ran[node] == ["setup1", "setup2", "start"] for node in sandbox.ids()), (ran, reports)


def test_racing_ups_on_static_hosts(fleet, make_user):
    hosts = fleet.add_many(3)
    cluster = static_cluster(make_user(), hosts)
    file = cluster.file
    ups = [make_user().start("up", "-y", "--lock-timeout", 60, file) for _ in range(2)]
    reports = [up.communicate()[1] for up in ups]
    assert [up.returncode for up in ups] == [0, 0], reports
    assert cluster.ran() == {host.address: ["start"] for host in hosts}


@pytest.mark.parametrize("command", ["up", "down"])
def test_killed_at_any_step_nothing_leaks_or_doubles(sandbox, command):
    """Kills the client after each of its provider calls and reports in turn."""
    for lines in range(4, 40, 4) if command == "up" else range(5, 14, 2):
        if command == "down":
            sandbox.up()
        client = sandbox.start(command, "-y", "-v")
        for _ in range(lines):
            client.stderr.readline()
        client.kill()
        client.wait()
        if command == "up":
            sandbox.up()
            assert len(sandbox.ids()) == len(sandbox.ids(status="up-to-date")) == 4
        sandbox.down()
        assert not list((sandbox.user.home / ".local/share").rglob("node.json"))


def test_a_launch_stays_in_the_journal_for_as_long_as_it_is_retried(sandbox, service):
    sandbox.config["provider"] = service.provider
    service.faults["launch"] = lambda request: refusal("throttled", max_tries=100)
    client = sandbox.start("up", "-y")
    (entry,) = wait_until(lambda: list(sandbox.user.home.rglob("launches/*.json")), "the entry")
    first = json.loads(entry.read_text())["sent"]
    wait_until(lambda: json.loads(entry.read_text())["sent"] > first, "its renewal")
    del service.faults["launch"]
    assert client.wait() == 0


def test_up_starts_what_an_interrupted_down_has_stopped(sandbox):
    sandbox.config["stop_commands"] = [sandbox.held("stop")]
    sandbox.up()
    down = sandbox.start("down", "-y")
    sandbox.await_mark("stop", 3)
    down.kill()
    down.wait()
    stopped = [node for node, marks in sandbox.ran().items() if "stop" in marks]
    sandbox.release()
    sandbox.up()
    assert sandbox.ran() == {node: ["start"] for node in stopped}


def test_damaged_local_state_is_no_obstacle(sandbox):
    sandbox.up()
    (launches,) = (sandbox.user.home / ".local/state").rglob("launches")
    (launches / "broken.json").write_bytes(b"\xff{")
    assert sandbox.plan() == []
    sandbox.down()
    assert sandbox.nodes() == []


def test_down_settles_a_launch_that_the_service_has_yet_to_carry_out(service, user):
    """Its listings never lag, so the provider has no `find`."""
    service.can = {"connect": True}
    cluster = sandbox_cluster(user)
    cluster.config["provider"] = service.provider

    def stall(request):
        up.kill()
        up.wait()
        del service.faults["launch"]
        return refusal("unavailable")

    service.faults["launch"] = stall
    up = cluster.start("up", "-y")
    wait_until(lambda: service.called("launch") and "launch" not in service.faults, "the launch")
    cluster.down()
    stalled, repeated = service.called("launch")
    assert repeated["token"] == stalled["token"]
    assert service.called("terminate") == [{"ids": ["n1"]}] and not service.nodes
