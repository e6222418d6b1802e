"""Managed jobs while the controller's disk is full."""
import re
import sqlite3
from pathlib import Path

import pytest

from beds import wait_until
from beds.clusters import static_cluster
from beds.jobs import Jobs

# With a second link to each file, removing one makes no room, as in a home far over its quota.
FILL = """cd ~/.clusterhost; kept=$(mktemp -d kept-XXXX)
find nodes local/ -type f -not -path '*/notes/*' -exec ln --backup=numbered -t $kept {} +
mount -o remount,size=$(($(df --output=used . | tail -1) + 64))k ~/.clusterhost
! cat /dev/zero 2>/dev/null >$kept/all"""


def spare_notes():
    return set(Path("/var/tmp").glob("clusterhost-note-*"))


def test_jobs_end_and_are_cancelled_and_the_truth_is_recorded_later(fleet, user):
    controller, *machines = fleet.add_many(4)
    controller.run("mkdir -p .clusterhost && mount -t tmpfs tmpfs .clusterhost"
                   " && mkdir .clusterhost/local && ln -s .clusterhost/local .local")
    strangers = spare_notes()

    def launch(machine, command, *flags):
        jobs = Jobs(user, static_cluster(user, [machine]).config)
        jobs.settings(host=controller.address)
        id = jobs.detach(f"{jobs.mark(machine.name)}; {command}", *flags)
        jobs.await_mark(machine.name)
        return jobs, id

    wait = "until [ -e ~/go ]; do sleep 0.1; done"
    _, good = launch(machines[0], f"{wait}; seq 9999")
    _, flaky = launch(machines[1], f"{wait}; ((CLUSTERHOST_JOB_ATTEMPT > 1))", "--max-restarts", 1)
    jobs, endless = launch(machines[2], "sleep 999")
    assert not any(machine.is_free() for machine in machines)
    # As on a file system that refuses even to overwrite.
    controller.run(f"rm .clusterhost/nodes/*/*/*/notes/{jobs.job(endless)['cluster']}")
    controller.run(FILL)

    for machine in machines[:2]:
        machine.run("touch go")
        wait_until(machine.is_free, "its release", 120)
    assert jobs.await_state(good, "succeeded")["exit_status"] == 0
    user.run("jobs", "cancel", endless)
    assert machines[2].is_free() and jobs.job(endless)["state"] == "cancelled"

    controller.run("mount -o remount,size=50% .clusterhost")
    assert jobs.await_state(flaky, "succeeded")["restarts"] == 1
    wait_until(lambda: jobs.logs(good).split() == [str(i) for i in range(1, 10000)], "its output")
    wait_until(lambda: controller.run("ls .clusterhost/nodes/*/*/*/notes") == "retired\n", "notes")
    controller.run("cp .clusterhost/nodes/*/*/*/jobs.sqlite .")
    rows = sqlite3.connect(controller.home / "jobs.sqlite").execute(
        "SELECT over, json_extract(job, '$.state'), json_extract(job, '$.attempt') FROM jobs")
    assert list(rows) == [(1, "succeeded", 1), (1, "succeeded", 2), (1, "cancelled", 1)]

    # Its service cannot even start.
    jobs.ran()
    _, last = launch(machines[0], "sleep 999")
    controller.run(FILL)
    controller.run("read -r pid _ <.clusterhost/nodes/*/*/services/*/supervisor; kill -9 -- -$pid")
    assert "only while this command runs" in user.run("jobs", "cancel", last).stderr
    assert machines[0].is_free()
    user.run("controller", "down", "-y")
    assert spare_notes() <= strangers
    wait_until(lambda: "clusterhost" not in str(controller.processes()), "its processes to end")


def test_a_job_is_removed_though_its_launch_is_still_in_the_journal(slurm):
    jobs = slurm.cluster(slurm.user("outside"), 1, kind=Jobs)
    slurm.run("mkdir .local")
    slurm.login.run(f"mount -t tmpfs -o size=1m,mode=777 tmpfs {slurm.home}/.local")
    id = jobs.detach(jobs.held("job"))
    jobs.await_mark("job")
    slurm.run("cp -al .local/state .local/kept && ! cat /dev/zero 2>/dev/null >.local/all")
    jobs.release()
    jobs.await_state(id, "succeeded")
    wait_until(lambda: not slurm.jobs(), "an empty queue", every=0.2)


def test_more_output_than_the_disks_hold_is_capped_and_the_job_ends_well(fleet, user):
    controller, machine = fleet.add_many(2)
    jobs = Jobs(user, static_cluster(user, [machine]).config)
    jobs.settings(host=controller.address)
    for host in (controller, machine):
        host.run("mkdir -p .clusterhost && mount -t tmpfs tmpfs .clusterhost")
    id = jobs.detach(f"{jobs.held('job')}; seq 10000000 17777777")
    jobs.await_mark("job")
    for host in (controller, machine):
        host.run("used=$(df --output=used .clusterhost | tail -1);"
                 " mount -o remount,size=$((used + 60000))k .clusterhost")
    jobs.release()

    followed = user.run("jobs", "logs", id, "--follow").stdout
    assert followed.startswith("10000000\n") and followed.endswith("\n17777777\n")
    assert jobs.job(id)["reason"] == "the command exited with status 0"
    start, dropped, end = re.split(r"\[clusterhost: (\d+) bytes were dropped.*\n", jobs.logs(id))
    assert 4 << 20 <= len(start) < 6 << 20 and 16 << 20 <= len(end) < 18 << 20
    # A line feed may have been added before the notice.
    assert len(start) + int(dropped) + len(end) - 70_000_002 in (0, 1)
    assert machine.is_free()

    fill = "cat /dev/zero 2>/dev/null >.clusterhost/all"
    said = jobs.launch(f"{fill}; seq 200000; rm .clusterhost/all; exit 3", status=3).stdout
    assert "the node's disk was full" in said


@pytest.mark.parametrize("has_saved", [True, False])
def test_a_fetch_tells_that_the_last_save_found_no_room(fleet, user, has_saved):
    controller, head = fleet.add_many(2)
    controller.run("mkdir -p .clusterhost && mount -t tmpfs tmpfs .clusterhost"
                   " && mkdir .clusterhost/local")
    jobs = Jobs(user, static_cluster(user, [head]).config)
    jobs.settings(host=controller.address)
    first = "echo old >out" if has_saved else "true"
    id = jobs.detach(f"{first}; {jobs.held('job')}; truncate -s 8M out",
                     "--output", "out", "--output-interval", 3)
    jobs.await_mark("job")
    if has_saved:
        wait_until(lambda: user.run("jobs", "fetch", id, status=None).returncode == 0, "a save",
                   120, every=0.5)
    controller.run(FILL)
    jobs.release()
    assert jobs.await_state(id, "failed")["results"]["problem"]
    said = user.run("jobs", "fetch", id, status=0 if has_saved else 1).stderr
    assert ("earlier one" if has_saved else "launch it again") in said
    user.run("controller", "down", "-y")
