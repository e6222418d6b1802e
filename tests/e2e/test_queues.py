"""A provider whose nodes queue and expire, with the test as its scheduler."""
import re
import signal
import time

import pytest

from beds import ray, wait_until
from beds.clusters import Queue, sandbox_cluster
from beds.jobs import Jobs
from beds.remote import refusal

ESTIMATE = 4102488000
WAIT = "queued: Priority; expected to start at 2100-01-01 12:00 UTC"


class Scheduler:
    """Nodes of the `full` types wait until they are admitted."""

    def __init__(self, service):
        self.service, self.full = service, set()
        service.can["queues"] = True
        service.boot = self.submit

    def submit(self, node, request):
        self.service.make_directory(node, request)
        if request["node_type"] in self.full:
            node.update(state="pending", queued=True, reason="Priority", starts_at=ESTIMATE)

    def await_queued(self, count=1):
        def queued():
            ids = [id for id, node in list(self.service.nodes.items()) if node.get("queued")]
            return len(ids) == count and ids

        return wait_until(queued, f"{count} in the queue", 120)

    def admit(self, id, **fields):
        self.service.nodes[id].update(
            {"state": "running", "queued": False, "reason": "", "starts_at": 0, **fields})

    def leave(self, id, seconds, of):
        end = int(time.time()) + seconds
        self.service.nodes[id].update(starts_at=end - of, expires_at=end)

    def end(self, id, reason):
        self.service.nodes[id].update(state="terminated", queued=False, reason=reason)

    def await_listings(self, count):
        before = len(self.service.called("list"))
        wait_until(lambda: len(self.service.called("list")) >= before + count, "listings", 120)


@pytest.fixture
def scheduler(service):
    return Scheduler(service)


@pytest.fixture
def cluster(user, service, scheduler):
    cluster = sandbox_cluster(user)
    cluster.config.update(provider=service.provider, stop_commands=[cluster.mark("stop")])
    cluster.demand = Queue(cluster)
    cluster.config["autoscaler"]["enabled"] = False
    cluster.cpu = cluster.config["available_node_types"]["cpu"]
    return cluster


def in_background(cluster, *args):
    """Returns the process, and a function that waits for it to say something."""
    log = cluster.user.cwd / f"{len(cluster.user.started)}.log"
    with log.open("w") as output:
        process = cluster.start(*args, stderr=output)
    return process, lambda text: wait_until(lambda: text in log.read_text(), text, 120)


def test_up_waits_out_the_queue_and_keeps_its_places(cluster, service, scheduler):
    cluster.config.update(boot_timeout_s=2, headless_timeout_s=77)
    cluster.cpu["min_workers"] = 1
    scheduler.full = {"boss", "cpu"}
    up, said = in_background(cluster, "up", "-y")
    said(f"head n1: {WAIT}")
    scheduler.await_listings(10)  # These take longer than the boot timeout.
    assert up.poll() is None and list(service.nodes) == ["n1"]
    assert WAIT in cluster.run("status").stderr and WAIT in cluster.run("monitor", status=1).stderr
    (head,) = cluster.nodes()
    assert (head["queued"], head["starts_at"], head["expires_at"]) == (True, ESTIMATE, None)
    up.send_signal(signal.SIGINT)
    up.wait()

    up, said = in_background(cluster, "up", "-y")
    said(f"head n1: {WAIT}")
    end = int(time.time()) + 800
    scheduler.admit("n1", expires_at=end)
    said(f"worker n2: {WAIT}")
    scheduler.await_listings(10)
    scheduler.admit("n2")
    assert up.wait() == 0 and said("the head n1 expires in")
    assert [r["headless_timeout_s"] for r in service.called("launch")] == [0, 77]
    assert [(n["status"], n["expires_at"]) for n in cluster.nodes()] == [
        ("up-to-date", end), ("up-to-date", None)]
    assert re.search(r"n1 .* UTC \(in \d+ min\)", cluster.run("status").stdout)


def test_only_the_queue_is_without_limit(cluster, service, scheduler):
    cluster.config["boot_timeout_s"] = 1
    scheduler.full = {"boss"}
    up, said = in_background(cluster, "up", "-y")
    said(WAIT)
    scheduler.admit("n1", state="pending")
    assert up.wait() == 1 and said("it is not up after 1 s")

    service.can["queues"] = False
    service.nodes["n1"]["queued"] = True
    assert "it is not up after 1 s" in cluster.up(status=1).stderr


def test_a_waiting_up_gives_way_and_undoes_nothing(cluster, service, scheduler):
    cluster.up()
    cluster.cpu["min_workers"] = 1
    scheduler.full = {"cpu"}
    up, said = in_background(cluster, "up", "-y")
    said(WAIT)
    cluster.down("--workers-only", "--lock-timeout", 60)
    assert up.wait() == 1 and said("another command has taken over")
    assert list(service.nodes) == ["n1"]

    up, said = in_background(cluster, "up", "-y")
    said(WAIT)
    cluster.down("--lock-timeout", 60)
    assert up.wait() == 1 and not service.nodes

    scheduler.full = {"boss"}
    up, said = in_background(cluster, "up", "-y")
    said(WAIT)
    cluster.down()
    assert up.wait() == 1 and said("did someone run `down`?") and not service.nodes


def test_workers_keep_their_places_when_another_is_refused_or_the_head_ends(
        cluster, service, scheduler):
    cluster.cpu["min_workers"] = cluster.config["available_node_types"]["gpu"]["min_workers"] = 1
    scheduler.full = {"cpu"}
    service.faults["launch"] = lambda r: r["node_type"] == "gpu" and refusal("invalid", "never")
    assert re.search("never.*1 node still queued", cluster.up(status=1).stderr)
    del service.faults["launch"]

    up, said = in_background(cluster, "up", "-y")
    said("worker n3: ready")
    scheduler.await_listings(5)
    scheduler.end("n1", "time limit")
    assert up.wait() == 1 and said("the head n1 has ended during the wait in the queue: time limit")
    assert scheduler.await_queued() == ["n2"]


def test_the_autoscaler_waits_withdraws_and_replaces(cluster, service, scheduler):
    cluster.config.update(boot_timeout_s=2, idle_timeout_minutes=0.02)
    cluster.up()
    scheduler.full = {"cpu"}
    cluster.demand.set(2, CPU=2)
    _, said = in_background(cluster, "autoscale")
    assert scheduler.await_queued(2) == ["n2", "n3"] and said(f"worker n2: {WAIT}")
    scheduler.await_listings(10)
    assert service.workers() == ["n2", "n3"]
    scheduler.admit("n3")
    said("worker n3: ready")
    cluster.demand.set()
    said("removing worker n2: it is still queued, and no longer needed")
    wait_until(lambda: service.workers() == ["n3"], "the queue to empty")

    scheduler.leave("n3", 3000, of=36000)
    assert scheduler.await_queued() == ["n4"] and said("to replace what is about to expire")
    scheduler.admit("n4")
    said("draining worker n3")
    scheduler.await_listings(1)
    assert "n3" in service.workers() and "stop" not in cluster.ran()["n3"]
    cluster.demand.set(idle=["n3"], idle_seconds=0)
    said("removing worker n3: it expires in")
    wait_until(lambda: service.workers() == ["n4"], "the old worker to go")
    assert cluster.ran() == {"n3": ["stop"]}

    scheduler.end("n4", "preempted")
    scheduler.leave("n1", 600, of=36000)
    assert said("worker n4 has ended: preempted") and said("the head n1 expires in")
    assert len(service.called("launch")) == 3


def test_the_autoscaler_runs_while_up_waits(cluster, service, scheduler):
    cluster.config["autoscaler"]["enabled"] = True
    cluster.cpu["min_workers"] = 1
    scheduler.full = {"cpu"}
    try:
        up, said = in_background(cluster, "up", "-y")
        said("the autoscaler is running")
        cluster.demand.set(1, GPU=1)
        wait_until(lambda: service.workers("gpu", "up-to-date"), "the other type", 120)
        cluster.demand.set(2, CPU=2)
        first, _ = scheduler.await_queued(2)
        assert WAIT in cluster.run("monitor", "--no-follow").stdout and up.poll() is None
        scheduler.admit(first)
        assert up.wait() == 0 and scheduler.await_queued()
    finally:
        cluster.down("--lock-timeout", 60)


def test_a_job_queues_recovers_and_is_cancelled(user, service, scheduler):
    jobs = Jobs(user, {
        "cluster_name": "unused", "provider": service.provider, "max_workers": 1,
        "boot_timeout_s": 30, "head_node_type": "boss",
        "available_node_types": {"boss": {}, "cpu": {"min_workers": 1}}})

    def await_reason(id, *texts):
        wait_until(lambda: all(text in (jobs.job(id)["reason"] or "") for text in texts),
                   texts, 120, every=0.3)

    scheduler.full = {"cpu"}
    try:
        id = jobs.detach(f"{jobs.held('run')}; {jobs.mark('killed')}; exit 143")
        await_reason(id, "waiting in the queue", WAIT)
        assert "waiting in the queue" in user.run("jobs", "queue").stdout
        # The head's time runs out first. The worker keeps its place.
        wait_until(lambda: service.nodes["n2"]["tags"]["ray-node-status"] == "up-to-date", "n2")
        scheduler.await_listings(5)
        scheduler.end("n2", "time limit")
        wait_until(lambda: "n4" in service.nodes, "another head", 120)
        scheduler.admit("n3")
        jobs.await_mark("run")

        # The listing shows the preemption only well after the command has died of it.
        jobs.release()
        jobs.await_mark("killed")
        scheduler.await_listings(3)
        scheduler.end("n3", "preempted")
        await_reason(id, "waiting in the queue", "the node n3 has ended: preempted")
        user.run("jobs", "cancel", id)
        assert jobs.await_state(id, "cancelled")["recoveries"] == 1
        assert [id for id, node in service.nodes.items() if node["state"] != "terminated"] == ["n1"]
    finally:
        user.run("jobs", "cancel", 1, status=None)
        user.run("controller", "down", "-y", status=None)


OUTLASTS_ITS_WORKER = """
import os, sys, time, ray

ray.init(address="auto", logging_level="ERROR")

@ray.remote(num_cpus=1, max_retries=0)
def work(trace):
    with open(trace, "a") as file:
        print("task working", file=file)
    while not os.path.exists(trace + ".go"):
        time.sleep(0.1)

ray.get(work.remote(sys.argv[1]))
print("finished", flush=True)
"""


@pytest.mark.long
def test_ray_finishes_its_task_on_a_drained_worker(cluster, service, scheduler, fleet):
    hosts = fleet.add_many(3)
    for host in hosts:
        ray.install(host)
    spare = iter(hosts)
    service.can = {"queues": True}
    service.boot = lambda node, request: node.update(internal_ip=next(spare).address)
    for key in "head_start_commands", "worker_start_commands", "autoscaler":
        del cluster.config[key]
    cluster.config.update(
        auth={"ssh_user": "root", "ssh_private_key": str(fleet.key)},
        head_start_ray_commands=ray.head_commands(cpus=0)[1:],
        worker_start_ray_commands=ray.worker_commands()[1:])
    cluster.cpu.update(min_workers=1, resources={"CPU": 1})
    cluster.up("--no-autoscaler")
    _, said = in_background(cluster, "autoscale")
    (hosts[0].home / "program.py").write_text(OUTLASTS_ITS_WORKER)
    hosts[0].run(f"setsid python program.py {cluster.trace} >result 2>&1 </dev/null &")
    wait_until(lambda: "working" in cluster.trace.read_text(), "the task", 180)

    scheduler.leave("n2", 3000, of=36000)
    said("draining worker n2")
    scheduler.await_listings(1)
    assert service.workers() == ["n2", "n3"]
    cluster.release()
    wait_until(lambda: "finished" in (hosts[0].home / "result").read_text(), "the program", 120)
    said("removing worker n2: it expires in")
    wait_until(lambda: service.workers() == ["n3"], "the old worker to go")
