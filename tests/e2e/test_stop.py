"""`stop` and `start`, with files that do not keep stopped nodes."""
import shutil

import pytest

from beds import wait_until
from beds.aws import aws_fixture, cluster  # noqa: F401
from beds.clusters import Queue, static_cluster
from beds.terminal import Terminal


def states(cluster):
    return {node["id"]: node["state"] for node in cluster.nodes()}


def test_the_same_nodes_come_back_with_their_disks(sandbox, user):
    assert "no head to start" in sandbox.run("start", "-y", status=1).stderr
    assert "No cluster named" in sandbox.run("stop", "-y").stdout
    (user.cwd / "code").mkdir()
    sandbox.config["file_mounts"] = {"~/code": "code"}
    sandbox.config["stop_commands"] = [sandbox.mark("stop")]
    del sandbox.config["available_node_types"]["gpu"]
    sandbox.up()
    sandbox.run("scale", "-y", "cpu=3")
    ids = sandbox.ids()
    sandbox.exec("-A", "echo mine >~/notes")
    sandbox.ran()

    assert "pass -y" in sandbox.run("stop", status=1).stderr
    stopped = user.json("stop", "-y", sandbox.file)
    assert (sorted(stopped["stopped"]), stopped["terminated"]) == (ids, [])
    assert sandbox.ran() == dict.fromkeys(ids, ["stop"])
    shown = sandbox.run("status")
    assert "the cluster is stopped" in shown.stderr and "`up`" not in shown.stdout
    for flags in ([], ["-A"]):
        assert "clusterhost start" in sandbox.run("exec", *flags, "true", status=1).stderr
    assert "clusterhost start" in sandbox.run("scale", "-y", "cpu=2", status=1).stderr
    assert "left stopped" in sandbox.run("plan").stderr
    assert "pass -y" in sandbox.run("start", status=1).stderr
    assert states(sandbox) == dict.fromkeys(ids, "stopped")

    assert sorted(node["id"] for node in user.json("start", "-y", sandbox.file)["nodes"]) == ids
    assert states(sandbox) == dict.fromkeys(ids, "running")
    assert sandbox.ran() == dict.fromkeys(ids, ["start"])
    assert "up to date" in sandbox.run("start").stdout and sandbox.plan() == []

    # Without the file, the nodes' records have the start commands.
    sandbox.file.unlink()
    user.run("stop", "-y", "test")
    assert "no autoscaler" in user.run("start", "-y", "test").stderr
    assert [marks[-1] for marks in sandbox.ran().values()] == ["start"] * 4
    assert sandbox.plan() == []

    # Neither an edit that would replace the nodes nor a lost mount keeps the disks out of reach.
    sandbox.run("stop", "-y")
    for node_type in sandbox.config["available_node_types"].values():
        node_type["node_config"] = {"size": "huge"}
    shutil.rmtree(user.cwd / "code")
    assert "`up` would replace" in sandbox.run("start", "-y").stderr
    assert states(sandbox) == dict.fromkeys(ids, "running")
    assert sandbox.exec("-A", "cat ~/notes").count("mine") == 4

    # The nodes that `up` has passed over do not come back with their successors.
    sandbox.run("stop", "-y")
    del sandbox.config["file_mounts"]
    sandbox.up()
    sandbox.run("stop", "-y")
    sandbox.run("start", "-y")
    assert sandbox.ids(state="stopped") == ids and len(sandbox.ids(state="running")) == 3
    assert len(user.json("down", "-y", sandbox.file)["terminated"]) == 7


def test_a_cluster_that_is_started_while_down_asks_is_left_alone(sandbox, user):
    sandbox.up()
    sandbox.run("stop", "-y")
    terminal = Terminal(user, "down", "--purge", sandbox.file)
    terminal.expect("Go ahead")
    sandbox.run("start", "-y")
    started = states(sandbox)
    terminal.type("y\n")
    assert terminal.wait() == 1 and "has been started" in terminal.screen
    assert states(sandbox) == started and set(started.values()) == {"running"}


def test_a_start_that_stop_has_overtaken_says_so(sandbox, service):
    def stop(request):
        for id in request["ids"]:
            service.nodes[id]["state"] = "stopped"
        return {"failures": {}}

    service.can["stop"] = True
    service.faults.update(stop=stop, start=stop)
    sandbox.config["provider"] = service.provider
    sandbox.up("--no-autoscaler")
    sandbox.run("stop", "-y")
    assert "told to start, but is stopped" in sandbox.run("start", "-y", status=1).stderr
    assert len(service.called("start")) == 1


@pytest.mark.parametrize("removal", ["stop", "down"])
def test_a_command_that_is_cut_short_says_why(sandbox, removal):
    sandbox.up()
    command = sandbox.start("exec", sandbox.held("running"))
    sandbox.await_mark("running")
    sandbox.run(removal, "-y")
    assert "the command was ended, and head" in command.communicate()[1]
    assert command.returncode == 143


def test_down_asks_again_for_a_head_that_has_come_while_it_asked(sandbox, user):
    sandbox.config["available_node_types"]["cpu"]["min_workers"] = 1
    sandbox.up()
    terminal = Terminal(user, "down", sandbox.file)
    terminal.expect("Go ahead")
    sandbox.config["available_node_types"]["boss"]["node_config"]["size"] = "huge"
    sandbox.up()
    made, head = states(sandbox), sandbox.head()
    terminal.type("y\n")
    terminal.expect(head)
    terminal.type("n\n")
    assert terminal.wait() == 1 and states(sandbox) == made


def test_an_idle_cluster_stops_itself_and_start_brings_its_autoscaler_back(sandbox):
    queue = Queue(sandbox)
    sandbox.config["autoscaler"]["idle_stop_minutes"] = 0.03
    sandbox.config["available_node_types"]["cpu"]["min_workers"] = 1
    sandbox.up()
    ids = sandbox.ids()
    queue.set(idle=ids)
    wait_until(lambda: states(sandbox) == dict.fromkeys(ids, "stopped"), "autostop", 120, every=1)

    queue.set(1, GPU=1)
    sandbox.run("start", "-y")
    sandbox.await_workers(1, type="gpu")
    assert sandbox.exec("echo usable") == "usable\n"
    assert set(ids) < set(sandbox.ids(state="running"))

    sandbox.config["autoscaler"]["idle_down_minutes"] = 5
    assert "exclude each other" in sandbox.run("validate", status=2).stderr


@pytest.mark.parametrize("flags", [[], ["--no-autoscaler"]])
def test_what_scale_asked_for_outlasts_stop_and_start_but_not_up(sandbox, queue, flags):
    sandbox.up(*flags)
    sandbox.run("scale", "-y", "cpu=2")
    for command in ("stop", "start", "start"):
        sandbox.run(command, "-y")
    assert sandbox.autoscaler()["floors"] == {"cpu": 2}
    sandbox.run("stop", "-y")
    sandbox.up()
    assert sandbox.autoscaler()["floors"] == {}


def test_hosts_that_cannot_be_stopped_are_named_and_left_alone(fleet, user):
    hosts = static_cluster(user, fleet.add_many(1))
    hosts.up()
    refusal = user.json("stop", "-y", hosts.file, status=1)
    assert [failure["node"] for failure in refusal["failures"]] == hosts.ids(state="running")
    assert hosts.plan() == []
    hosts.config["autoscaler"] = {"idle_stop_minutes": 5}
    assert "cannot stop" in hosts.run("validate", status=2).stderr


def test_on_ec2_a_spot_worker_is_named_and_a_stranger_is_refused(aws, user, make_user):
    file = cluster(1, worker={"InstanceMarketOptions": {"MarketType": "spot"}})
    path = user.write(file)
    user.run("up", "-y", path)
    head, worker = (next(node["id"] for node in user.nodes(path) if node["kind"] == kind)
                    for kind in ("head", "worker"))
    plan = user.run("stop", path, status=1).stderr
    assert f"terminate  worker {worker}" in plan and "spot machine" in plan and "is lost" in plan
    done = user.json("stop", "-y", path)
    assert (done["stopped"], done["terminated"]) == ([head], [worker])

    stranger = make_user()
    stranger.env["USER"] = "bob"
    aws.sign_in(stranger)
    assert "--take-over" in stranger.run("start", "-y", stranger.write(file), status=1).stderr
    assert aws.instances("running", "pending") == []

    nodes = user.json("start", "-y", path)["nodes"]
    assert [node["status"] for node in nodes] == ["up-to-date"] * 2
    assert head in [node["id"] for node in nodes]
