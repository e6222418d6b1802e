"""`scale` while a background `up` or an autoscaler is at work."""
import fcntl
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

import pytest

from beds import wait_until
from beds.clusters import Queue, sandbox_cluster
from beds.remote import Service
from beds.terminal import Terminal


def await_background_up(cluster):
    """It is the one process that names the user's file."""
    file = bytes(cluster.file)

    def names_file(process):
        with suppress(OSError):
            return file in (process / "cmdline").read_bytes().split(b"\0")

    wait_until(lambda: not any(map(names_file, Path("/proc").glob("[0-9]*"))),
               "the background up to end", every=0.2)


def up_with_a_slow_worker(cluster):
    """Returns when the one cpu worker is ready, and the gpu worker is held in its setup."""
    types = cluster.config["available_node_types"]
    types["cpu"].update(min_workers=1, max_workers=4)
    types["gpu"].update(min_workers=1, worker_setup_commands=[cluster.held("slow")])
    cluster.up("--no-wait")
    cluster.await_mark("slow")
    cluster.await_workers(1, type="cpu")


@pytest.mark.parametrize("command", [["up"], ["scale", "cpu=2"]], ids=["up", "scale"])
def test_a_run_with_nothing_to_do_waits_for_a_down_that_has_the_lock(sandbox, command):
    sandbox.up()
    (lock,) = (path for path in sandbox.user.home.rglob("holder") if "nodes" in path.parts)
    lock.write_text("stays `clusterhost down` by ann@lab\n")
    with lock.with_name("lock").open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "by ann@lab" in sandbox.run(*command, "-y", "--lock-timeout", 1, status=1).stderr
    sandbox.run(*command, "-y")


@pytest.mark.parametrize("count", [0, 1], ids=["unchanged", "more"])
def test_scale_refuses_a_head_whose_stop_commands_have_begun(sandbox, count):
    for type in "cpu", "gpu":
        sandbox.config["available_node_types"][type]["min_workers"] = 0
    sandbox.config["stop_commands"] = [sandbox.held("stop")]
    sandbox.up("--no-autoscaler")
    down = sandbox.start("down", "-y")
    sandbox.await_mark("stop")
    down.kill()
    sandbox.release()
    said = sandbox.run("scale", "-y", f"cpu={count}", status=1).stderr
    assert "the head is not ready: its start commands have not run" in said
    assert sandbox.ids(kind="worker") == []
    sandbox.up("--no-autoscaler")
    sandbox.run("scale", "-y", f"cpu={count}")


@pytest.mark.parametrize("count", [1, 2], ids=["unchanged", "more"])
def test_scale_does_not_call_a_cluster_ready_while_other_workers_are_not(sandbox, count):
    up_with_a_slow_worker(sandbox)
    said = sandbox.run("scale", "-y", f"cpu={count}").stdout
    assert "is ready" not in said and "is up to date" not in said
    assert len(sandbox.ids(type="cpu", status="up-to-date")) == count


def test_nor_while_another_worker_has_failed(sandbox):
    types = sandbox.config["available_node_types"]
    types["gpu"]["worker_setup_commands"] = ["exit 3"]
    sandbox.up(status=1)
    assert "is ready" not in sandbox.run("scale", "-y", "cpu=3", status=None).stdout
    assert len(sandbox.ids(type="cpu", status="up-to-date")) == 3

    del types["gpu"]["worker_setup_commands"]
    sandbox.up()
    assert "is ready" in sandbox.run("scale", "-y", "cpu=4").stdout


def test_workers_that_came_during_the_prompt_count_against_the_maximum(sandbox):
    types = sandbox.config["available_node_types"]
    types["cpu"].update(min_workers=0, max_workers=2)
    types["gpu"].update(min_workers=0, max_workers=1)
    sandbox.config["max_workers"] = 2
    sandbox.up("--no-autoscaler")
    late = Terminal(sandbox.user, "scale", sandbox.file, "cpu=2")
    late.expect("[y/N]")
    sandbox.run("scale", "-y", "gpu=1")
    late.type("y\n")
    assert late.wait() != 0 and "max_workers is 2" in late.screen
    assert len(sandbox.ids(kind="worker")) == 1


@pytest.mark.parametrize("counts", [[2], [3, 2]], ids=["once", "twice"])
def test_a_background_up_goes_on_after_scale(sandbox, counts):
    up_with_a_slow_worker(sandbox)
    for count in counts:
        sandbox.run("scale", "-y", f"cpu={count}")
    scaled = sandbox.ids(type="cpu")
    sandbox.release()
    await_background_up(sandbox)
    assert [node["status"] for node in sandbox.nodes()] == ["up-to-date"] * 4
    assert sandbox.ids(type="cpu") == scaled


def test_it_then_starts_the_autoscaler_which_keeps_what_scale_asked_for(sandbox):
    Queue(sandbox)
    up_with_a_slow_worker(sandbox)
    sandbox.run("scale", "-y", "cpu=2")
    sandbox.release()
    await_background_up(sandbox)
    report = sandbox.autoscaler()
    assert (report["alive"], report["floors"]) == (True, {"cpu": 2})
    assert len(sandbox.ids(status="up-to-date")) == 4


def test_it_does_not_go_on_after_a_down_that_follows(sandbox):
    Queue(sandbox)
    up_with_a_slow_worker(sandbox)
    sandbox.run("scale", "-y", "cpu=2")
    sandbox.down("--workers-only")
    sandbox.release()
    await_background_up(sandbox)
    assert sandbox.ids(kind="worker") == [] and sandbox.autoscaler()["alive"] is False


class SlowDoor(Service):
    """Another way in to a service. While it is shut, each listing waits to be let through."""

    def __init__(self, service):
        super().__init__(service.dir)
        self.service, self.is_shut, self.waiting = service, False, SimpleQueue()

    def answer(self, method, request):
        if method == "list" and self.is_shut:
            self.waiting.put(turn := threading.Event())
            while self.is_shut and not turn.wait(0.05):
                pass
        return self.service.answer(method, request)


@pytest.fixture
def door(service):
    door = SlowDoor(service)
    yield door
    door.is_shut = False
    door.close()


@pytest.mark.parametrize("phase", ["starting", "running"])
def test_the_autoscaler_outlives_a_scale_during_each_of_its_listings(user, service, door, phase):
    cluster = sandbox_cluster(user)
    queue = Queue(cluster)
    cluster.config["provider"] = service.provider
    cluster.up("--no-autoscaler")
    door.is_shut = phase == "starting"
    log = user.cwd / "loop.log"
    with log.open("w") as output:
        file = user.write({**cluster.config, "provider": door.provider}, "slow.yaml")
        loop = user.start("autoscale", file, stderr=output)

    def await_loop(check, what):
        wait_until(lambda: check() or loop.poll() is not None, what)
        assert loop.poll() is None, log.read_text()

    if phase == "running":
        await_loop(lambda: "scaling the cluster" in log.read_text(), "the loop")
        door.is_shut = True
    scales = []
    for count in (3, 2, 3, 2):
        await_loop(lambda: not door.waiting.empty(), "a listing")
        scales.append(cluster.start("scale", "-y", f"cpu={count}", "--lock-timeout", 60))
        with suppress(subprocess.TimeoutExpired):  # The loop may hold the lock while it lists.
            scales[-1].wait(3)
        door.waiting.get().set()
        while scales[-1].poll() is None:
            await_loop(lambda: scales[-1].poll() is not None or not door.waiting.empty(), "scale")
            if scales[-1].poll() is None:
                door.waiting.get().set()
    door.is_shut = False
    assert [scale.returncode for scale in scales] == [0] * 4

    queue.set(1, GPU=1)
    await_loop(lambda: service.workers("gpu", "up-to-date"), "the loop to act")
    assert len(service.workers("cpu")) == 2
