"""`autoscale` in the foreground, against a provider that misbehaves."""
import collections
import signal

import pytest

from beds import wait_until
from beds.clusters import Queue, TestCluster, sandbox_cluster
from beds.frozen import holds, load
from beds.providers import MOCK, mock_machines
from beds.remote import refusal


@pytest.fixture
def cluster(user, service):
    cluster = sandbox_cluster(user)
    cluster.config["provider"] = service.provider
    cluster.queue = Queue(cluster)
    cluster.types = cluster.config["available_node_types"]
    cluster.up("--no-autoscaler")
    return cluster


def once(cluster, **options):
    return cluster.run("autoscale", "--once", **options).stderr


def start_loop(cluster):
    """Returns a function that waits for the loop to say something."""
    log = cluster.user.cwd / "loop.log"
    with log.open("w") as output:
        cluster.loop = cluster.start("autoscale", stderr=output)
    return lambda text, times=1: wait_until(lambda: log.read_text().count(text) >= times, text, 120)


def test_limits_hold_and_gpus_are_for_gpu_work(cluster, service):
    cluster.queue.set(100, CPU=1)
    assert "the types that fit are full or resting" in once(cluster)
    assert (len(service.workers("cpu", "up-to-date")), service.workers("gpu")) == (4, [])
    cluster.config["max_workers"] = 5
    cluster.queue.set(100, GPU=1)
    once(cluster)
    assert (len(service.workers("cpu")), len(service.workers("gpu"))) == (4, 1)


def test_upscaling_speed_limits_what_boots_at_once(cluster, service):
    cluster.config["max_workers"] = cluster.types["cpu"]["max_workers"] = 50
    cluster.queue.set(50, CPU=2)
    once(cluster)
    assert len(service.workers()) == 5
    cluster.config["upscaling_speed"] = 2
    once(cluster)
    assert len(service.workers()) == 15


def test_booting_nodes_count_and_hold_up_no_others(cluster, service):
    def boot(node, request):
        service.make_directory(node, request)
        if request["node_type"] == "cpu":
            node.update(state="pending", internal_ip="")

    service.boot = boot
    cluster.queue.set(2, CPU=2)
    said = start_loop(cluster)
    said("booting", 2)
    cluster.queue.write('{"demand": [{"resources": {"CPU": 2}, "count": 2},'
                        ' {"resources": {"GPU": 1, "CPU": 4}}]}')
    wait_until(lambda: service.workers("gpu", "up-to-date"), "the other type")
    assert len(service.workers("cpu")) == 2


def test_a_slow_launch_holds_up_no_other_type(cluster, service):
    waiting = refusal("unavailable", "waiting for the operation", retry_after_ms=50, max_tries=9999)
    service.faults["launch"] = lambda request: request["node_type"] == "cpu" and waiting
    cluster.types["cpu"]["min_workers"] = cluster.types["gpu"]["min_workers"] = 1
    up = cluster.start("up", "-y", "--no-autoscaler")
    wait_until(lambda: service.workers("gpu", "up-to-date"), "the other type")
    del service.faults["launch"]
    assert up.wait() == 0 and len(service.workers()) == 2


def test_a_type_without_capacity_rests_while_another_serves(cluster, service):
    cluster.types["spare"] = {"node_config": {}, "resources": {"CPU": 8}, "max_workers": 1}
    sold_out = refusal("capacity", "sold out", zone="east")
    service.faults["launch"] = lambda request: request["node_type"] == "cpu" and sold_out
    cluster.queue.set(1, CPU=2)
    said = start_loop(cluster)
    wait_until(lambda: service.workers("spare", "up-to-date"), "the other type")
    said("sold out")
    del service.faults["launch"]
    wait_until(lambda: service.workers("cpu"), "the first type to be tried again")
    tries = [r for r in service.called("launch") if r["node_type"] == "cpu"]
    assert tries[0]["avoid_zones"] == [] and tries[-1]["avoid_zones"] == ["east"]


def test_a_short_launch_is_made_up(cluster, service):
    service.faults["launch"] = lambda request: request.update(count=1)
    cluster.queue.set(3, CPU=2)
    once(cluster)
    assert len(service.workers("cpu", "up-to-date")) == 3


def test_a_node_that_is_not_listed_yet_is_not_launched_twice(cluster, service):
    listings = collections.Counter()

    def lagging(request):
        nodes = service.list(request)["nodes"]
        listings.update(node["id"] for node in nodes)
        return {"nodes": [n for n in nodes if n["id"] == "n1" or listings[n["id"]] > 3]}

    service.faults["list"] = lagging
    cluster.queue.set(2, CPU=2)
    once(cluster)
    assert len(service.workers()) == len(service.workers("cpu", "up-to-date")) == 2


def test_a_new_node_that_has_come_and_gone_holds_up_no_later_command(cluster, service):
    service.can["find"] = True
    missing = refusal("not_found", max_tries=2, retry_after_ms=1)["error"]
    service.faults["find"] = lambda request: {
        "nodes": [], "failures": dict.fromkeys(request["ids"], missing)}
    cluster.queue.set(3, CPU=2)
    once(cluster)
    idle, lost, busy = service.workers()
    cluster.queue.set(idle=[idle])
    once(cluster)
    del service.nodes[lost]
    assert f"{idle}: terminated" not in cluster.down().stderr
    assert not service.nodes


def test_vanished_and_failed_nodes_are_replaced_and_others_untouched(cluster, service):
    cluster.types["cpu"]["min_workers"] = 3
    once(cluster)
    gone, broken, sound = service.workers()
    cluster.ran()
    del service.nodes[gone]
    service.nodes[broken].update(state="failed", reason="preempted")
    assert "preempted" in once(cluster)
    assert len(service.workers(status="up-to-date")) == 3 and sound in service.workers()
    assert service.called("terminate") == [{"ids": [broken]}] and sound not in cluster.ran()


def test_a_setup_that_always_fails_is_given_up(cluster, service):
    cluster.config["worker_setup_commands"] = ["exit 7"]
    cluster.queue.set(1, CPU=2)
    said = start_loop(cluster)
    said("launching no workers of type cpu until the next `up`")
    wait_until(lambda: service.workers() == [], "the last to be removed")
    assert [r["node_type"] for r in service.called("launch")] == ["boss"] + ["cpu"] * 3
    wait_until(lambda: cluster.autoscaler()["resting"], "the report", every=0.3)
    assert any("exit status 7" in it["message"] for it in cluster.autoscaler()["failures"])


@pytest.mark.parametrize("output, cause", [
    ("", "not a JSON object"),
    ('{"idle": {}}', 'must be demand or idle_seconds, not "idle"'),
    ('{"demand": [{"resources": {"CPU": -1}}]}', "demand[0].resources.CPU must be a number"),
])
def test_demand_that_cannot_be_read_removes_nothing(cluster, service, output, cause):
    cluster.queue.set(2, CPU=2)
    once(cluster)
    cluster.types["cpu"]["max_workers"] = 1
    cluster.queue.write(output)
    assert cause in once(cluster, status=1)
    assert service.called("terminate") == []


def test_a_failed_listing_is_no_empty_cluster_and_a_failed_login_no_dead_node(cluster, service):
    cluster.types["cpu"]["min_workers"] = 2
    once(cluster)
    workers = service.workers()
    (service.dir / workers[0]).rename(service.dir / "away")
    said = start_loop(cluster)
    said(f"error: worker {workers[0]}")
    service.faults["list"] = lambda request: refusal("auth", "the token has expired")
    said("the token has expired", 2)
    del service.faults["list"]
    (service.dir / "away").rename(service.dir / workers[0])
    wait_until(lambda: service.workers(status="up-to-date") == workers, "the node to be back")
    assert service.called("terminate") == [] and len(service.called("launch")) == 2


@pytest.mark.parametrize("has_failed_before", [False, True])
def test_a_busy_worker_that_cannot_be_entered_holds_off_autostop(cluster, service,
                                                                 has_failed_before):
    cluster.types["cpu"]["min_workers"] = 1
    once(cluster)
    (worker,) = service.workers()
    (service.dir / worker).rename(service.dir / "away")
    if has_failed_before:
        once(cluster, status=1)
        assert service.workers(status="update-failed") == [worker]
    cluster.config["autoscaler"]["idle_down_minutes"] = 0.03
    start_loop(cluster)(f"error: worker {worker}", 2)
    assert service.called("terminate") == []
    assert cluster.autoscaler()["autostop"] == "not while a worker is busy"


def test_a_worker_that_has_served_is_never_tagged_as_new_again(cluster, service):
    def time_out(request):
        answer = service.connect(request)
        if worker in answer["access"]:
            answer["access"][worker]["argv"] = ["sh", "-c", "sleep 2; exit 255"]
        return answer

    cluster.types["cpu"]["min_workers"] = 1
    once(cluster)
    (worker,) = service.workers()
    service.nodes[worker]["tags"]["ray-node-status"] = "update-failed"
    service.faults["connect"] = time_out
    service.calls.clear()
    once(cluster, status=1)
    assert {change["tags"]["ray-node-status"] for request in service.called("set_tags")
            for change in request["changes"]} == {"update-failed"}


def test_a_worker_that_up_never_could_enter_does_not_hold_off_autostop(cluster, service):
    cluster.types["cpu"]["min_workers"] = 1
    cluster.config["boot_timeout_s"] = 1
    service.boot = lambda node, request: None
    for _ in range(2):
        cluster.up("--no-autoscaler", status=1)
    (worker,) = service.workers()
    assert holds(service.nodes[worker]["tags"], load("formats-1.1/failure-tags"))
    cluster.config["autoscaler"]["idle_down_minutes"] = 0.03
    start_loop(cluster)("taking the cluster down")
    assert cluster.loop.wait(60) == 0 and service.workers() == []


def start_loop_with_silent_worker(cluster, service):
    """The worker has served, and is idle."""
    cluster.types["cpu"]["max_workers"] = 1
    cluster.queue.set(1, CPU=2)
    said = start_loop(cluster)
    said(": ready")
    (worker,) = service.workers()
    (service.dir / worker).rename(service.dir / "away")
    cluster.queue.set(idle=[worker], idle_seconds=10)
    return said, worker


@pytest.mark.parametrize("by", ["autostop", "idle timeout"])
def test_a_silent_worker_is_asked_four_times_before_it_goes(cluster, service, by):
    if by == "autostop":
        cluster.config["autoscaler"]["idle_down_minutes"] = 0.03
    else:
        cluster.config["idle_timeout_minutes"] = 0.03
    said, worker = start_loop_with_silent_worker(cluster, service)
    said("removing worker" if by == "idle timeout" else "taking the cluster down")
    wait_until(lambda: worker not in service.workers(), "the worker to go")
    doubt = f"cannot tell whether a command is running on worker {worker}"
    assert (cluster.user.cwd / "loop.log").read_text().count(doubt) == 3


def test_a_busy_host_that_is_back_while_the_others_go_stays(cluster, service):
    service.can["reuses_machines"] = True  # A cloud's silent worker goes along with the others.
    cluster.types["cpu"].update(min_workers=2, max_workers=2)
    cluster.config["stop_commands"] = [cluster.held("stop")]
    cluster.up("--no-autoscaler")
    busy, other = service.workers()
    command = cluster.start("exec", "--node", busy, f"{cluster.mark('began')}; sleep 600")
    cluster.await_mark("began")
    service.nodes[busy]["state"] = "unreachable"
    cluster.queue.set(idle=[busy, other])
    cluster.config["autoscaler"]["idle_down_minutes"] = 0.02
    said = start_loop(cluster)
    cluster.await_mark("stop")
    service.nodes[busy]["state"] = "running"
    cluster.release()
    said("keeping the cluster after all, since a worker has had a command")
    assert busy in service.workers() and command.poll() is None


def test_an_autostop_waits_for_no_silent_worker_that_has_gone(cluster, service):
    cluster.config["autoscaler"]["idle_down_minutes"] = 0.1
    said, worker = start_loop_with_silent_worker(cluster, service)
    said("cannot tell whether a command is running")
    del service.nodes[worker]
    assert cluster.loop.wait(60) == 0


def test_an_autostop_in_the_foreground_ends_when_its_head_goes_late(cluster, service):
    (head,) = service.nodes
    service.terminate = lambda request: refusal("invalid")
    cluster.config["autoscaler"]["idle_down_minutes"] = 0.03
    start_loop(cluster)("refused by the test", 2)
    del service.nodes[head]
    (service.dir / head).rename(service.dir / "away")
    assert cluster.loop.wait(60) == 0


def test_a_suspended_autostop_leaves_a_cluster_that_up_has_taken_back(cluster, service):
    cluster.types["cpu"]["min_workers"] = 1
    cluster.up("--no-autoscaler")
    cluster.queue.set(idle=list(service.nodes))
    cluster.config["autoscaler"]["idle_down_minutes"] = 0.03

    def suspend(request):
        if "taking the cluster down" in (cluster.user.cwd / "loop.log").read_text():
            cluster.loop.send_signal(signal.SIGSTOP)
            del service.faults["list"]

    service.faults["list"] = suspend
    await_log = start_loop(cluster)
    wait_until(lambda: not service.faults, "the autostop's first listing")
    del cluster.config["autoscaler"]["idle_down_minutes"]
    cluster.up("--no-autoscaler")
    cluster.loop.send_signal(signal.SIGCONT)
    await_log("scaling the cluster", 2)
    assert service.called("terminate") == []


def test_idle_nodes_go_by_identity_and_once_each(cluster, service):
    cluster.types["cpu"]["min_workers"] = 1
    cluster.queue.set(4, CPU=2)
    once(cluster)
    busy, *idle = service.workers()
    cluster.queue.set(idle=[idle[0], service.nodes[idle[1]]["internal_ip"], "a-stranger"])
    once(cluster)
    assert service.called("terminate") == [{"ids": idle[:2]}]
    cluster.queue.set(idle=service.workers())
    once(cluster)
    assert len(service.workers()) == 1


def test_a_foreground_loop_ends_with_the_cluster(cluster, service):
    start_loop(cluster)("scaling the cluster")
    cluster.down()
    assert cluster.loop.wait() == 0 and service.nodes == {}


def mock_cluster(user, style, name):
    user.env["CLUSTERHOST_PLUGIN_PATH"] += f":{MOCK}"
    cluster = TestCluster(user, {"cluster_name": name, "max_workers": 8, "head_node_type": "boss",
                                 "provider": {"type": "mock", "style": style}})
    return cluster, Queue(cluster)


def test_a_slice_comes_and_goes_whole(user):
    cluster, queue = mock_cluster(user, "cloud", "slices")
    cluster.config["available_node_types"]["cpu"]["node_config"] = {"hosts": 2}
    cluster.up("--no-autoscaler")
    queue.set(3, CPU=2)
    once(cluster)
    groups = collections.defaultdict(list)
    for node in cluster.nodes()[1:]:
        groups[node["group"]].append(node["id"])
    first, second = groups.values()
    assert len(first) == len(second) == 2
    queue.set(idle=first + second[:1])
    once(cluster)
    assert cluster.ids(kind="worker") == sorted(second)
    cluster.down()


def test_on_the_batching_helper(user):
    cluster, queue = mock_cluster(user, "managed", "scratch")
    (first,) = cluster.ids(kind="worker")
    queue.set(2, CPU=2)
    once(cluster)
    assert len(mock_machines(user)) == 4
    start_loop(cluster)
    queue.set(idle=set(cluster.ids(kind="worker")) - {first})
    assert cluster.await_workers(1) == [first]
