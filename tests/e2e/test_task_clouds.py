"""The machines that AWS, GCP, Kubernetes and Slurm find for a task, and what they launch for it."""
import pytest

from beds import aws as amazon
from beds import wait_until
from beds.aws import account_fixture, aws_fixture  # noqa: F401
from beds.aws.proxy import DEFAULT_IMAGES
from beds.gcp import fixtures as google
from beds.gcp.compute import DEEP_LEARNING
from beds.gcp.fixtures import cloud_fixture  # noqa: F401
from beds.gcp.rules import PROJECT, REGION, ZONES
from beds.jobs import Jobs
from beds.k8s import RBAC
from beds.k8s_user import able_pod, pod_cluster
from beds.k8s_user import kubernetes_fixture, space_fixture  # noqa: F401


def task(user, run="true", **resources):
    return user.write({"resources": resources, "run": run}, "task.yaml")


def candidates(user, *flags, **resources):
    return user.json("plan", task(user, **resources), *flags)["candidates"]


def machines(user, *flags, **resources):
    """Each candidate's type and price."""
    return [(each["machine_type"], each["price_per_hour"] and round(each["price_per_hour"], 4))
            for each in candidates(user, *flags, **resources)]


def refusal(user, *flags, **resources):
    done = user.run("plan", task(user, **resources), *flags, status=None)
    assert done.returncode != 0, done.stdout
    return done.stderr


def test_aws_offers_what_a_region_sells(account, user):
    account.sign_in(user)
    here = {"infra": f"aws/{amazon.REGION}"}
    # Cheaper ones of that size are burstable, or of another architecture.
    assert machines(user, **here) == [("m5.2xlarge", 0.4)]
    assert machines(user, **here, instance_type="t3.2xlarge") == [("t3.2xlarge", 0.33)]
    names = {"a10g": "g5.xlarge", "T4:4": "g4dn.12xlarge",
             "A100:8": "p4d.24xlarge", "A100-80GB:8": "p4de.24xlarge", "Inferentia2": "inf2.xlarge",
             "V100-32GB:8": "p3dn.24xlarge", "T4g": "g5g.xlarge"}
    found = machines(user, **here, ordered=[{"accelerators": name} for name in names])
    assert [machine for machine, _ in found] == list(names.values())
    assert machines(user, **here, accelerators="L4:0.25")[0] == ("g6f.2xlarge", 0.45)
    assert len(account.proxy.called("GetProducts")) == 2  # The two pages of one listing.

    spot = {"accelerators": "T4", "use_spot": True}
    places = [{"infra": "aws/us-east-2"}, {"infra": f"aws/*/{amazon.ZONES[0]}"}]
    assert machines(user, **spot, any_of=places) == [("g4dn.xlarge", 0.12), ("g4dn.xlarge", 0.147)]

    assert "no image with drivers" in refusal(user, **here, instance_type="g4ad.xlarge")
    assert "has no image ami-12345678" in refusal(user, **here, image_id="ami-12345678")
    assert "is for arm64" in refusal(user, **here, image_id=DEFAULT_IMAGES["arm64"])
    assert "aws:team" in refusal(user, **here, labels={"aws:team": "x"})
    assert "ray-cluster-name" in refusal(user, **here, labels={"ray-cluster-name": "other"})
    assert not account.proxy.called("RunInstances")


def test_aws_offers_machines_to_a_user_who_may_not_read_prices(account, user):
    denial = {"Effect": "Deny", "Action": ["pricing:*"], "Resource": "*"}
    account.sign_in(user, [*amazon.documented_rights(), denial])
    (found,) = candidates(user, cloud="aws", accelerators="A10G")
    assert (found["region"], found["price_per_hour"]) == ("us-east-1", None)
    assert "pricing:GetProducts" in found["why_unknown"]


def test_a_task_runs_on_aws(aws, user):
    aws.add_region("us-east-2")
    place = user.write(amazon.cluster(head={"SubnetId": aws.subnets[0]}))
    file = task(user, "echo ran", infra="aws/us-east-2", accelerators="T4", use_spot=True,
                disk_size=80, labels={"team": "Vision & Sound"})
    assert "ran\n" in user.run("jobs", "launch", "-y", file, "--provider", place).stdout
    (launch,) = (call for call in aws.proxy.called("RunInstances")
                 if call.params["InstanceType"] == "g4dn.xlarge")
    assert launch.region == "us-east-2" and launch.params.items() >= {
        "ImageId": DEFAULT_IMAGES["x86_64"], "InstanceMarketOptions.MarketType": "spot",
        "BlockDeviceMapping.1.Ebs.VolumeSize": "80"}.items()
    (instance,) = (each for each in aws.proxy.instances.values() if each.kind == "g4dn.xlarge")
    assert instance.tags["team"] == "Vision & Sound"
    user.run("controller", "down", "-y")
    assert aws.instances() + aws.instances(region="us-east-2") == []


def test_gcp_offers_what_each_zone_sells(cloud, user):
    here = {"infra": f"gcp/{REGION}"}
    assert machines(user, **here)[0] == ("e2-standard-8", 8 * 0.02 + 32 * 0.003)
    (t4,) = candidates(user, **here, accelerators="T4:2")  # It is too few for n1-standard-64.
    assert (t4["machine_type"], t4["zones"]) == ("n1-standard-4", ZONES[:2])
    assert t4["price_per_hour"] == pytest.approx(4 * 0.03 + 15 * 0.004 + 2 * 0.35)
    assert machines(user, **here, accelerators="T4:4", cpus="64")[0][0] == "n1-standard-64"
    assert candidates(user, **here, accelerators="L4:2")[0]["zones"] == ZONES[1:]
    assert machines(user, **here, accelerators="L4", use_spot=True) == [("g2-standard-4", 0.256)]
    assert machines(user, **here, accelerators="H100", use_spot=True) == [("a3-highgpu-1g", None)]
    assert "H100" in refusal(user, **here, accelerators="H100")
    assert "T4" in refusal(user, zone=ZONES[2], cloud="gcp", accelerators="T4")
    assert machines(user, **here, accelerators="tpu-v5litepod-8") == [("v5litepod-8", 8 * 1.5)]

    assert "team: Vision" in refusal(user, **here, labels={"team": "Vision"})
    assert "was not found" in refusal(user, **here, image_id=google.UBUNTU + "s")
    assert "docker" in refusal(user, **here, accelerators="tpu-v4-8", image_id="docker:docker.io/a")
    assert "raised to the 100 GB" in user.run("plan", task(user, **here, disk_size=50)).stderr


def test_tasks_run_on_gcp(cloud, user):
    cloud.identity.vm_account = f"ray-autoscaler-sa-v1@{PROJECT}.iam.gserviceaccount.com"
    place = user.write(google.cluster(zones=ZONES[::-1]))

    def launch(**resources):
        file = task(user, "echo ran", use_spot=True, labels={"team": "vision"}, **resources)
        assert "ran\n" in user.run("jobs", "launch", "-y", file, "--provider", place).stdout

    launch(accelerators="T4", disk_size=120)
    insert = cloud.calls("instances.insert")[-1]
    disk = insert.body["disks"][0]["initializeParams"]
    assert (disk["sourceImage"], disk["diskSizeGb"]) == (DEEP_LEARNING, 120)
    assert insert.arguments["zone"] == ZONES[1] and insert.body["labels"]["team"] == "vision"
    assert insert.body["guestAccelerators"][0]["acceleratorType"].endswith("/nvidia-tesla-t4")
    assert insert.body["scheduling"]["provisioningModel"] == "SPOT"

    launch(accelerators="tpu-v4-8", accelerator_args={"runtime_version": "base"})
    (create,) = cloud.calls("nodes.create")
    assert (create.body["runtimeVersion"], create.body["schedulingConfig"]) == (
        "base", {"spot": True})
    user.run("controller", "down", "-y")
    assert cloud.machines() == {}


def allow_listing_nodes(space):
    named = {"metadata": {"name": space.name}}
    rule = {"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}
    space.call("POST", f"{RBAC}/clusterroles", {**named, "rules": [rule]})
    space.call("POST", f"{RBAC}/clusterrolebindings", {
        **named, "roleRef": {"kind": "ClusterRole", "name": space.name},
        "subjects": [{"kind": "ServiceAccount", "name": "launcher", "namespace": space.name}]})
    review = {"spec": {"user": f"system:serviceaccount:{space.name}:launcher",
                       "resourceAttributes": {"verb": "list", "resource": "nodes"}}}
    wait_until(lambda: space.call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews",
                                  review)["status"]["allowed"], "the role")


def test_kubernetes_tells_gpus_by_the_labels_of_nodes(kubernetes, space, user):
    place = "--provider", user.write(pod_cluster(space))
    assert "no label is known" in refusal(user, *place, accelerators="H1000")
    allow_listing_nodes(space)
    labels = {"karpenter.k8s.aws/instance-gpu-name": "a100", "karpenter.sh/capacity-type": "spot",
              "karpenter.k8s.aws/instance-gpu-memory": "81920"}
    with kubernetes.gpus(2, labels):
        spot = {"infra": "k8s/bed", "use_spot": True}
        (found,) = candidates(user, *place, **spot, accelerators="A100-80GB:2")
        assert (found["region"], found["price_per_hour"]) == ("bed", None)
        assert "A100-80GB" in refusal(user, *place, **spot, accelerators="L4")
        refusal(user, *place, infra="k8s/bed", accelerators="A100-80GB")
        refusal(user, *place, **{**spot, "infra": "k8s/other"})
        assert "no spaces" in refusal(user, *place, **spot, labels={"a": "no spaces"})
    # GKE may add a machine with any GPU. Another section keeps the cached offers out of it.
    with kubernetes.gpus(0, {"cloud.google.com/gke-nodepool": "default"}):
        config = pod_cluster(space, provider={"kubeconfig": "~/.kube/config"})
        (found,) = candidates(user, "--provider", user.write(config), accelerators="H100:8")
        assert found["accelerator"] == "H100"


@pytest.mark.long
def test_a_task_moves_on_to_the_gpu_that_kubernetes_has(kubernetes, space, user):
    """The role for pods may not list nodes, so only the scheduler can tell."""
    place = user.write(pod_cluster(space, head=able_pod(user)))
    jobs = Jobs(user, {})
    jobs.settings(queue_minutes=0.02)
    file = task(user, "until [ -e /tmp/go ]; do sleep 0.1; done", accelerators=["L4", "T4"],
                cpus=1, memory=0.5, labels={"example.com/team": "vision"})
    with kubernetes.gpus(1, {"nvidia.com/gpu.product": "Tesla-T4"}):
        id = int(user.run("jobs", "launch", "-y", "--detach", file, "--provider", place).stdout)
        jobs.await_state(id, "running")
        ((name, running),) = space.pods("example.com/team=vision").items()
        amounts = {"cpu": "1", "memory": "512Mi", "nvidia.com/gpu": "1"}
        assert running["spec"]["containers"][0]["resources"] == {
            "requests": amounts, "limits": amounts}
        assert "Tesla-T4" in str(running["spec"]["affinity"])
        space.kubectl("exec", name, "--", "touch", "/tmp/go")
        jobs.await_state(id, "succeeded")
        user.run("controller", "down", "-y")
    assert space.pods() == {}


def test_a_task_runs_on_slurm(slurm):
    user = slurm.user("login")
    assert [each["zones"] for each in candidates(user, cloud="slurm")] == [["main"]]
    assert "T4" in refusal(user, cloud="slurm", accelerators="A100")
    assert "spot" in refusal(user, cloud="slurm", use_spot=True)
    assert "busybox" in refusal(user, cloud="slurm", image_id="docker:busybox")
    refusal(user, infra="slurm/elsewhere")
    with slurm.failing("sinfo", "fatal: Could not establish a configuration source"):
        said = refusal(user, infra="slurm/*/short")
    assert "provider.login_node" in said and "retry 2" not in said

    facts = "$SLURM_JOB_PARTITION $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE $CUDA_VISIBLE_DEVICES"
    file = task(user, f"echo {facts}", infra="slurm/bed/preemptible", accelerators="T4:2", cpus=3,
                memory="2+")
    assert "preemptible 3 2048 0,1\n" in user.run("jobs", "launch", "-y", file).stdout
    user.run("controller", "down", "-y")
    assert slurm.jobs() == {}
