"""The bridge on Ray's own providers, through autoscaling with real Ray."""
import subprocess

import pytest

from beds import ray, tool_bin, wait_until
from beds.aws import RAY_ROLE, aws_fixture, cluster  # noqa: F401
from beds.bridge import start_coordinator
from beds.clusters import TestCluster

ON_A_WORKER = """
import socket, ray
ray.init(address="auto", logging_level="ERROR")
print("ran on", ray.get(ray.remote(num_cpus=1)(lambda: socket.gethostname()).remote()))
"""


def with_real_ray(user, config):
    user.env["PATH"] += f":{tool_bin('ray')}"
    config.update(
        head_start_ray_commands=ray.head_commands(cpus=0),
        worker_start_ray_commands=ray.worker_commands(),
        max_workers=1,
        idle_timeout_minutes=0.05,
    )
    return TestCluster(user, config)


def test_rays_coordinator(fleet, user, make_user):
    server, *hosts = fleet.add_many(4)
    for host in hosts:
        ray.install(host)
    start_coordinator(server, hosts)
    common = {
        "provider": {"type": "local", "coordinator_address": f"{server.address}:7000"},
        "auth": {"ssh_user": "root", "ssh_private_key": str(fleet.key)},
    }
    theirs = with_real_ray(make_user(), {**common, "cluster_name": "theirs"})
    theirs.config.update(head_start_ray_commands=[], max_workers=0, stop_commands=[])
    theirs.up()

    ours = with_real_ray(user, {**common, "cluster_name": "ours"})
    ours.config.update(head_node_type="head", available_node_types={
        "head": {"max_workers": 0}, "worker": {"resources": {"CPU": 1}}})
    ours.up()
    assert f"ran on {hosts[2].name}" in ours.exec("python -", input=ON_A_WORKER)
    wait_until(lambda: not ray.daemons(hosts[2]), "the worker to leave", 120, every=1)
    ours.down()
    assert ours.nodes() == [] and not ray.daemons(hosts[1])
    assert theirs.ids() == [hosts[0].address]


def on_aws(aws, user, **provider):
    aws.add_role(RAY_ROLE)  # Ray sleeps for half a minute when it makes one.
    aws.sign_in(user, ["*"])
    module = "ray.autoscaler._private.aws.node_provider.AWSNodeProvider"
    return {**cluster(type="external", module=module, **provider), "auth": {"ssh_user": "ubuntu"}}


def test_rays_aws_provider_stops_a_node_and_revives_it(aws, user):
    user.env["CLUSTERHOST_RAY_PYTHON"] = str(tool_bin("ray") / "python")
    stopping = TestCluster(user, on_aws(aws, user, cache_stopped_nodes=True))
    stopping.config["head_start_ray_commands"] = [stopping.mark("start")]
    stopping.up()
    assert "only stops nodes" in stopping.down().stderr
    # Ray's tagging takes a second, so the removal ends between two of the host's calls.
    assert len(aws.proxy.called("StopInstances")) == 1
    (stopped,) = aws.instances("stopped")
    stopping.up()
    assert stopping.ran() == {stopped["InstanceId"]: ["start", "start"]}


@pytest.mark.long
def test_rays_aws_provider_as_an_external_module(aws, user):
    def install(host):
        ray.install(host)
        with (host.home / ".bashrc").open("a") as bashrc:  # The head's role, from the bed.
            bashrc.write("unset AWS_EC2_METADATA_DISABLED\n")

    aws.machines.before_boot = install
    scaled = with_real_ray(user, on_aws(aws, user))
    scaled.config["available_node_types"]["lead"]["resources"] = {"CPU": 0}
    before = aws.resources()
    assert [action["action"] for action in scaled.plan()] == ["launch"]
    assert aws.resources() == before

    scaled.up()
    assert "key ray-autoscaler_us-west-2" in aws.resources()
    said = scaled.exec("python -", input=ON_A_WORKER)
    head, worker = aws.machines.hosts.values()
    assert f"ran on {worker.name}" in said
    wait_until(lambda: len(aws.instances()) == 1, "the worker to leave", 120, every=1)

    made = aws.resources()
    user.close()
    subprocess.run(["rm", "-r", user.home / ".local/state", user.home / ".ssh"], check=True)
    scaled.down()
    assert aws.instances() == [] and aws.resources() == made
