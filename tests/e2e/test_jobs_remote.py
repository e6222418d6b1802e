"""Managed jobs where the controller is another machine."""
import pytest

from beds import wait_until
from beds.aws import RAY_ROLE, ZONES, aws_fixture, cluster  # noqa: F401
from beds.clusters import static_cluster
from beds.fleet import ip
from beds.gcp import fixtures as gcp
from beds.gcp.fixtures import cloud_fixture  # noqa: F401
from beds.gcp.rules import PROJECT, REGION
from beds.jobs import Jobs


def test_on_aws_a_terminated_spot_instance_is_recovered(aws, user):
    jobs = Jobs(user, cluster(head={"InstanceMarketOptions": {"MarketType": "spot"}}))
    jobs.settings(resources={"cpus": "6+", "disk_size": 100})
    id = jobs.detach(f"[ $CLUSTERHOST_JOB_ATTEMPT = 2 ] || {{ {jobs.mark('began')}; sleep 300; }}")
    jobs.await_mark("began")

    by_name = {i["Tags"]["ray-cluster-name"].split("-")[0]: i for i in aws.instances()}
    controller, spot = by_name["jobs"], by_name["job"]
    assert controller["InstanceType"] == "m6i.2xlarge" and "InstanceLifecycle" not in controller
    (disk,) = controller["BlockDeviceMappings"]
    (volume,) = aws.ec2("describe_volumes", VolumeIds=[disk["Ebs"]["VolumeId"]])["Volumes"]
    assert volume["Size"] == 100
    home = aws.machines.hosts[controller["InstanceId"]]
    assert not home.run(f"grep -rlF -e '{user.env['AWS_SECRET_ACCESS_KEY']}' .", check=False)

    aws.proxy.reclaim(spot["InstanceId"])
    assert jobs.await_state(id, "succeeded")["recoveries"] == 1
    assert [i["InstanceId"] for i in aws.instances()] == [controller["InstanceId"]]
    (second,) = [i for i in aws.instances("terminated") if i["InstanceId"] != spot["InstanceId"]]
    assert second["Placement"]["AvailabilityZone"] != spot["Placement"]["AvailabilityZone"]

    user.run("controller", "down", "-y")
    assert aws.instances() == [] and aws.resources() == set()
    assert not list(user.home.rglob("connections/jobs_controller*"))


def test_on_aws_the_controllers_disk_holds_its_image(aws, user):
    jobs = Jobs(user, cluster())
    jobs.settings(resources={"disk_size": 10})
    jobs.launch("true")
    request = aws.proxy.called("RunInstances")[0].params
    (image,) = aws.ec2("describe_images", ImageIds=[request["ImageId"]])["Images"]
    least = image["BlockDeviceMappings"][0]["Ebs"]["VolumeSize"]
    assert int(request["BlockDeviceMapping.1.Ebs.VolumeSize"]) == least > 10


@pytest.mark.long
def test_on_aws_only_what_may_pass_is_tried_again(aws, user):
    jobs = Jobs(user, cluster(head={"InstanceMarketOptions": {"MarketType": "spot"}},
                              availability_zone=",".join(ZONES)))
    id = jobs.detach(f"[ $CLUSTERHOST_JOB_ATTEMPT = 2 ] || {{ {jobs.mark('began')}; sleep 300; }}")
    jobs.await_mark("began")
    aws.proxy.refuse("RunInstances", "MaxSpotInstanceCountExceeded")
    aws.proxy.reclaim(*jobs.ran())
    assert jobs.await_state(id, "succeeded")["recoveries"] == 1 and not aws.proxy.unused_faults()

    aws.proxy.refuse("RunInstances", "MaxSpotInstanceCountExceeded")
    assert "MaxSpotInstanceCountExceeded" in jobs.launch("true", status=1).stderr

    # A zone that was passed over is not why this one fails.
    aws.proxy.room[ZONES[0]] = 0
    jobs.config["setup_commands"] = ["exit 9"]
    assert "exit status 9" in jobs.launch("true", status=1).stderr


def test_on_aws_a_spot_head_may_be_lost_before_its_first_login(aws, user):
    jobs = Jobs(user, cluster(head={"InstanceMarketOptions": {"MarketType": "spot"}}))

    def reclaim_the_first(call):
        spot = [id for id, instance in aws.proxy.instances.items() if instance.spot]
        if len(spot) == 1 and call.action == "RunInstances":
            aws.proxy.reclaim(*spot)

    aws.proxy.after_call = reclaim_the_first
    assert jobs.launch("echo ran").stdout == "1\nran\n"
    assert len(aws.instances("terminated")) == 2


@pytest.mark.long
def test_on_aws_the_controller_takes_whichever_way_is_open(aws, user):
    aws.add_role(RAY_ROLE)
    jobs = Jobs(user, cluster(security_group={"GroupName": "office"}))
    # A proxy that works only on the user's computer.
    tunnel = "exec 3<>/dev/tcp/$0/$1; cat <&3 & cat >&3; kill $!"
    jobs.config["auth"] = {
        "ssh_proxy_command": f"[ $HOME = {user.home} ] && exec bash -c '{tunnel}' %h %p"}
    jobs.launch("true")
    (machine,) = aws.instances()
    assert [group["GroupName"] for group in machine["SecurityGroups"]] == ["office"]
    assert [i.profile for i in aws.proxy.instances.values()][1] == RAY_ROLE

    policy = aws.role_policy(machine["IamInstanceProfile"]["Arn"].rpartition("/")[2])["Statement"]
    assert {s["NotResource"] for s in policy if "NotResource" in s} == {
        s["Resource"] for s in policy if "ec2:TerminateInstances" in s["Action"]
        and "StringLike" in s["Condition"]} == {"arn:aws:ec2:*:*:instance/*"}

    controller = aws.machines.hosts[machine["InstanceId"]]
    for public_or_private in (100, 0):
        routes = [f"unreachable 10.77.{public_or_private + zone}.0/24" for zone in (1, 2, 3)]
        ip(*(f"route add {route}" for route in routes), pid=controller.process.pid)
        jobs.launch("true")
        ip(*(f"route del {route}" for route in routes), pid=controller.process.pid)


def test_credentials_that_a_job_would_outlive_are_refused(aws, user):
    jobs = Jobs(user, cluster())
    jobs.settings(copy_credentials=True)
    user.env["AWS_SESSION_TOKEN"] = "for-an-hour"
    error = jobs.launch("true", status=2).stderr
    assert "AWS_SESSION_TOKEN is set" in error
    jobs.settings(copy_credentials=["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN"])
    assert "AWS_SESSION_TOKEN is set" in jobs.launch("true", status=2).stderr
    jobs.settings(copy_credentials=True)
    del user.env["AWS_SESSION_TOKEN"]
    key, secret = user.env.pop("AWS_ACCESS_KEY_ID"), user.env.pop("AWS_SECRET_ACCESS_KEY")
    (user.home / ".aws").mkdir(exist_ok=True)
    (user.home / ".aws/credentials").write_text(
        "[default]\nrole_arn = arn:aws:iam::123456789012:role/work\nsource_profile = pasted\n"
        f"[pasted]\naws_access_key_id = {key}\naws_secret_access_key = {secret}\n"
        "aws_session_token = for-an-hour\n"
    )
    assert "profile pasted has a session token" in jobs.launch("true", status=2).stderr
    assert aws.instances() == []


def test_force_removes_a_controller_that_cannot_remove_a_job(aws, user):
    jobs = Jobs(user, cluster(head={"DisableApiTermination": True}))
    id = jobs.detach(jobs.held("job"))
    jobs.await_mark("job")
    assert "is running" in user.run("controller", "down", "-y", "--force", status=1).stderr
    jobs.release()
    wait_until(lambda: "not removed yet" in (jobs.job(id)["reason"] or ""), "it to try", every=1)
    name = jobs.job(id)["cluster"]
    user.run("controller", "down", "-y", status=1)
    assert f"down --purge -n {name}" in user.run("controller", "down", "-y", "--force").stderr
    assert [i["Tags"]["ray-cluster-name"] for i in aws.instances()] == [name]


def test_a_worker_that_dies_unannounced_is_a_loss_and_no_failure(aws, user):
    jobs = Jobs(user, cluster(1))
    jobs.config["auth"] = {"ssh_connect_timeout_s": 1}
    id = jobs.detach(f"[ $CLUSTERHOST_JOB_ATTEMPT = 2 ] || {{ {jobs.held('job')}; false; }}")
    jobs.await_mark("job")
    (worker,) = [i["InstanceId"] for i in aws.instances() if i["Tags"]["ray-node-type"] == "worker"]
    aws.machines.hosts[worker].run("kill $(pgrep -x sshd)")
    jobs.release()
    wait_until(lambda: "may be lost" in (jobs.job(id)["reason"] or ""), "it to notice", every=1)
    aws.proxy.reclaim(worker)
    assert jobs.await_state(id, "succeeded")["recoveries"] == 1


@pytest.mark.long
def test_on_gcp_the_controller_has_the_size_that_the_settings_ask_for(cloud, user):
    cloud.identity.vm_account = f"ray-autoscaler-sa-v1@{PROJECT}.iam.gserviceaccount.com"
    cloud.compute.metadata["enable-oslogin"] = "TRUE"
    exempt = {**gcp.VM, "metadata": {"items": [{"key": "enable-oslogin", "value": "FALSE"}]}}
    jobs = Jobs(user, gcp.cluster(head=exempt, worker=exempt))
    jobs.settings(resources={"cloud": "gcp", "region": REGION, "memory": "20+", "disk_size": 100})
    assert jobs.launch("echo ran").stdout == "1\nran\n"
    assert len(cloud.machines()) == 1
    request = cloud.calls("instances.insert")[0].body
    assert request["machineType"].endswith("/e2-standard-8")
    assert int(request["disks"][0]["initializeParams"]["diskSizeGb"]) == 100

    # Google's answer to a launch is first "wait", which is not a lack of capacity.
    jobs.config["setup_commands"] = ["exit 9"]
    assert "exit status 9" in jobs.launch("true", status=1).stderr
    user.run("controller", "down", "-y")
    assert not cloud.machines()


def test_what_was_made_for_a_lost_controller_is_still_removed(aws, user):
    jobs = Jobs(user, cluster())
    jobs.launch("true")
    aws.proxy.reclaim(jobs.controller()["node"])
    assert jobs.controller() is None and aws.resources()
    user.run("controller", "down", "-y")
    assert aws.resources() == set()


def test_a_job_that_fills_its_disk_has_failed(fleet, user):
    controller, machine = fleet.add_many(2)
    jobs = Jobs(user, static_cluster(user, [machine]).config)
    jobs.settings(host=controller.address)
    nodes = "~/.clusterhost/nodes"
    machine.run(f"mkdir -p {nodes} && mount -t tmpfs -o size=1m tmpfs {nodes}")
    jobs.launch(f"cat /dev/zero >{nodes}/all; exit 7", status=7)
    assert jobs.job(1)["recoveries"] == 0
    user.run("controller", "down", "-y")


def test_on_static_hosts_a_broken_connection_is_no_preemption(fleet, user):
    controller, machine = fleet.add_many(2)
    jobs = Jobs(user, static_cluster(user, [machine]).config)
    assert "jobs.controller.host" in jobs.launch("true", status=1).stderr
    jobs.settings(host=controller.address)
    id = jobs.detach(jobs.held("job") + "; hostname")
    jobs.await_mark("job")

    ip(f"link set {machine.link} down")
    wait_until(lambda: "out of touch" in (jobs.job(id)["reason"] or ""), "it to notice", every=1)
    ip(f"link set {machine.link} up")
    controller.reboot()
    jobs.release()
    assert jobs.await_state(id, "succeeded")["recoveries"] == 0
    assert jobs.logs(id) == f"{machine.name}\n"
    assert jobs.ran() == {machine.address: ["start", "job"]}

    user.run("controller", "down", "-y")
    assert (machine.home / ".ssh/authorized_keys").read_text().split() == fleet.public_key.split()
    assert "clusterhost" not in str(controller.processes())
