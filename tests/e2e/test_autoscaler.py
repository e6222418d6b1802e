"""The loop that `up` starts on the head, in the sandbox, on a demand_command."""
import os
import signal

import pytest

from beds import wait_until
from beds.bare import add_script
from beds.bridge import read_until
from beds.clusters import Queue, static_cluster


@pytest.fixture
def queue(sandbox):
    return Queue(sandbox)


def loop_pid(cluster):
    (record,) = cluster.user.home.rglob("services/autoscaler/process")
    return int(record.read_text().split()[0])


def machines(cluster):
    return list((cluster.user.home / ".local/share").glob("clusterhost/sandbox/*/*/node.json"))


def test_it_grows_heals_and_shrinks_with_no_client(sandbox, queue):
    assert "the autoscaler is running on the head" in sandbox.up().stderr
    assert sandbox.ids(kind="worker") == []

    queue.set(3, CPU=2)
    wait_until(lambda: len(machines(sandbox)) == 4, "the launch")
    queue.set()
    workers = sandbox.await_workers(3)
    assert sandbox.ids(type="cpu") == workers
    ran = sandbox.ran()
    assert all(ran[node] == ["setup1", "setup2", "start"] for node in workers)

    # One is busy, and one has not been idle for long.
    queue.write('{"idle_seconds": {"%s": 90, "%s": 5}}' % tuple(workers[:2]))
    assert sandbox.await_workers(2) == workers[1:]
    queue.set(idle=workers)
    sandbox.await_workers(0)

    log = sandbox.run("monitor", "--no-follow").stdout
    assert "adding 3 workers of type cpu: waiting: 3 x {CPU: 2}" in log
    assert f"removing worker {workers[0]}: it has been idle for 90 s" in log


def test_status_shows_what_it_sees(sandbox, queue):
    sandbox.up()
    queue.set(2, TPU=8)
    wait_until(lambda: sandbox.autoscaler().get("infeasible"), "the report", every=0.3)
    report = sandbox.autoscaler()
    assert report["alive"] and report["infeasible"] == [{"resources": {"TPU": 8}, "count": 2}]
    assert "infeasible  2 x {TPU: 8}" in sandbox.run("status").stdout
    assert sandbox.ids(kind="worker") == []


def test_an_unchanged_up_leaves_it_alone_and_a_changed_file_is_taken_up(sandbox, queue):
    types = sandbox.config["available_node_types"]
    types["cpu"]["min_workers"] = 1
    sandbox.up()
    pid, (old,) = loop_pid(sandbox), sandbox.ids(type="cpu")
    assert "up to date" in sandbox.run("up").stdout and loop_pid(sandbox) == pid

    types["renamed"] = types.pop("cpu")
    sandbox.up()
    assert loop_pid(sandbox) != pid and old not in sandbox.ids()
    queue.set(1, CPU=2)
    wait_until(lambda: len(sandbox.ids(type="renamed")) >= 2, "the new type to grow", every=0.3)
    assert sandbox.ids(type="cpu") == []


def test_scale_refuses_what_the_autoscaler_would_undo(sandbox, queue):
    sandbox.up()
    sandbox.config["available_node_types"]["gpu"]["max_workers"] = 3
    assert "`clusterhost up` first" in sandbox.run("scale", "-y", "gpu=3", status=2).stderr
    assert sandbox.ids(kind="worker") == []
    sandbox.up()
    sandbox.run("scale", "-y", "gpu=3")


def test_it_has_the_variables_that_setup_added(fleet, user):
    head = fleet.add()
    cluster = static_cluster(user, [head, fleet.add()])
    Queue(cluster)
    cluster.config.update(head_node_type="boss", max_workers=1,
                          head_setup_commands=["echo export ADDED=yes >>~/.bashrc"])
    cluster.up()
    script = "read -r pid _ <$(find ~ -path '*/autoscaler/process'); cat /proc/$pid/environ"
    assert "ADDED=yes" in head.run(script)


def test_it_restarts_after_a_crash_and_only_one_runs(sandbox, queue):
    sandbox.config["available_node_types"]["cpu"]["min_workers"] = 1
    sandbox.up()
    nodes = sandbox.ids()
    assert "another autoscaler is running" in sandbox.run("autoscale", "--once", status=1).stderr
    os.kill(loop_pid(sandbox), signal.SIGKILL)
    queue.set(1, GPU=1)
    wait_until(lambda: sandbox.ids(type="gpu"), "the restarted loop to act", every=0.3)
    assert set(nodes) < set(sandbox.ids())


def test_no_autoscaler_leaves_it_off_and_stops_one(sandbox, queue):
    sandbox.up("--no-autoscaler")
    assert sandbox.autoscaler()["alive"] is False
    assert "no autoscaler is running" in sandbox.run("monitor", status=1).stderr
    sandbox.up()
    assert sandbox.autoscaler()["alive"] is True
    sandbox.up("--no-autoscaler")
    assert sandbox.autoscaler()["alive"] is False


def test_it_keeps_what_scale_asked_for_until_the_next_up(sandbox, queue):
    sandbox.up()
    sandbox.run("scale", "-y", "cpu=2")
    workers = sandbox.ids(type="cpu")
    queue.set(1, idle=workers, GPU=1)
    wait_until(lambda: sandbox.ids(type="gpu", status="up-to-date"), "a round", every=0.3)
    assert sandbox.ids(type="cpu") == workers
    queue.set(idle=workers)
    sandbox.up()
    sandbox.await_workers(0, type="cpu")


def test_down_during_a_scale_up_leaves_nothing(sandbox, queue):
    sandbox.config["worker_setup_commands"] = [sandbox.held("slow")]
    sandbox.up()
    pid = loop_pid(sandbox)
    queue.set(100, CPU=2)
    sandbox.await_mark("slow")
    sandbox.down()
    assert machines(sandbox) == []
    wait_until(lambda: not os.path.exists(f"/proc/{pid}/cwd"), "the loop to be gone")


def test_workers_get_the_mounts_as_up_sent_them(sandbox, queue):
    sandbox.user.write("as sent", "code/a.txt")
    sandbox.config["file_mounts"] = {"~/code": "./code"}
    sandbox.config["head_setup_commands"] = ["echo spoiled >~/code/a.txt"]
    sandbox.up()
    (sandbox.user.cwd / "code/a.txt").write_text("later")
    queue.set(1, GPU=1)
    wait_until(lambda: sandbox.ids(type="gpu", status="up-to-date"), "a worker", every=0.3)
    worker = sandbox.ids(type="gpu", status="up-to-date")[0]
    assert sandbox.exec("--node", worker, "cat code/a.txt") == "as sent"


def test_mounts_sync_continuously_from_the_head(sandbox):
    del sandbox.config["autoscaler"]
    sandbox.user.write("first", "code/a.txt")
    sandbox.config.update(file_mounts={"~/code": "./code"}, file_mounts_sync_continuously=True)
    sandbox.up()
    sandbox.ran()
    sandbox.exec("echo second >code/a.txt")
    wait_until(lambda: sandbox.exec("-A", "cat code/a.txt").count("second") == 4, "the change",
               every=0.5)
    assert sandbox.ran() == {}


def test_commands_work_on_the_head(sandbox, queue):
    sandbox.config["available_node_types"]["cpu"]["min_workers"] = 1
    sandbox.up()
    (worker,) = [node for node in sandbox.nodes() if node["kind"] == "worker"]
    where = f"~/clusterhost.yaml --node-ip {worker['internal_ip']}"
    assert worker["id"] in sandbox.exec("clusterhost status ~/clusterhost.yaml")
    said = sandbox.exec(
        f"echo there >out && clusterhost rsync-up {where} out '~/in'"
        f" && clusterhost exec {where} 'cat in; echo back >reply'"
        f" && clusterhost rsync-down {where} '~/reply' . && cat reply")
    assert said.split() == ["there", "back"]
    assert "Nothing to do" in sandbox.exec("clusterhost plan ~/clusterhost.yaml")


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
    assert f"after all, since {use}" in sandbox.run("monitor", "--no-follow").stdout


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


def test_watching_is_no_use(sandbox, queue):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 0.03
    queue.set(1, GPU=8)
    sandbox.up()
    for follower in (sandbox.start("monitor"), sandbox.start("logs", "--follow")):
        assert follower.stdout.readline()
    queue.set(idle=sandbox.ids())
    wait_until(lambda: machines(sandbox) == [], "the cluster to go")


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


def test_scale_warns_that_there_will_be_no_autostop(sandbox, queue):
    sandbox.config["autoscaler"]["idle_down_minutes"] = 60
    sandbox.up()
    assert "no autostop" not in sandbox.run("scale", "-y", "cpu=1").stderr
    sandbox.down("--workers-only")
    assert "no autostop" in sandbox.run("scale", "-y", "cpu=1").stderr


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
