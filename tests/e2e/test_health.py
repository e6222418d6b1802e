"""Whether a node's service lives: what `status` shows of that, and what `plan` and `up` do."""
import shutil
import time

import pytest

from beds import wait_until
from beds.bare import add_script
from beds.clusters import static_cluster
from beds.containers import IMAGES, Engine, make_root

RUNS = "test -e ~/running || { echo nobody is there; exit 3; }"


def health(cluster):
    return [node["health"] for node in cluster.nodes()]


def reasons(cluster):
    return {action["node"]: action["reason"] for action in cluster.plan()}


@pytest.fixture
def hosts(fleet):
    return fleet.add_many(2)


@pytest.fixture
def cluster(user, hosts):
    cluster = static_cluster(user, hosts)
    for kind in ("head", "worker"):
        cluster.config[f"{kind}_start_commands"].append("touch ~/running")
        cluster.config[f"{kind}_health_command"] = RUNS
    return cluster


@pytest.mark.parametrize("fate", ["reboot", "dead service", "dead head service"])
def test_what_befalls_a_ready_node_while_another_sets_up_is_mended(cluster, hosts, fleet, fate):
    head, worker = hosts
    slow = fleet.add()
    (slow.home / "wait").touch()
    cluster.config["provider"]["worker_ips"].append(slow.address)
    cluster.config["worker_setup_commands"] = ["while test -e ~/wait; do sleep 0.1; done"]
    up = cluster.start("up", "-y")
    wait_until(lambda: any(node["id"] == worker.address and node["status"] == "up-to-date"
                           for node in cluster.nodes()), "the quick worker", every=0.3)
    victim = head if fate == "dead head service" else worker
    (victim.home / "running").unlink()
    if fate == "reboot":
        victim.reboot()
    time.sleep(3)  # What was seen just now is not looked at again.
    (slow.home / "wait").unlink()
    assert up.wait() == 0
    assert health(cluster) == ["ok"] * 3 and cluster.plan() == []


def test_a_dead_service_is_shown_and_started_again(cluster, hosts):
    head, worker = hosts
    assert "there is no head" in cluster.run("status", "--check", status=1).stderr
    cluster.up()
    cluster.ran()
    assert health(cluster) == ["ok", "ok"] and cluster.plan() == []
    cluster.run("status", "--check")

    (worker.home / "running").unlink()
    why = "worker_health_command exits with status 3: nobody is there"
    nodes = cluster.user.json("status", cluster.file, "--check", status=1)["nodes"]
    assert [(node["health"], node["reason"]) for node in nodes] == [("ok", None), ("failing", why)]
    shown = cluster.run("status")
    assert "failing" in shown.stdout and why in shown.stderr
    assert reasons(cluster) == {worker.address: f"its service is dead: {why}"}

    assert why in cluster.up("--no-restart", status=1).stderr and cluster.ran() == {}
    cluster.up()
    assert cluster.ran() == {worker.address: ["start"]} and health(cluster) == ["ok", "ok"]

    # A worker above the minimum does not count.
    (worker.home / "running").unlink()
    cluster.config["min_workers"] = 0
    cluster.run("status", "--check")
    (head.home / "running").unlink()
    assert "the head is failing" in cluster.run("status", "--check", status=1).stderr


@pytest.mark.parametrize("command, why", [
    ("no-such-program", "cannot be run"),
    ("sleep 987 & yes", "did not finish in 1 s"),
])
def test_a_check_that_cannot_tell_restarts_nothing(cluster, hosts, command, why):
    cluster.up()
    cluster.ran()
    cluster.config.update(head_health_command=command,
                          command_timeout_s=1 if "1 s" in why else 9)
    nodes = cluster.user.json("status", cluster.file, "--check", status=1)["nodes"]
    assert nodes[0]["health"] == "unknown" and why in nodes[0]["reason"]
    assert "cannot tell whether head" in cluster.up().stderr and cluster.ran() == {}
    assert not {"sleep 987", "yes"} & set(hosts[0].processes().values())


def test_up_waits_for_a_slow_service_and_fails_once_on_a_dead_one(cluster, hosts):
    head, worker = hosts
    cluster.config["head_start_commands"][1] = "(sleep 0.5; touch ~/running) &"
    cluster.up()
    cluster.ran()
    (worker.home / "running").unlink()
    cluster.config["worker_start_commands"][1] = "true"
    cluster.config["command_timeout_s"] = 2
    assert "its service is dead 2 s after the start commands" in cluster.up(status=1).stderr
    assert cluster.ran() == {worker.address: ["start"]}
    node = cluster.nodes()[1]
    assert (node["status"], node["health"]) == ("update-failed", "failing")
    assert "nobody is there" in node["reason"]


def test_without_a_check_health_is_unknown_until_a_reboot(user, hosts):
    cluster = static_cluster(user, hosts)
    cluster.up()
    assert health(cluster) == ["unknown", "unknown"]
    cluster.run("status", "--check")
    hosts[1].reboot()
    assert "it rebooted" in cluster.run("status", "--check", status=1).stderr


def test_a_failed_node_has_a_reason_on_any_computer(make_user, hosts):
    cluster = static_cluster(make_user(), hosts)
    cluster.config["worker_setup_commands"] = ["echo no space left; exit 7"]
    cluster.up(status=1)
    colleague = static_cluster(make_user(), hosts)
    head, worker = colleague.nodes()
    assert head["reason"] is None
    assert "worker_setup_commands[0] failed with exit status 7" in worker["reason"]
    cluster.config["worker_setup_commands"] = []
    cluster.up()
    assert colleague.nodes()[1]["reason"] is None


def test_status_says_that_there_is_no_head(sandbox):
    sandbox.up()
    (machine,) = sandbox.user.home.glob(f".local/share/clusterhost/sandbox/*/{sandbox.head()}")
    shutil.rmtree(machine)
    assert "The cluster has no head" in sandbox.run("status").stdout


def fake_ray(directory):
    """A `ray start` whose daemons only sleep, under a parent that never reaps them."""
    directory.mkdir()
    for name in ("raylet", "gcs_server"):
        (directory / name).write_text("#!/bin/bash\nread -t 300 <> <(:)\n")
        (directory / name).chmod(0o755)
    add_script(directory / "ray", f"""
        (
            {directory}/gcs_server --gcs_server_port=6379 & echo $! >~/gcs_server
            {directory}/raylet --gcs-address=localhost:6379 & echo $! >~/raylet
            exec sleep 300
        ) >/dev/null 2>&1 &""")
    return directory


def test_only_our_own_living_daemons_count(fleet, user, scratch):
    programs = fake_ray(scratch / "bin")
    host = fleet.add(path=[programs])
    cluster = static_cluster(user, [host])
    cluster.config["head_start_commands"] = ["cd /; A='b c' ray start \\\n --head # mine"]
    cluster.up()
    assert health(cluster) == ["ok"]

    def run_beside(variables, port):
        host.run(f"{variables} setsid gcs_server --gcs_server_port={port} &>/dev/null &")
        wait_until(lambda: f"={port}" in str(host.processes()), "the other daemon")

    host.run("kill -STOP $(<gcs_server)")
    assert health(cluster) == ["failing"]
    host.run("kill -KILL $(<gcs_server)")
    wait_until(lambda: "Z" in host.run("ps -o s= $(<gcs_server)"), "a zombie")
    run_beside("", 6380)
    run_beside(f"HOME=/another CLUSTERHOST_NODE_ID={host.address}", 6381)
    run_beside("CLUSTERHOST_NODE_ID=another", 6379)
    assert reasons(cluster)[host.address] == "its service is dead: Ray's gcs_server is not running"

    # Somebody may have started ours again by hand.
    run_beside("", "6379 by=hand")
    assert health(cluster) == ["unknown"] and cluster.plan() == []


def test_the_check_runs_in_the_container(fleet, user, scratch):
    engine = Engine("docker", fleet.add(), make_root(scratch))
    try:
        cluster = static_cluster(user, [engine.host])
        cluster.config.update(
            docker={"image": IMAGES[0], "container_name": "work", "pull_before_run": False},
            head_start_commands=["touch ~/running"], head_health_command=RUNS)
        cluster.up()
        assert health(cluster) == ["ok"] and not (engine.host.home / "running").exists()
        cluster.exec("rm ~/running")
        assert "nobody is there" in reasons(cluster)[engine.host.address]

        # At this port only a look from inside can tell that the daemons are ours.
        programs = fake_ray(scratch / "bin")
        cluster.config["docker"]["run_options"] = [f"-v {programs}:{programs}"]
        cluster.config.update(head_health_command=None,
                              head_start_commands=[f"{programs}/ray start --head --port=$PORT"])
        cluster.up()
        assert health(cluster) == ["ok"]
        cluster.exec("kill -KILL $(<raylet)")
        wait_until(lambda: health(cluster) == ["failing"], "the raylet's end")
    finally:
        engine.close()


def test_a_node_that_an_interrupted_down_has_stopped_does_not_pass(user, hosts):
    cluster = static_cluster(user, hosts)
    cluster.config["stop_commands"] = [cluster.held("stopping")]
    cluster.up()
    down = cluster.start("down", "-y")
    cluster.await_mark("stopping")
    down.terminate()
    down.wait()
    assert "has been stopped" in cluster.run("status", "--check", status=1).stderr
    cluster.release()


def test_json_names_a_dead_host(cluster, hosts):
    cluster.up()
    hosts[1].power_off()
    cluster.config["auth"]["ssh_connect_timeout_s"] = 1
    for command in ("up", "down"):
        failures = cluster.user.json(command, "-y", cluster.file, status=1)["failures"]
        assert [failure["node"] for failure in failures] == [hosts[1].address]
