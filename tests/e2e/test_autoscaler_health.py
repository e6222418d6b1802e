"""The autoscaler's own health, and what it does about that of its workers."""
import signal

import pytest

from beds import wait_until
from beds.bare import add_script
from beds.clusters import Queue, TestCluster, static_cluster
from beds.remote import Service

LOOP = "$(cut -d' ' -f1 ~/.clusterhost/nodes/*/*/services/autoscaler/process)"


@pytest.fixture
def head(fleet, scratch):
    (scratch / "bin").mkdir()
    add_script(scratch / "bin/crontab",
               'if [ "$1" = -l ]; then cat ~/crontab; else cat >~/crontab; fi')
    return fleet.add(path=[scratch / "bin"])


@pytest.fixture
def cluster(fleet, user, head):
    cluster = static_cluster(user, [head, fleet.add()])
    cluster.queue = Queue(cluster)
    cluster.config.update(head_node_type="boss", max_workers=1)
    return cluster


def await_log(cluster, text):
    wait_until(lambda: text in cluster.run("monitor", "--no-follow").stdout, text, 120, every=0.3)


def test_it_comes_back_after_a_reboot_and_leaves_no_line_in_the_crontab(cluster, head):
    cluster.up()
    head.reboot()
    assert cluster.autoscaler()["alive"] is False
    when, command = head.run("crontab -l").split(None, 1)
    assert when == "@reboot"
    head.run(f"env -i HOME=$HOME PATH=/usr/bin:/bin sh -c '{command}'")  # As cron does.
    cluster.queue.set(1, CPU=2)
    cluster.await_workers(1)
    assert head.run("echo -n PATH=$PATH") in head.run(f"cat /proc/{LOOP}/environ")
    cluster.down()
    assert head.run("crontab -l").strip() == ""


def test_it_starts_again_and_autostops_although_it_cannot_write_its_report(cluster, head):
    cluster.config["autoscaler"]["idle_down_minutes"] = 0.02
    cluster.queue.set(1, TPU=8)
    cluster.up()
    wait_until(lambda: cluster.autoscaler().get("infeasible"), "the report", every=0.3)
    # A full disk would do too, but a restart frees a little of one.
    head.run(f"kill -STOP {LOOP}; sleep 1; cd .clusterhost/nodes/*/*/autoscaler"
             f" && mount --bind report report && kill -KILL {LOOP}")
    cluster.queue.set()
    wait_until(lambda: cluster.nodes() == [], "the autostop", every=0.3)


def test_autostop_leaves_no_line_in_the_crontab(cluster, head):
    cluster.config["autoscaler"]["idle_down_minutes"] = 0.02
    cluster.up()
    wait_until(lambda: cluster.nodes() == [], "the autostop", every=0.3)
    assert head.run("crontab -l").strip() == ""


def test_up_replaces_one_that_hangs(cluster, head):
    cluster.up()
    pid = int(head.run(f"echo {LOOP}"))
    head.run(f"kill -STOP {pid}")
    assert cluster.autoscaler()["hangs"] and "hangs" in cluster.run("status").stdout
    assert "the autoscaler hangs" in cluster.up().stderr
    assert pid not in head.processes() and not cluster.autoscaler()["hangs"]
    cluster.queue.set(1, CPU=2)
    cluster.await_workers(1)


@pytest.mark.parametrize("status", [0, 1])
def test_up_shows_the_log_of_one_that_dies_at_once(cluster, head, status):
    cluster.up()
    launcher = (head.home / ".clusterhost/bin/clusterhost").resolve()
    dying = f'\ncase $2 in *.yaml) sleep 0.1; echo my last words; exit {status};; esac\n'
    launcher.write_text(launcher.read_text().replace("\n", dying, 1))
    said = cluster.up("--restart-only", status=1).stderr
    assert "it ended at once" in said and "my last words" in said


def test_ctrl_c_ends_following_without_an_error(cluster):
    cluster.up()
    for follower in (cluster.start("monitor"), cluster.start("logs", "--follow")):
        assert follower.stdout.readline()
        follower.send_signal(signal.SIGINT)
        assert (follower.wait(), follower.stderr.read()) == (0, "")


def test_it_starts_a_dead_service_again_and_keeps_the_machine(fleet, user):
    hosts = fleet.add_many(3)
    cluster = static_cluster(user, hosts)
    queue = Queue(cluster)
    cluster.config.update(head_node_type="boss", max_workers=2,
                          worker_start_commands=["touch ~/running"],
                          worker_health_command="test -e ~/running")
    cluster.config["available_node_types"]["cpu"]["min_workers"] = 1
    cluster.up()
    (worker,) = (host for host in hosts if (host.home / "running").exists())
    (worker.home / "running").unlink()
    queue.set(1, GPU=1)  # With work to do it looks at once, and not only in a minute.
    wait_until((worker.home / "running").exists, "the restart")
    await_log(cluster, f"worker {worker.address} is failing: worker_health_command exits")
    assert "removing" not in cluster.run("monitor", "--no-follow").stdout


class Cloud(Service):
    """Its nodes are fleet hosts that can be stopped, and that trust the keys of their launch."""

    def __init__(self, fleet):
        super().__init__(None, fleet.client_address)
        self.can = {"stop": True, "keep_stopped": True, "public_keys": True}
        self.hosts = {}

        def boot(node, request):
            host = self.hosts[node["id"]] = fleet.add(keys=request["public_keys"])
            node["internal_ip"] = host.address

        self.boot = boot

    def turn(self, ids, state, **more):
        for id in ids:
            if state != "running":
                self.hosts[id].power_off()
            elif not self.hosts[id].process:
                self.hosts[id].power_on()
            self.nodes[id].update(state=state, **more)
        return {"failures": {}}

    def stop(self, request):
        return self.turn(request["ids"], "stopped")

    def start(self, request):
        return self.turn(request["ids"], "running")

    def terminate(self, request):
        return self.turn(request["ids"], "terminated")


@pytest.fixture
def cloud(fleet, user):
    cloud = Cloud(fleet)
    cloud.install(user)
    cloud.cluster = TestCluster(user, {
        "cluster_name": "test", "max_workers": 2, "head_node_type": "boss",
        "provider": cloud.provider,
        "auth": {"ssh_user": "root", "ssh_private_key": str(fleet.key)}})
    cloud.queue = Queue(cloud.cluster)
    cloud.minimum = cloud.cluster.config["available_node_types"]["cpu"]
    cloud.minimum["min_workers"] = 1
    cloud.cluster.up()
    yield cloud
    user.close()
    cloud.close()


def test_monitor_tells_of_a_lost_node_and_its_replacement(cloud):
    (lost,) = cloud.workers()
    cloud.turn([lost], "terminated", reason="spot capacity reclaimed")
    await_log(cloud.cluster, f"replaces {lost}, since min_workers is 1")
    await_log(cloud.cluster, f"lost worker {lost}: it is terminated: spot capacity reclaimed")


def lose_the_head_of_stopped_workers(cloud):
    head, (worker,) = cloud.cluster.head(), cloud.workers()
    cloud.cluster.down()
    cloud.turn([head], "terminated")
    cloud.minimum["min_workers"] = 0
    return worker


def test_a_new_head_can_use_the_stopped_workers(cloud):
    worker = lose_the_head_of_stopped_workers(cloud)
    cloud.cluster.up()
    cloud.queue.set(1, CPU=2)
    wait_until(lambda: cloud.nodes[worker]["state"] == "running", "its start")
    await_log(cloud.cluster, f"worker {worker}: ready")
    assert cloud.workers() == [worker]


def test_a_stopped_worker_that_locks_the_head_out_keeps_its_disk(cloud, user):
    worker = lose_the_head_of_stopped_workers(cloud)
    (key,) = user.home.rglob("head_key")
    key.write_text("damaged")
    cloud.cluster.config["boot_timeout_s"] = 3
    cloud.cluster.up()
    cloud.queue.set(1, CPU=2)
    await_log(cloud.cluster, f"worker {worker} does not let the head in")
    wait_until(lambda: set(cloud.workers(status="up-to-date")) - {worker}, "another worker")
    assert cloud.nodes[worker]["state"] == "stopped"
