"""One task, on its way through AWS, GCP and Kubernetes."""
import pytest
import yaml

from beds import aws as amazon
from beds import wait_until
from beds.aws import account_fixture  # noqa: F401
from beds.gcp import fixtures as google
from beds.gcp.fixtures import cloud_fixture  # noqa: F401
from beds.gcp.rules import REGION
from beds.jobs import sandbox_jobs  # noqa: F401
from beds.k8s_user import able_pod, pod_cluster
from beds.k8s_user import kubernetes_fixture, space_fixture  # noqa: F401

FULL = [amazon.REGION, "us-east-2"]


@pytest.mark.timeout(600)
@pytest.mark.long
def test_refused_on_aws_preempted_on_gcp_and_finished_on_kubernetes(
        account, cloud, kubernetes, space, jobs, user):
    account.sign_in(user)
    account.add_region(FULL[1])
    account.proxy.full_regions.update(FULL)
    places = [{"provider": {"type": "aws", "region": FULL[0]}},
              {"file": str(user.write(google.cluster(), "gcp.yaml"))},
              {"file": str(user.write(pod_cluster(space, head=able_pod(user)), "k8s.yaml"))}]
    settings = jobs.settings(resources={"cloud": "local"}, copy_credentials=True)
    settings.write_text(settings.read_text() + yaml.dump({"places": places}))
    wanted = [*({"infra": f"aws/{region}", "instance_type": "g4dn.xlarge"} for region in FULL),
              {"infra": f"gcp/{REGION}", "instance_type": "n1-standard-4", "use_spot": True},
              {"infra": "k8s", "cpus": 0.1, "memory": 0.25}]
    task = user.write({
        "resources": {"accelerators": "T4", "ordered": wanted},
        "run": "[ -e state ] && exec cat state; echo on GCP >state; echo written; sleep 600",
    }, "task.yaml")
    firewalls = cloud.compute.network.firewalls
    firewalls.clear()  # So that the job needs a rule of its own.

    with kubernetes.gpus(1, {"nvidia.com/gpu.product": "Tesla-T4"}):
        user.run("jobs", "launch", "-y", "-d", task, "--output", "state", "--output-interval", 1)
        assert all(account.groups(region) for region in FULL) and firewalls
        job = jobs.await_state(1, "running")
        assert job["place"].startswith("gcp") and len(job["candidates"]) == 4
        for region, candidate in zip(FULL, job["candidates"]):
            assert region in candidate["name"] and "sufficient capacity" in candidate["answer"]

        # A save that began before the file was there may end after it.
        wait_until(lambda: "written" in jobs.logs(1), "the checkpoint", 120)
        saves = set()
        wait_until(lambda: saves.add(jobs.job(1)["results"]["saved_at"]) or len(saves) > 2,
                   "two more saves", 120)
        cloud.compute.preempt(*cloud.machines())
        assert user.run("jobs", "logs", 1, "--follow").stdout == "written\non GCP\n"
    job = jobs.job(1)
    assert job["place"] == job["candidates"][3]["name"] and job["recoveries"] == 1
    assert job["reason"] == "the command exited with status 0"

    for region in FULL:
        assert account.instances(region=region) == [] and account.resources(region) == set()
    assert cloud.machines() == {} and firewalls == {}
    assert space.pods() == {}
    user.run("controller", "down", "-y")
    assert user.json("list")["clusters"] == []
