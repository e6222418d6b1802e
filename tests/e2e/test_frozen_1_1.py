"""What release 1.1 stored still opens. See tests/frozen."""
import base64
import hashlib
import json
import os
import shutil
import sqlite3
import subprocess
import time

import pytest

from beds import wait_until
from beds.bridge import MODULES
from beds.clusters import static_cluster
from beds.frozen import holds, load, restore
from beds.gcp import fixtures as google
from beds.gcp.fixtures import cloud_fixture  # noqa: F401
from beds.jobs import sandbox_jobs  # noqa: F401
from beds.providers import cluster_file
from beds.remote import offer
from beds.user import BINARY


def restore_user(sample, user, **blanks):
    user.env["USER"] = "ana"
    restore(f"formats-1.1/{sample}", user.home.parent, USER=user.home.parent, **blanks)


def run_job(user, id):
    """A runner takes the stored job from where it is to its end."""
    (database,) = user.home.rglob("jobs.sqlite")
    subprocess.run([BINARY, "__controller", "run", database.parent, str(id)], env=user.env,
                   check=True)


def test_the_list_tags_variables_and_sent_files(jobs, user):
    restore_user("clusters", user)
    listed = user.json("list")["clusters"]
    assert [(row["name"], row["owner"]) for row in listed] == [("asleep", "ana"), ("lab", "ana")]
    assert user.nodes("lab")[1]["alternative"]["shortage"] == ["quota"]
    said = user.run("exec", "lab", 'echo "$PLAIN" $GIVEN $TOKEN ${#TOKEN}').stdout
    assert said == "two\nlines by flag *** 12\n"
    assert user.plan("lab") == []

    (user.cwd / "code/dropped").unlink()
    user.write((user.cwd / "cluster.yaml").read_text() + "file_mounts_delete: true\n")
    user.run("up", "-y", "lab")
    for machine in jobs.machines("lab"):
        assert os.listdir(machine / "home/code") == ["kept"]
        assert (machine / "home/setup").read_text() == "once\n"

    # Only its tag brings the worker back, and only the list knows the rest.
    (user.cwd / "other.yaml").unlink()
    user.run("start", "-y", "asleep")
    assert [node["state"] for node in user.nodes("asleep")] == ["running"] * 2
    assert [path.read_text() for path in user.home.rglob("starts")] == ["started\n" * 2]
    for name in "lab", "asleep":
        user.run("down", "-y", name)
    assert jobs.machines("") == []


def test_a_controller_with_logs_results_and_a_task(jobs, user):
    history = load("formats-1.1/jobs-as-shown")
    got, shared = user.cwd / "got", user.cwd / "shared"
    claim = subprocess.check_output(["cksum"], input=f"{shared}/state\n", text=True)
    restore_user("jobs", user, CLAIM="".join(claim.split()),
                 FETCHED=hashlib.sha256(f"{history[0]['cluster']}{got}".encode()).hexdigest())
    shutil.copytree(jobs.machines()[0] / "home/sky_workdir", shared)
    size = {"cpus": 4, "memory": 16, "disk_size": 50, "instance_type": "sandbox-4"}
    assert holds(jobs.controller(), size)

    # The first attempt has exited with a status that asks for a recovery.
    run_job(user, 3)
    jobs.config["available_node_types"]["worker"]["min_workers"] = 0
    assert jobs.launch("true", "--output", shared / "state").stdout == "4\n"
    assert [path.read_text() for path in shared.glob("state.before-*/state")] == ["saved\n"]
    *past, task, _ = jobs.queue()
    assert holds(past, history), past
    assert holds(task, {"state": "succeeded", "recoveries": 1, "restarts": 0, "candidates": [
        {"name": "full", "may_hold_nodes": False}, {"name": "roomy", "may_hold_nodes": False}]})
    assert jobs.logs(3) == "first\nsaved prepared input 0.1 *** 1\n"

    # The index disowns whatever follows.
    (index,) = user.home.rglob("output.index")
    with index.with_suffix(".log").open("a") as log:
        log.write("cut short")
    assert jobs.logs(1) == "rank 0 | 7-0\nrank 1 | 7-1\n"
    start, gap, end = jobs.logs(2).splitlines()
    assert (start, end) == ("start", "end") and "4194304 bytes were dropped" in gap

    # A file is replaced only if it is known to be from an earlier fetch.
    (save,) = index.parent.glob("results/1/current")
    (save / "files/out").write_text("later\n")
    user.run("jobs", "fetch", 1, got)
    assert [path.read_text() for path in sorted(got.glob("*/out"))] == ["7-0\n", "later\n"]

    (database,) = user.home.rglob("jobs.sqlite")
    with sqlite3.connect(database) as rows:
        rows.execute("INSERT INTO jobs VALUES (5, 1, :job)", load("formats-1.1/job-of-a-colleague"))
    assert holds(jobs.job(5), {"name": "loud", "owner": "bo", "exit_status": 4})
    user.run("jobs", "wait", "loud", status=3)
    user.run("controller", "down", "-y")
    assert jobs.machines("") == []


@pytest.mark.parametrize("witness", ["tag", "report", "note"])
def test_the_end_of_a_job_that_its_controller_missed(jobs, user, witness):
    restore_user("unattended-job", user)
    (head,) = jobs.machines()
    shutil.rmtree(next(head.rglob("attempt-1")))
    if witness != "tag":
        node = json.loads((head / "node.json").read_text())
        del node["tags"]["clusterhost-job-end"]
        (head / "node.json").write_text(json.dumps(node))
    if witness != "report":
        next(head.rglob("watchdog/report")).unlink()
    if witness == "note":
        restore_user("note", user)
        shutil.rmtree(head)
    else:
        run_job(user, 1)
    jobs.config["available_node_types"]["worker"]["min_workers"] = 0
    jobs.launch("true")
    assert holds(jobs.job(1), {"state": "failed", "exit_status": 5, "recoveries": 0})
    assert jobs.logs(1) == "began\n"


def test_a_watchdog_takes_up_its_lease(user):
    restore_user("unattended-job", user)
    (report,) = user.home.rglob("watchdog/report")
    report.unlink()
    watchdog = user.start("__watchdog", report.with_name("kit") / "cluster.yaml")
    wait_until(lambda: report.exists() or watchdog.poll() is not None, "its report")
    assert holds(json.loads(report.read_text()), {"attempt": 1, "problem": ""})


def test_a_static_head_its_guest_and_the_note_that_it_is_ours(fleet, user):
    old, new = fleet.add_many(2)
    restore("formats-1.1/static-head", old.home, old)
    keys = old.home / ".ssh/authorized_keys"
    keys.write_text(keys.read_text().rstrip() + "\n" + (old.home / "guest-line").read_text())
    cluster = static_cluster(user, [new])
    cluster.config["provider"]["worker_ips"] = [old.address]
    user.env["USER"] = "bob"
    assert "belongs to ana" in cluster.down(status=1).stderr
    restore("formats-1.1/own-heads", user.home)
    cluster.down()
    assert keys.read_text().split() == fleet.public_key.split() and cluster.nodes() == []


def test_the_note_of_a_host_whose_release_was_cut_short(fleet, user):
    head, worker = fleet.add_many(2)
    restore("formats-1.1/unsettled-note", head.home, head)
    restore("formats-1.1/unsettled-worker", worker.home, worker)
    cluster = static_cluster(user, [head])
    user.env["USER"] = "ana"
    assert [(node["id"], node["state"]) for node in cluster.nodes()] == [(worker.address, "failed")]
    cluster.down()
    assert not [*worker.home.glob(".clusterhost/claims/*"),
                *head.home.glob(".clusterhost/unsettled/*")]


def test_the_tags_of_a_slices_hosts_and_googles_rates(cloud, user):
    sample = load("formats-1.1/gcp")
    file = user.write(google.cluster(
        workers=1, worker={**google.SLICE, "acceleratorType": "v5litepod-16"}))
    user.run("up", "-y", file)
    price = user.json("status", file)["price_per_hour"]
    (record,) = cloud.tpu.nodes.values()
    record["metadata"]["clusterhost-host-tags-v1"] = json.dumps(
        {"ray-node-status": json.loads(sample["host-tags"])["ray-node-status"]})
    (rates,) = user.home.rglob("rates-v1/*")
    rates.write_text(sample["rates"].replace("@NOW@", str(int(time.time()))))
    shutil.rmtree(user.home / ".cache/clusterhost/prices")

    status = user.json("status", file)
    assert [node["status"] for node in google.of_kind(status["nodes"], "worker")] == [
        "up-to-date", "update-failed", "up-to-date", "up-to-date"]
    assert price and status["price_per_hour"] == price


def test_a_host_key_in_a_tag_and_a_remembered_head(fleet, user, service):
    def tag_of(line):
        return "v1-" + hashlib.sha256(base64.b64decode(line.split()[1])).hexdigest()[:56]

    sample, head = load("formats-1.1/host-key"), load("formats-1.1/caches")["head"]
    assert tag_of(sample["key"]) == sample["tag"]
    _, host = fleet.add_many(2)
    node = json.loads(head)["node"]
    assert node["internal_ip"] == host.address
    node["tags"].update({"ray-node-status": "up-to-date", "clusterhost-host-key": sample["tag"]})
    service.can, service.nodes = {}, {node["id"]: node}
    cluster = static_cluster(user, [host])
    cluster.config.update(provider=service.provider, max_workers=0)
    assert "host key" in cluster.run("exec", "true", status=1).stderr
    node["tags"]["clusterhost-host-key"] = tag_of((host.dir / "host_key.pub").read_text())
    cluster.up()
    (cache,) = user.home.rglob("clusters/*/head")
    cache.write_text(head)
    assert cluster.exec("echo $CLUSTERHOST_NODE_ID") == "n1\n"


@pytest.mark.parametrize("sample, nodes", [
    ("bridge-tags", [("head", "up-to-date"), ("worker", "up-to-date")]),
    ("bridge-launch", [("head", "uninitialized")]),
    ("bridge-newcomer", [("head", "uninitialized")]),
])
def test_what_the_bridge_knows_and_its_provider_does_not(user, sample, nodes):
    restore_user(sample, user)
    (user.home.parent / "cloud/nodes").mkdir(parents=True, exist_ok=True)
    user.env.update(PYTHONPATH=str(MODULES), PYTHONDONTWRITEBYTECODE="1")
    assert [(node["kind"], node["status"]) for node in user.nodes("cluster.yaml")] == nodes


def test_a_deletion_that_the_bridge_has_asked_for(user):
    restore_user("bridge-deletion", user)
    user.env.update(PYTHONPATH=str(MODULES), PYTHONDONTWRITEBYTECODE="1")
    (node,) = user.nodes("cluster.yaml")
    assert (node["state"], node["reason"]) == ("failed", "its deletion was asked for")


@pytest.mark.parametrize("other_witness", ["notices.json", "ne9c03e"])
def test_a_launch_that_another_computer_has_posted(user, other_witness):
    restore_user("bridge-notices", user)
    next(user.home.parent.rglob(other_witness)).unlink()
    user.env.update(PYTHONPATH=str(MODULES), PYTHONDONTWRITEBYTECODE="1")
    said = user.run("down", "-y", "cluster.yaml", status=1).stderr
    assert "2 of 2 workers" in said
    assert ("ne9c03e, has gone" in said) == (other_witness == "ne9c03e")


def test_cached_prices_and_offers_are_read_or_passed_over(user, service):
    """The service says what the samples say, so only a misreading shows."""
    def dated(text):
        now = int(time.time())
        return text.replace("@NOW@", str(now)).replace("@LATER@", str(now + 3600)).encode()

    def plans():
        return [user.run("plan", *words).stdout.split("as of")[0]
                for words in ([file], [task, "--provider", file])]

    service.sell(offer("big", "north", 2))
    service.can.update(machine_types=True, prices=True)
    service.faults.update(
        machine_types=lambda request: {
            "machine_types": dict.fromkeys(request["node_configs"], {"name": "big"})},
        prices=lambda request: {"prices": [{"per_hour": 2}] * len(request["products"])})
    file, task = cluster_file(user, service.provider), user.write({"run": "true"}, "task.yaml")
    fresh = plans()
    assert all("$2.00" in plan for plan in fresh)

    sample, cache = load("formats-1.1/caches"), user.home / ".cache/clusterhost"
    (prices,) = (path for path in cache.glob("prices/*") if len(path.name) == 32)
    (offers,) = cache.glob("offers/*")
    prices.write_bytes(dated(sample["prices"]))
    offers.write_bytes(dated(sample["offers"]["line"]) + sample["offers"]["records"])
    assert plans() == fresh
