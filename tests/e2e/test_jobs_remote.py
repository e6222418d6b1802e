"""Managed jobs where the controller is another machine."""
from beds import wait_until
from beds.aws import aws_fixture, cluster  # noqa: F401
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


def test_on_gcp_the_controller_has_the_size_that_the_settings_ask_for(cloud, user):
    cloud.identity.vm_account = f"ray-autoscaler-sa-v1@{PROJECT}.iam.gserviceaccount.com"
    jobs = Jobs(user, gcp.cluster())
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
    machine.run("mkdir -p ~/.clusterhost && mount -t tmpfs -o size=1m tmpfs ~/.clusterhost")
    jobs.launch("cat /dev/zero >~/.clusterhost/all; exit 7", status=7)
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
