"""Queues, time limits and preemption on real Slurm."""
import time

import pytest

from beds import wait_until
from beds.jobs import Jobs


def test_a_job_survives_a_preemption_and_a_time_limit(slurm):
    jobs = slurm.cluster(slurm.user("login"), workers=1, kind=Jobs, partition="preemptible")

    def nodes_of_attempt(number):
        """Returns its head and its worker."""
        wait_until(lambda: f" attempt{number}\n" in jobs.trace.read_text(), "the attempt", 240)
        marks = jobs.ran()
        (head,) = [node for node in marks if f"attempt{number}" in marks[node]]
        (worker,) = set(marks) - {head}
        return head, worker

    id = jobs.detach(jobs.held("attempt$CLUSTERHOST_JOB_ATTEMPT"))
    _, worker = nodes_of_attempt(1)
    slurm.preempt(worker)
    head, _ = nodes_of_attempt(2)
    slurm.expire(head)
    last = nodes_of_attempt(3)
    jobs.release()
    job = jobs.await_state(id, "succeeded")
    assert (job["recoveries"], job["restarts"]) == (2, 0)
    log = jobs.user.run("jobs", "logs", id, "--controller").stdout
    assert f"the node {worker} has ended: it was preempted" in log
    assert f"the node {head} has ended: it reached its time limit" in log
    assert not set(last) & set(slurm.jobs())
    jobs.user.run("controller", "down", "-y")


@pytest.mark.long
def test_workers_outlast_a_queued_head_and_are_replaced_before_they_expire(slurm):
    cluster = slurm.cluster(slurm.user("login"), workers=1)
    cluster.config.update(headless_timeout_s=10, stop_commands=[cluster.mark("stop")])
    cluster.up()
    old_head, (worker,) = cluster.head(), cluster.ids(kind="worker")

    # The new head asks for GPUs, and somebody else has them all.
    other = slurm.occupy(f"-N {len(slurm.nodes)} --gres gpu:2")
    wait_until(lambda: slurm.jobs("other")[other] == "RUNNING", "the other job", every=0.2)
    cluster.config["available_node_types"]["boss"]["node_config"]["gres"] = "gpu:1"
    cluster.config["autoscaler"] = {"enabled": True, "replace_ahead_s": 600}
    up = cluster.start("up", "-y")
    wait_until(lambda: "PENDING" in slurm.jobs().values(), "the new head", 120, every=0.2)
    time.sleep(14)  # Nothing is to happen.
    assert "queued: " in cluster.run("status").stderr
    assert slurm.jobs()[worker] == "RUNNING" and old_head not in slurm.jobs()
    slurm.admin(f"scancel {other}")
    assert up.wait() == 0 and cluster.ids(kind="worker") == [worker]

    wait_until(lambda: cluster.autoscaler().get("source"), "the autoscaler", 120, every=0.3)
    cluster.ran()
    slurm.expire(worker, 500)
    wait_until(lambda: worker not in slurm.jobs(), "the old worker to go", 120, every=0.3)
    (successor,) = cluster.await_workers(1)
    assert cluster.trace.read_text().splitlines() == [f"{successor} start", f"{worker} stop"]
    assert all(node["expires_at"] > time.time() + 600 for node in cluster.nodes())
    cluster.down()
    assert slurm.jobs() == {}
