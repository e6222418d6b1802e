"""A user of managed jobs."""
import json
import os
import signal

import pytest
import yaml

from beds import wait_until
from beds.clusters import TestCluster, machines

ENDS = ("succeeded", "failed", "cancelled")


class Jobs(TestCluster):
    def settings(self, section="jobs", **controller):
        path = self.user.home / ".config/clusterhost/config.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(yaml.dump({section: {"controller": controller}}))
        return path

    def launch(self, command, *flags, **options):
        return self.user.run("jobs", "launch", "-y", self.file, *flags, "--", command, **options)

    def detach(self, command, *flags):
        return int(self.launch(command, "--detach", *flags).stdout)

    def queue(self, *flags):
        return self.user.json("jobs", "queue", *flags)["jobs"]

    def job(self, id):
        return next(job for job in self.queue() if job["id"] == id)

    def await_state(self, id, *states):
        def reached():
            job = self.job(id)
            assert job["state"] in states or job["state"] not in ENDS, job
            return job["state"] in states and job

        return wait_until(reached, f"job {id} to be {states}", 120, every=0.3)

    def logs(self, id):
        return self.user.run("jobs", "logs", id).stdout

    def controller(self):
        return self.user.json("controller", "status")["controller"]

    def machines(self, prefix="job-"):
        """The sandbox's nodes as they are on the disk, in clusters with such names."""
        return [path.parent for path in machines(self)
                if json.loads(path.read_text())["tags"]["ray-cluster-name"].startswith(prefix)]

    def kill_processes_of(self, machine, record="node.json"):
        """As a power cut would. They are found by the mark that the sandbox gave them."""
        mark = json.loads((machine / record).read_text())["details"]["mark"]
        for pid in filter(str.isdigit, os.listdir("/proc")):
            try:
                with open(f"/proc/{pid}/limits") as limits:
                    if f" {mark} " in limits.read():
                        os.kill(int(pid), signal.SIGKILL)
            except OSError:
                pass


@pytest.fixture(name="jobs")
def sandbox_jobs(user):
    """Each job has a head and a worker. The test fails if any is left at its end."""
    jobs = Jobs(user, {
        "cluster_name": "unused", "max_workers": 1, "head_node_type": "head",
        "provider": {"type": "local", "sandbox": True},
        "available_node_types": {"head": {}, "worker": {"min_workers": 1}},
    })
    yield jobs
    left = jobs.machines()
    user.close()
    for machine in jobs.machines(""):
        jobs.kill_processes_of(machine)
    assert left == []
