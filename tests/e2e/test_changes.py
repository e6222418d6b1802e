"""Edit the file and run `up` again."""
import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from beds.terminal import Terminal

ALL = ["setup1", "setup2", "start"]


@pytest.fixture
def cluster(sandbox):
    """Up, with a mount, and an empty trace."""
    sandbox.user.write("one", "code/a.txt")
    sandbox.config["file_mounts"] = {"~/code": "./code"}
    sandbox.types = sandbox.config["available_node_types"]
    sandbox.up()
    sandbox.ran()
    return sandbox


def test_form_times_and_place_change_nothing(cluster, make_user):
    elsewhere = make_user()
    elsewhere.env["XDG_DATA_HOME"] = str(cluster.user.home / ".local/share")  # The nodes.
    shutil.copytree(cluster.user.cwd / "code", elsewhere.cwd / "sub/code")
    os.utime(elsewhere.cwd / "sub/code/a.txt", (1, 1))
    text = "# a comment\n" + yaml.dump(cluster.config, sort_keys=True, default_flow_style=True)
    file = elsewhere.write(text, "sub/other.yaml")
    assert elsewhere.plan(file) == []
    elsewhere.run("plan", file, "--detailed-exitcode")
    elsewhere.run("up", "-y", file)
    assert cluster.ran() == {}


def test_a_new_head_config_replaces_the_head_after_a_prompt(cluster):
    old, workers = cluster.head(), cluster.ids(kind="worker")
    cluster.types["boss"]["node_config"]["size"] = "huge"
    assert cluster.verbs() == [("replace", old)] + [("update", w) for w in by_type(cluster)]
    cluster.run("plan", "--detailed-exitcode", status=3)

    terminal = Terminal(cluster.user, "up", cluster.file)
    terminal.expect("[y/N]")
    assert 'node_config.size changed from "small" to "huge"' in terminal.screen
    terminal.type("\n")
    assert terminal.wait() == 1
    assert cluster.head() == old and cluster.ran() == {}

    cluster.config["worker_start_commands"].append("echo $RAY_HEAD_IP >joined")
    cluster.up()
    assert cluster.head() != old and cluster.ids(kind="worker") == workers
    assert cluster.ran() == {cluster.head(): ALL, **{w: ["start"] for w in workers}}
    assert cluster.exec("--node", workers[0], "cat joined") == cluster.run("get-head-ip").stdout


def by_type(cluster):
    return cluster.ids(type="cpu") + cluster.ids(type="gpu")


def test_renaming_the_head_type_replaces_the_head(cluster):
    old = cluster.head()
    cluster.types["chief"] = cluster.types.pop("boss")
    cluster.config["head_node_type"] = "chief"
    assert cluster.plan()[0]["reason"] == 'head_node_type changed from "boss" to "chief"'
    cluster.up("--no-restart")
    assert cluster.ids(type="chief") == [cluster.head()] != [old]
    assert all("start" in marks for marks in cluster.ran().values())


def test_a_worker_config_replaces_those_workers_only(cluster):
    cluster.run("scale", "-y", "cpu=3")
    cluster.ran()
    old, others = cluster.ids(type="cpu"), set(cluster.ids()) - set(cluster.ids(type="cpu"))
    cluster.types["cpu"]["node_config"].update(disk=9, UserData="hunter2")
    assert cluster.verbs() == [("replace", node) for node in old]
    assert cluster.plan()[0]["reason"] == (
        "node_config.UserData changed; node_config.disk changed from nothing to 9"
    )
    cluster.up()
    new = cluster.ids(type="cpu")
    assert len(new) == 3 and set(cluster.ids()) == others | set(new) and not set(old) & set(new)
    assert cluster.ran() == {node: ALL for node in new}


def test_deleting_and_renaming_worker_types(cluster):
    doomed = cluster.ids(kind="worker")
    del cluster.types["gpu"]
    cluster.types["small"] = cluster.types.pop("cpu")
    assert cluster.verbs() == [("terminate", n) for n in doomed] + [("launch", None)] * 2
    cluster.up()
    assert sorted(node["type"] for node in cluster.nodes()) == ["boss", "small", "small"]
    assert cluster.ran() == {node: ALL for node in cluster.ids(type="small")}


def test_counts(cluster):
    before = set(cluster.ids())
    cluster.types["cpu"]["min_workers"] = 4
    cluster.up()
    assert set(cluster.ran()) == set(cluster.ids()) - before and len(cluster.ids(type="cpu")) == 4

    cluster.types["cpu"]["min_workers"] = 0
    assert cluster.plan() == []
    cluster.types["cpu"]["max_workers"] = 3
    assert [action["reason"] for action in cluster.plan()] == ["max_workers is 3"]
    cluster.config["max_workers"] = 2
    cluster.up()
    assert len(cluster.ids(type="cpu")) == len(cluster.ids(type="gpu")) == 1
    assert cluster.ran() == {}


def test_count_flags_and_partial_down(sandbox):
    del sandbox.config["available_node_types"]["gpu"]
    sandbox.up("--min-workers", 4)
    assert len(sandbox.ids(kind="worker")) == 4
    sandbox.up("--max-workers", 3)
    assert len(sandbox.ids(kind="worker")) == 3
    sandbox.down("--workers-only", "--keep-min-workers")
    assert len(sandbox.ids(kind="worker")) == 2
    sandbox.down("--workers-only")
    assert sandbox.ids() == [sandbox.head()]


def test_scale(cluster):
    cluster.config["setup_commands"].append(cluster.mark("edited"))
    cluster.run("scale", "-y", "gpu=3")
    assert set(cluster.ran()) == set(cluster.ids(type="gpu")) and len(cluster.ids(type="gpu")) == 3
    cluster.run("scale", "-y", "gpu=1")
    assert len(cluster.ids(type="gpu")) == 1
    for wrong in ("gpu=0", "gpu=7", "tpu=1", "gpu", "gpu=x"):
        cluster.run("scale", "-y", wrong, status=2)
    assert len(cluster.nodes()) == 4


def test_a_mount_is_synced_and_nothing_restarts(cluster):
    path = cluster.user.cwd / "code/a.txt"
    times = path.stat()
    path.write_text("two")  # The same size and time, which rsync alone would pass over.
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert [action["reason"] for action in cluster.plan()] == ["file_mounts ~/code changed"] * 4
    cluster.up()
    assert cluster.exec("-A", "cat code/a.txt").count("| two") == 4 and cluster.ran() == {}

    cluster.exec("rm -r code")
    assert cluster.verbs() == [("update", cluster.head())]


def test_a_setup_command_reruns_from_there_on_the_affected_nodes(cluster):
    cluster.config["worker_setup_commands"] = [cluster.mark("w1"), cluster.mark("w2")]
    cluster.up()
    workers = cluster.ids(kind="worker")
    assert cluster.ran() == {node: ["w1", "w2", "start"] for node in workers}

    cluster.config["setup_commands"][1] = "true; " + cluster.mark("new")
    reason = cluster.plan()[0]["reason"]
    assert "setup_commands[1] changed from `echo" in reason and "to `true;" in reason
    cluster.up()
    assert cluster.ran() == {
        cluster.head(): ["new", "start"],
        **{node: ["new", "w1", "w2", "start"] for node in workers},
    }

    cluster.config["head_setup_commands"] = [cluster.mark("h")]
    cluster.up()
    assert cluster.ran() == {cluster.head(): ["h", "start"]}


def test_workers_rejoin_when_ray_restarts_on_the_head(cluster):
    cluster.config["head_start_commands"].append(": ray start --head")
    cluster.up()
    assert cluster.ran() == {node: ["start"] for node in cluster.ids()}
    assert cluster.plan() == []


def test_a_failed_up_resumes(sandbox):
    flag = sandbox.user.cwd / "mended"
    sandbox.config["setup_commands"].insert(1, f"test -e {flag}")
    sandbox.up(status=1)
    assert sandbox.ran() == {node: ["setup1"] for node in sandbox.ids()}
    assert "has not finished" in sandbox.plan()[0]["reason"]
    flag.touch()
    sandbox.up()
    assert sandbox.ran() == {node: ["setup2", "start"] for node in sandbox.ids()}
    sandbox.up("--force-setup")
    assert sandbox.ran() == {node: ALL for node in sandbox.ids()}


def test_no_restart_and_restart_only(cluster):
    cluster.config["setup_commands"].append(cluster.mark("new"))
    cluster.up("--restart-only")
    assert cluster.ran() == {node: ["start"] for node in cluster.ids()}
    cluster.up("--no-restart")
    assert cluster.ran() == {node: ["new"] for node in cluster.ids()}
    assert cluster.plan("--no-restart") == []
    cluster.up()
    assert cluster.ran() == {node: ["start"] for node in cluster.ids()}
    cluster.up("--no-restart", "--restart-only", status=2)


def test_cluster_synced_files(sandbox):
    sandbox.config["cluster_synced_files"] = ["~/made/here", "~/absent"]
    sandbox.config["head_setup_commands"] = ["mkdir -p made/here; echo 1 >made/here/token"]
    sandbox.config["worker_setup_commands"] = ["test -e made/here/token"]
    sandbox.up()
    sandbox.ran()
    assert sandbox.plan() == []
    sandbox.exec("echo 2 >made/here/token")
    sandbox.up()
    assert sandbox.exec("-A", "cat made/here/token").count("| 2") == 4 and sandbox.ran() == {}


def test_a_missing_source_fails_before_anything_is_launched(sandbox):
    sandbox.config["file_mounts"] = {"~/x": "./absent"}
    assert "absent" in sandbox.up(status=2).stderr
    assert sandbox.nodes() == []


def test_stored_hashes_never_change(cluster):
    """A different value here would replace or resync users' machines."""
    home = Path(cluster.exec("pwd").strip())
    node = json.loads((home.parent / "node.json").read_text())
    record = json.loads(cluster.exec("head -n1 .clusterhost/nodes/test-9f86d081884c/*/record"))
    assert node["tags"]["clusterhost-launch"] == "v1-233df708ca2483cf865d3c3996872e53d3cdd1dc"
    assert record["mounts"] == {"~/code": "v1-414db86daa4302ac00badc3544af5bdf098eef4d"}


def test_a_hash_that_we_did_not_write_replaces_nothing(cluster):
    path = Path(cluster.exec("pwd").strip()).parent / "node.json"
    node = json.loads(path.read_text())
    node["tags"]["clusterhost-launch"] = "v9-from-the-future"
    path.write_text(json.dumps(node))
    head = cluster.head()
    cluster.up()
    assert cluster.head() == head and cluster.ran() == {}
