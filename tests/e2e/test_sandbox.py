"""The life of a cluster, on sandbox nodes."""
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from beds import wait_until
from beds.bare import add_script
from beds.clusters import machines
from beds.terminal import Terminal


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_up_runs_each_list_in_order_and_a_second_up_runs_nothing(sandbox):
    sandbox.config["initialization_commands"] = [sandbox.mark("init")]
    sandbox.config["head_setup_commands"] = [sandbox.mark("head")]
    sandbox.config["available_node_types"]["gpu"]["worker_setup_commands"] = [sandbox.mark("own")]
    assert sandbox.verbs() == [("launch", None)] * 4
    assert sandbox.nodes() == []

    sandbox.up()
    assert sandbox.ran() == {
        sandbox.head(): ["init", "setup1", "setup2", "head", "start"],
        **{n: ["init", "setup1", "setup2", "start"] for n in sandbox.ids(type="cpu")},
        **{n: ["init", "own", "start"] for n in sandbox.ids(type="gpu")},
    }
    nodes = sandbox.nodes()
    assert [(n["state"], n["status"], n["external_ip"]) for n in nodes] == [
        ("running", "up-to-date", None)
    ] * 4
    assert sandbox.run("get-head-ip").stdout == nodes[0]["internal_ip"] + "\n"
    assert sandbox.run("get_worker_ips").stdout.split() == [n["internal_ip"] for n in nodes[1:]]

    assert "up to date" in sandbox.up().stdout
    assert sandbox.ran() == {} and sandbox.nodes() == nodes
    sandbox.down()
    assert sandbox.nodes() == []
    assert "no running head" in sandbox.run("get-head-ip", status=1).stderr


def test_nodes_set_up_together_and_workers_start_after_the_head(sandbox):
    sandbox.config["setup_commands"] = [sandbox.held("setup")]
    sandbox.config["head_start_commands"] = ["sleep 0.3", sandbox.mark("head")]
    up = sandbox.start("up", "-y")
    sandbox.await_mark("setup", 4)
    sandbox.release()
    assert up.wait() == 0
    assert [line.split()[1] for line in sandbox.trace.read_text().splitlines()[4:]] == [
        "head", "start", "start", "start",
    ]


def test_commands_get_their_variables_and_a_shell_each(sandbox):
    sandbox.config["available_node_types"]["gpu"].update(resources={"GPU": 2}, labels={"a": "b"})
    sandbox.config["setup_commands"] = [
        "export LEAK=1; cd /",
        "echo 'case $- in *i*) export FROM_RC=yes;; esac; echo noise' >>~/.bashrc",
    ]
    sandbox.config["worker_start_commands"] = sandbox.config["head_start_commands"] = ["env >env"]
    sandbox.up()
    head = sandbox.nodes()[0]
    (gpu,) = [n for n in sandbox.nodes() if n["type"] == "gpu"]
    lines = sandbox.exec("--node", gpu["id"], "cat env").splitlines()
    env = dict(line.split("=", 1) for line in lines if "=" in line)
    assert env["RAY_HEAD_IP"] == env["CLUSTERHOST_HEAD_IP"] == head["internal_ip"]
    assert (env["CLUSTERHOST_NODE_ID"], env["CLUSTERHOST_NODE_IP"]) == (
        gpu["id"], gpu["internal_ip"],
    )
    assert (env["RAY_CLOUD_INSTANCE_ID"], env["RAY_NODE_TYPE_NAME"]) == (gpu["id"], "gpu")
    assert (env["RAY_OVERRIDE_RESOURCES"], env["RAY_OVERRIDE_LABELS"]) == ('{"GPU":2}', '{"a":"b"}')
    assert env["FROM_RC"] == "yes" and "LEAK" not in env and "noise" not in lines


def test_a_start_up_file_that_ends_the_shell_is_no_success(sandbox):
    sandbox.config["head_setup_commands"] = ["echo 'exec sh' >>~/.bashrc", "true"]
    assert "start-up files" in sandbox.up(status=1).stderr


@pytest.mark.parametrize("kind", ["head", "worker"])
def test_a_failed_command_is_reported(sandbox, kind):
    command = "seq 100; echo \"$(printf '\\033[2J')forged\" >&2; exit 7"
    sandbox.config[f"{kind}_setup_commands"] = [command]
    error = sandbox.up(status=1).stderr
    failed = sandbox.ids(status="update-failed")
    assert failed == sandbox.ids(kind=kind)
    assert f"{kind} {failed[0]}: {kind}_setup_commands[0] failed with exit status 7" in error
    assert command in error and "| 100\n" in error and "| 50\n" not in error
    assert "\033" not in error and "\nforged" not in error
    assert "\n50\n" in sandbox.run("logs", "--node", failed[0]).stdout
    assert not any("start" in marks for node, marks in sandbox.ran().items() if node in failed)


def test_a_command_has_a_deadline(sandbox):
    sandbox.config["command_timeout_s"] = 1
    sandbox.config["head_start_commands"] = ["echo $$ >pid; sleep 300"]
    assert "did not finish in 1 s" in sandbox.up(status=1).stderr
    pid = sandbox.exec("cat pid").strip()
    wait_until(lambda: not is_alive(pid), "the command to end")


def test_without_a_terminal_or_yes_nothing_changes(sandbox):
    assert "-y" in sandbox.run("up", input="y\n", status=1).stderr
    assert sandbox.nodes() == []
    sandbox.up()
    assert "-y" in sandbox.run("down", input="y\n", status=1).stderr
    assert len(sandbox.nodes()) == 4


def test_on_a_terminal_up_asks_and_redraws_progress(sandbox):
    terminal = Terminal(sandbox.user, "up", sandbox.file)
    terminal.expect("[y/N]")
    terminal.type("y\n")
    assert terminal.wait() == 0
    assert "A\033[J" in terminal.screen and "is ready" in terminal.screen


def test_no_wait_returns_with_the_head_and_the_workers_follow(sandbox):
    sandbox.config["worker_setup_commands"] = [sandbox.held("slow")]
    sandbox.up("--no-wait")
    assert sandbox.ids(status="up-to-date") == [sandbox.head()] and len(sandbox.nodes()) == 4
    sandbox.release()
    wait_until(lambda: len(sandbox.ids(status="up-to-date")) == 4, "the workers")


def test_down_takes_over_from_a_background_up(sandbox):
    sandbox.config["worker_setup_commands"] = [sandbox.held("slow")]
    sandbox.up("--no-wait")
    sandbox.await_mark("slow", 3)
    sandbox.down()
    assert sandbox.nodes() == []


def test_exec(sandbox):
    sandbox.up()
    done = sandbox.run("exec", "cat; echo err >&2; exit 42", input="in\n", status=42)
    assert (done.stdout, done.stderr) == ("in\n", "err\n")
    sandbox.run("exec", "kill -9 $$", status=137)
    assert sandbox.exec("--", "printf", "%s|", "a b", "$HOME") == "a b|$HOME|"

    worker = sandbox.nodes()[1]
    for choice in (["--node", worker["id"]], ["--node-ip", worker["internal_ip"]]):
        assert sandbox.exec(*choice, "echo $CLUSTERHOST_NODE_ID") == worker["id"] + "\n"
    assert sorted(sandbox.exec("-A", "cat", input="x").splitlines()) == [
        f"{node} | x" for node in sandbox.ids()
    ]
    one_fails = f"[ $CLUSTERHOST_NODE_ID != {worker['id']} ]"
    assert worker["id"] in sandbox.run("exec", "-A", one_fails, status=1).stderr
    results = json.loads(sandbox.exec("-A", "--json", one_fails, status=1))["nodes"]
    assert sorted(result["exit_status"] for result in results) == [0, 0, 0, 1]

    error = sandbox.run("exec", "--node-ip", "127.0.0.9", "true", status=1).stderr
    assert worker["internal_ip"] in error
    sandbox.run("exec", "-A", "--node", worker["id"], "true", status=2)


def test_flags_inside_a_command_are_never_taken_for_ours(sandbox):
    sandbox.up()
    for words in ("echo service --stop", "grep -n role file", "df -h", "sh --version", "ls -la"):
        assert "-- CMD" in sandbox.run("exec", *words.split(), status=2).stderr
    assert sandbox.exec("--", "echo", "service", "--stop") == "service --stop\n"
    assert sandbox.run("exec", "echo one", "-A").stdout.count("one") == 4
    assert sandbox.down("--version").stdout.startswith("clusterhost ")
    assert "--bad" in json.loads(sandbox.run("up", "--json", "--bad", status=2).stdout)["error"]
    assert len(sandbox.nodes()) == 4


def test_exec_start_and_stop(sandbox):
    done = sandbox.run("exec", "--start", "--stop", "echo $((6 * 7)); exit 3", status=3)
    assert done.stdout == "42\n" and "--stop will remove this sandbox" in done.stderr
    assert len(sandbox.ran()) == 4 and sandbox.nodes() == []


def test_submit(sandbox):
    sandbox.user.write("import sys; print(sys.argv[1:]); sys.exit(5)", "my job.py")
    done = sandbox.run("submit", "--start", "my job.py", "--", "-x", "a b", status=5)
    assert done.stdout == "['-x', 'a b']\n"


def test_down_ends_the_nodes_processes_and_no_others(sandbox):
    daemon = "setsid env -i sh -c 'trap \"\" TERM; echo $$ >pid; exec sleep 300' & sleep 0.1"
    sandbox.config["head_start_commands"] = sandbox.config["worker_start_commands"] = [daemon]
    sandbox.up()
    sandbox.up("-n", "test-2")
    ours, others = (
        [line.split()[-1] for line in sandbox.exec("-n", name, "-A", "cat pid").splitlines()]
        for name in ("test", "test-2")
    )
    try:
        shutil.rmtree(sandbox.user.home / ".local/state")
        sandbox.down()
        assert [is_alive(pid) for pid in ours + others] == [False] * 4 + [True] * 4
    finally:
        sandbox.down("-n", "test-2")


@pytest.mark.parametrize("fate", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_down_takes_nothing_from_the_next_up(sandbox, fate):
    # The removal waits for processes with this `sleep`, and so for as long as the test likes.
    slow = sandbox.user.write(
        f"#!/bin/bash\n[[ $1 != 0.03 ]] || {{ {sandbox.held('waiting')}; }}\n"
        'exec /usr/bin/sleep "$@"\n', "bin/sleep")
    slow.chmod(0o755)
    sandbox.user.env["PATH"] = f"{slow.parent}:{sandbox.user.env['PATH']}"
    sandbox.config["worker_start_commands"] = ["setsid sleep 300 & echo $! >pid; sleep 0.1"]
    sandbox.up()
    old = set(sandbox.ids(kind="worker"))
    try:
        down = sandbox.start("down", "-y")
        sandbox.await_mark("waiting")
        down.send_signal(fate)
        down.wait()
        assert sandbox.ids(kind="worker", state="running") == []
        (nodes,) = (sandbox.user.home / ".local/share/clusterhost/sandbox").iterdir()
        assert subprocess.run(["flock", "-n", nodes, "true"]).returncode == 1
        up = sandbox.start("up", "-y")
    finally:
        sandbox.release()
    assert up.wait() == 0, up.stderr.read()
    workers = sandbox.ids(kind="worker", status="up-to-date")
    assert len(workers) == 3 and not old & set(sandbox.ids())
    assert all(is_alive(sandbox.exec("--node", node, "cat pid").strip()) for node in workers)


def test_the_computer_is_guarded(sandbox):
    sandbox.config["head_start_commands"] = ["true", "sleep 1;ray  stop --force"]
    sandbox.config["file_mounts"] = {"/etc/x": ".", "~/../x": ".", "~/fine": "."}
    error = sandbox.up(status=2).stderr
    assert "kills by name" in error and "head_start_commands" in error and "3 problems" in error
    del sandbox.config["file_mounts"], sandbox.config["head_start_commands"]
    assert sandbox.nodes() == []

    fake = sandbox.user.write("#!/bin/sh\necho ran $1\n", "bin/ray")
    fake.chmod(0o755)
    sandbox.user.env["PATH"] = f"{fake.parent}:{sandbox.user.env['PATH']}"
    sandbox.up()
    sandbox.run("exec", "ray stop", status=2)
    assert sandbox.exec("verb=stop; ray status; bash -c \"ray $verb\"", status=1) == "ran status\n"
    sandbox.run("rsync-up", "bin", "/tmp/outside", status=2)


def test_a_ray_that_could_clash_with_the_users_own_gets_a_warning(sandbox):
    sandbox.config["head_start_commands"] = ["ray start --head"]
    assert "not kept apart" in sandbox.run("validate").stderr
    alone = ("cluster_name: alone\nprovider: {type: local, sandbox: true}\n"
             "head_start_commands: [ray start --head]\n")
    warning = sandbox.user.run("validate", sandbox.user.write(alone)).stderr
    advice = warning.split("`")[1]
    assert sandbox.user.run("validate", sandbox.user.write(alone + advice)).stderr == ""


def test_names_stay_text(sandbox):
    name = "a b'\"$(touch pwned)`x`"
    sandbox.config["available_node_types"][name] = {"node_config": {}, "min_workers": 1}
    try:
        sandbox.up("-n", name)
        status = sandbox.user.json("status", sandbox.file, "-n", name)
        assert status["cluster"] == name and name in [node["type"] for node in status["nodes"]]
        assert not list(sandbox.user.cwd.parent.rglob("pwned"))
    finally:
        sandbox.down("-n", name)


def test_a_worker_that_vanishes_during_up_is_replaced(sandbox):
    sandbox.config["available_node_types"]["gpu"]["worker_setup_commands"] = [
        "echo $$ $HOME >~/where; " + sandbox.held("slow")
    ]
    up = sandbox.start("up", "-y")
    sandbox.await_mark("slow")
    (doomed,) = sandbox.ids(type="gpu")
    others = set(sandbox.ids()) - {doomed}
    pid, home = sandbox.exec("--node", doomed, "cat where").split()
    shutil.rmtree(Path(home).parent)
    os.killpg(os.getpgid(int(pid)), signal.SIGKILL)
    sandbox.release()
    assert up.wait() == 0, up.stderr.read()
    assert len(sandbox.ids(status="up-to-date")) == 4 and others < set(sandbox.ids())


def test_usage(user):
    assert "rsync-up" in user.run("--help").stdout
    assert "--no-restart" in user.run("up", "--help").stdout
    assert 'did you mean "status"' in user.run("staus", "x", status=2).stderr
    assert '"--no-restart"' in user.run("up", "x", "--no-restrt", status=2).stderr
    assert "CLUSTER is missing" in user.run("up", status=2).stderr
    assert "error" in user.json("status", "absent.yaml", status=2)
    user.run(status=2)


def test_a_late_copy_does_not_bring_a_terminated_node_back(sandbox, user):
    sandbox.config["available_node_types"] = {"boss": {"node_config": {}}}
    sandbox.up()
    (record,) = machines(sandbox)
    (user.cwd / "bin").mkdir()
    # As when a command that was under way has made the home again.
    interlude = f"{user.binary} down -y {sandbox.file} >&2; mkdir -p {record.parent}/home"
    add_script(user.cwd / "bin/rsync", f'PATH=${{PATH#*:}}; {interlude}; exec rsync "$@"')
    user.env["PATH"] = f"{user.cwd}/bin:{user.env['PATH']}"
    assert "has been terminated" in sandbox.run("rsync-up", sandbox.file, "a", status=1).stderr
    assert list((record.parent / "home").iterdir()) == []


def test_a_late_copy_does_not_reach_a_stopped_node(sandbox, user):
    sandbox.config["available_node_types"] = {"boss": {"node_config": {}}}
    sandbox.up()
    (user.cwd / "bin").mkdir()
    interlude = f"{user.binary} stop -y {sandbox.file} >&2"
    add_script(user.cwd / "bin/rsync", f'PATH=${{PATH#*:}}; {interlude}; exec rsync "$@"')
    user.env["PATH"] = f"{user.cwd}/bin:{user.env['PATH']}"
    assert "has been stopped" in sandbox.run("rsync-up", sandbox.file, "a", status=1).stderr


def test_a_suspended_task_does_not_run_on_a_stopped_node(sandbox, user):
    sandbox.config["available_node_types"] = {"boss": {"node_config": {}}}
    sandbox.up()
    task = user.write({"setup": f"{sandbox.held('setup')}; {sandbox.mark('done')}",
                       "run": sandbox.mark("run")}, "task.yaml")
    run = sandbox.start("run", task)
    sandbox.await_mark("setup")
    run.send_signal(signal.SIGSTOP)
    sandbox.release()
    sandbox.await_mark("done")
    time.sleep(1)  # A `stop` that comes before the setup's report would merely make that fail.
    sandbox.run("stop", "-y")
    run.send_signal(signal.SIGCONT)
    assert run.wait() != 0 and " run\n" not in sandbox.trace.read_text()
