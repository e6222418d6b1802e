"""The loop that `up` starts on the head, in the sandbox, on a demand_command."""
import os
import signal

from beds import wait_until
from beds.clusters import Queue, machines, static_cluster


def loop_pid(cluster):
    (record,) = cluster.user.home.rglob("services/autoscaler/process")
    return int(record.read_text().split()[0])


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
