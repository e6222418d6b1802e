"""The autostop, and what counts as use of a node."""
import shutil

import pytest

from beds import wait_until
from beds.bare import add_script
from beds.bridge import read_until
from beds.clusters import Queue, machines, static_cluster


def test_autostop_goes_past_a_failed_stop_command(sandbox, queue):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 0.03
    sandbox.config["available_node_types"]["cpu"]["min_workers"] = 1
    sandbox.config["stop_commands"] = ["exit 1"]
    sandbox.up()
    queue.set(idle=sandbox.ids())
    wait_until(lambda: machines(sandbox) == [], "the cluster to go")


@pytest.mark.parametrize("use", ["a command is running", "a command has just run",
                                 "work is waiting"])
def test_autostop_keeps_a_head_that_is_used_while_the_workers_go(sandbox, queue, use):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 0.03
    sandbox.config["available_node_types"]["cpu"]["min_workers"] = 1
    sandbox.config["stop_commands"] = [sandbox.held("stop")]
    sandbox.up()
    head, before = sandbox.head(), sandbox.ids()
    queue.set(idle=before)
    sandbox.await_mark("stop")
    if use == "work is waiting":
        queue.set(1, CPU=2)
    elif use == "a command has just run":
        sandbox.exec("true")
    else:
        sandbox.start("exec", f"{sandbox.mark('user')}; sleep 300")
        sandbox.await_mark("user")
    sandbox.release()
    wait_until(lambda: set(sandbox.ids()).difference(before), "a new worker")
    assert sandbox.head() == head
    log = sandbox.run("monitor", "--no-follow").stdout
    assert f"after all, since {use}" in log
    assert "lost worker" not in log and "vanished" not in log


def test_a_command_that_outlives_its_client_holds_off_the_autostop(sandbox, queue):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 0.03
    queue.set(1, GPU=8)  # Work that no node can take keeps it up for now.
    sandbox.up()
    client = sandbox.start("exec", f"{sandbox.mark('began')}; sleep 8; {sandbox.mark('ended')}")
    sandbox.await_mark("began")
    client.kill()
    queue.set(idle=sandbox.ids())
    wait_until(lambda: machines(sandbox) == [], "the cluster to go")
    assert " ended\n" in sandbox.trace.read_text()


@pytest.mark.parametrize("by", ["autostop", "idle timeout"])
def test_a_command_on_a_worker_keeps_it(sandbox, queue, by):
    sandbox.config["available_node_types"]["cpu"]["max_workers"] = 1
    if by == "autostop":
        sandbox.config["autoscaler"]["idle_down_minutes"] = 0.03
        sandbox.config["available_node_types"]["cpu"]["min_workers"] = 1
    else:
        sandbox.config["idle_timeout_minutes"] = 0.03
    queue.set(1, CPU=2)
    sandbox.up()
    (worker,) = sandbox.await_workers(1)
    client = sandbox.start("exec", "--node", worker, f"{sandbox.mark('began')}; sleep 12")
    sandbox.await_mark("began")
    queue.set(idle=sandbox.ids())
    assert client.wait() == 0
    wait_until(lambda: len(machines(sandbox)) == (by != "autostop"), "the worker to go")


@pytest.mark.parametrize("work", ["setup", "copy"])
def test_a_tasks_setup_and_a_copy_hold_off_the_autostop(sandbox, queue, work):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 0.06
    queue.set(1, GPU=8)
    sandbox.up()
    slowly = f"{sandbox.mark('began')}; sleep 12"
    if work == "setup":
        task = sandbox.user.write({"setup": slowly, "run": "true"}, "task.yaml")
        client = sandbox.start("run", task)
    else:
        (sandbox.user.cwd / "bin").mkdir()
        add_script(sandbox.user.cwd / "bin/rsync", f'{slowly}; PATH=${{PATH#*:}} exec rsync "$@"')
        sandbox.user.env["PATH"] = f"{sandbox.user.cwd}/bin:{sandbox.user.env['PATH']}"
        client = sandbox.start("rsync-down", "~/.bashrc", "got")
    sandbox.await_mark("began")
    queue.set(idle=sandbox.ids())
    assert client.wait() == 0 and machines(sandbox)
    wait_until(lambda: machines(sandbox) == [], "the cluster to go")


def test_a_worker_that_is_being_removed_takes_no_command(sandbox, queue):
    sandbox.config["available_node_types"]["cpu"]["max_workers"] = 1
    sandbox.config.update(idle_timeout_minutes=0.02, stop_commands=[sandbox.held("stop")])
    queue.set(1, CPU=2)
    sandbox.up()
    (worker,) = sandbox.await_workers(1)
    queue.set(idle=[worker])
    sandbox.await_mark("stop")
    said = sandbox.run("exec", "--node", worker, sandbox.mark("user"), status=1).stderr
    assert "this worker is being removed" in said and " user\n" not in sandbox.trace.read_text()
    sandbox.release()
    sandbox.await_workers(0)


def test_an_up_that_gets_no_worker_still_leaves_an_autostop(sandbox, queue):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 0.03
    sandbox.config["available_node_types"]["cpu"].update(
        min_workers=1, node_config={"pretend": "no_capacity"})
    sandbox.up(status=1)
    wait_until(lambda: machines(sandbox) == [], "the cluster to go")


def test_an_up_whose_head_fails_warns_that_there_is_no_autostop(sandbox, queue):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 60
    sandbox.config["head_setup_commands"] = ["false"]
    assert "there is no autostop" in sandbox.up(status=1).stderr


def log_of(head):
    return head.run("cat .clusterhost/nodes/*/*/services/autoscaler/log")


def test_a_busy_host_that_was_silent_for_a_while_stays(fleet, user):
    head, busy = hosts = fleet.add_many(2)
    cluster = static_cluster(user, hosts)
    queue = Queue(cluster)
    cluster.config.update(head_node_type="boss", max_workers=1)
    cluster.config["available_node_types"]["cpu"]["min_workers"] = 1
    cluster.config["autoscaler"]["idle_down_minutes"] = 0.2
    cluster.up()
    cluster.start("exec", "--node-ip", busy.address, f"{cluster.mark('began')}; sleep 600")
    cluster.await_mark("began")

    # The client's connection lives on, and so does its command.
    head.run(f"ip route add unreachable {busy.address}")
    wait_until(lambda: f"lost worker {busy.address}" in log_of(head), "the listing to miss it", 120)
    queue.set(idle=[busy.address])
    wait_until(lambda: "cannot tell whether a command is running" in log_of(head), "a question")
    head.run(f"ip route del unreachable {busy.address}")
    wait_until(lambda: "a command is running on" in (cluster.autoscaler()["autostop"] or ""),
               "its answer", every=0.5)
    assert "taking the cluster down" not in log_of(head)
    assert "sleep 600" in busy.processes().values()


def static_autostop(user, hosts, workers):
    cluster = static_cluster(user, hosts, ssh_connect_timeout_s=1)
    cluster.queue = Queue(cluster)
    cluster.config.update(head_node_type="boss", max_workers=1)
    cluster.config["available_node_types"]["cpu"]["min_workers"] = workers
    cluster.config["autoscaler"]["idle_down_minutes"] = 0.02
    return cluster


@pytest.mark.parametrize("is_back", [True, False])
def test_a_spare_host_that_was_off_during_up_keeps_no_head(fleet, user, is_back):
    head, spare = hosts = fleet.add_many(2)
    spare.power_off()
    static_autostop(user, hosts, workers=0).up()
    if is_back:
        spare.power_on()
    wait_until(head.is_free, "the release", 120)


def test_the_head_waits_for_a_silent_worker_and_releases_it(fleet, user):
    head, worker = hosts = fleet.add_many(2)
    cluster = static_autostop(user, hosts, workers=1)
    cluster.up()
    with worker.refusing_sessions():
        worker.cut_connections()
        wait_until(lambda: "lost worker" in log_of(head), "the listing to miss it")
        cluster.run("rsync-up")  # New orders, after which the autoscaler lists afresh.
        cluster.queue.set(idle=[worker.address])
        wait_until(lambda: "cannot take the cluster down" in log_of(head), "a try", 120)
        assert not head.is_free()
    wait_until(head.is_free, "the release", 120)
    assert worker.is_free()


def test_up_promises_no_autostop_if_the_head_cannot_enter_a_worker(fleet, user):
    _, worker = hosts = fleet.add_many(2)
    shutil.copy(worker.home / ".ssh/authorized_keys", worker.dir / "keys")
    worker.configure_sshd(f"AuthorizedKeysFile {worker.dir}/keys")
    cluster = static_autostop(user, hosts, workers=1)
    problem = f"the head cannot log in to worker {worker.address}"
    assert f"cannot be started: {problem}" in cluster.up(status=1).stderr
    del cluster.config["autoscaler"]["idle_down_minutes"]
    cluster.config["autoscaler"]["enabled"] = True
    assert f"warning: {problem}" in cluster.up().stderr


def test_watching_is_no_use(sandbox, queue):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 0.03
    queue.set(1, GPU=8)
    sandbox.up()
    monitor = sandbox.start("monitor")
    for follower in (monitor, sandbox.start("logs", "--follow")):
        assert follower.stdout.readline()
    queue.set(idle=sandbox.ids())
    wait_until(lambda: machines(sandbox) == [], "the cluster to go")
    assert monitor.wait() == 1 and "its node may have gone" in monitor.stderr.read()


def test_up_warns_that_there_is_no_autostop_without_the_autoscaler(sandbox):
    sandbox.config["autoscaler"] = {"enabled": False, "idle_down_minutes": 60}
    assert "there is no autostop" in sandbox.up().stderr


def test_a_head_that_is_shutting_down_takes_no_command(sandbox, queue):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 0.03
    sandbox.config["stop_commands"] = [sandbox.held("stop")]
    sandbox.up()
    sandbox.await_mark("stop")
    assert "is shutting down" in sandbox.run("exec", sandbox.mark("user"), status=1).stderr
    assert "nothing was sent" in sandbox.run("rsync-up", sandbox.file, "copy", status=1).stderr
    sandbox.run("rsync-down", "~/.bashrc", "rescued")
    assert sandbox.autoscaler()["autostop"] == "under way"
    sandbox.release()
    wait_until(lambda: machines(sandbox) == [], "the cluster to go")
    assert " user\n" not in sandbox.trace.read_text()


def test_an_up_that_waited_for_an_idle_stop_leaves_no_node_half_started(sandbox, queue):
    sandbox.config["autoscaler"]["idle_stop_minutes"] = 0.03
    sandbox.config["stop_commands"] = [sandbox.held("stop")]
    sandbox.up()
    sandbox.await_mark("stop")
    up = sandbox.start("up", "-y")
    read_until(up, "waiting for the cluster")
    queue.set(1, GPU=8)  # If it is started again, it stays up.
    sandbox.release()
    said = up.communicate()[1]
    assert [node["state"] for node in sandbox.nodes()] == [
        "stopped" if up.returncode else "running"], said


def test_an_up_with_nothing_to_do_restarts_the_countdown(sandbox, queue):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 60
    queue.set(1, GPU=8)  # While work waits, the autoscaler leaves the note where it is.
    sandbox.up()
    wait_until(lambda: "work is waiting" in (sandbox.autoscaler().get("autostop") or ""), "work")
    assert not list(sandbox.user.home.rglob("autoscaler/used"))
    assert "up to date" in sandbox.up().stdout
    assert list(sandbox.user.home.rglob("autoscaler/used"))


@pytest.mark.parametrize("command", [["up"], ["scale", "cpu=0"]])
def test_a_command_with_nothing_to_do_calls_off_an_unreported_autostop(sandbox, queue, command):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 60
    sandbox.up()
    wait_until(lambda: sandbox.autoscaler().get("autostop"), "the countdown")
    (orders,) = sandbox.user.home.rglob("autoscaler/orders")
    orders.with_name("leaving").touch()  # A full disk takes this mark, but no new report.
    assert "is shutting down" in sandbox.run("exec", "true", status=1).stderr
    sandbox.run(command[0], "-y", *command[1:])
    assert sandbox.exec("echo usable") == "usable\n"


def test_scale_and_status_warn_that_there_will_be_no_autostop(sandbox, queue):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 60
    sandbox.up()
    assert "no autostop" not in sandbox.run("scale", "-y", "cpu=1").stderr
    sandbox.down("--workers-only")
    assert "no autostop" in sandbox.run("scale", "-y", "cpu=1").stderr
    assert "no autostop" in sandbox.run("status").stdout


def test_autostop_waits_for_work_and_for_users(sandbox, queue):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 0.03
    sandbox.config["available_node_types"]["cpu"]["min_workers"] = 1
    sandbox.up()

    def await_reason(reason):
        wait_until(lambda: reason in (sandbox.autoscaler().get("autostop") or ""), reason,
                   every=0.3)

    await_reason("a worker is busy")
    user = sandbox.start("exec", sandbox.held("user"))
    sandbox.await_mark("user")
    queue.set(idle=sandbox.ids())
    await_reason("a command is running")
    sandbox.release()
    assert user.wait() == 0
    wait_until(lambda: machines(sandbox) == [], "the cluster to go")
