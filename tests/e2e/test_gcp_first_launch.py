"""What a newcomer meets on Google Cloud: the defaults, a new project, and the first slice."""
import pytest
import yaml

from beds import ray, wait_until
from beds.gcp.fixtures import SLICE, VM, cloud_fixture, cluster  # noqa: F401
from beds.gcp.identity import HEAD_ACCOUNT, SCOPE
from beds.gcp.rules import PROJECT
from beds.manual import code_blocks

USES_RAY = {"head_start_ray_commands": ["ray"], "worker_start_ray_commands": ["ray"]}


def installed(fleet):
    return [(host.home / "pip-installed").read_text().split() for host in fleet.hosts]


def test_the_default_setup_works_on_the_default_image(cloud, fleet, user):
    cloud.guests.stock_software = True
    file = user.write({"cluster_name": "ibis", "provider": cluster()["provider"], **USES_RAY})
    user.run("up", "-y", "--no-autoscaler", "--min-workers", 1, file)
    assert installed(fleet) == [["ray[default]"]] * 2


def test_the_manuals_example(cloud, fleet, user):
    cloud.guests.stock_software = True
    example = {**yaml.safe_load(code_blocks("gcp", "yaml")[0]), **USES_RAY}
    example["provider"]["project_id"] = PROJECT
    file = user.write(example)
    user.run("up", "-y", "--no-autoscaler", file)
    assert installed(fleet) == [["ray[default]"]] * 3
    user.run("down", "-y", file)
    left = cloud.google("inventory")
    assert left["vms"] == left["slices"] == []


def test_a_new_account_and_its_roles_are_waited_for(cloud, user):
    cloud.identity.lag, cloud.identity.vm_account = 3, HEAD_ACCOUNT
    file = user.write({**cluster(), "autoscaler": {"enabled": True}})
    errors = user.run("up", "-y", file).stderr
    assert len(cloud.calls("instances.insert")) == 4 and len(cloud.created) == 1
    assert "on the head: waiting for Google to apply the roles" in errors
    assert user.json("status", file)["autoscaler"]["alive"] is True


def test_a_head_whose_own_account_lacks_a_role_is_not_waited_for(cloud, user):
    cloud.identity.vm_account = email = cloud.identity.add_account("runner")
    head = {**VM, "serviceAccounts": [{"email": email, "scopes": [SCOPE]}]}
    file = user.write({**cluster(head=head), "autoscaler": {"enabled": True}})
    assert "Required 'compute.instances.list'" in user.run("up", "-y", file, status=1).stderr


RESERVES_A_SLICE = """
import ray
from ray._private.accelerators.tpu import reserve_tpu_slice

ray.init(address="auto", logging_level="ERROR")
reserve_tpu_slice("2x2x2", "TPU-V4")
"""


@pytest.mark.long
def test_rays_reservation_of_a_slice_launches_one(cloud, fleet, user):
    cloud.identity.vm_account = HEAD_ACCOUNT
    content = cluster(worker=SLICE)
    content["available_node_types"]["larger"] = {
        "node_config": {**SLICE, "acceleratorType": "v4-32"}}
    user.run("up", "-y", user.write(content))
    (head,) = fleet.hosts
    ray.install(head)
    head.run(f"echo export GCE_METADATA_HOST={cloud.address} >>.bashrc")
    content.update(autoscaler={}, head_start_ray_commands=ray.head_commands(cpus=0))
    file = user.write(content)
    user.run("up", "-y", file)
    (head.home / "program.py").write_text(RESERVES_A_SLICE)
    head.run("setsid python program.py >result 2>&1 </dev/null &")

    def infeasible():
        return user.json("status", file)["autoscaler"].get("infeasible")

    wait_until(lambda: cloud.tpu.nodes or infeasible(), "the autoscaler to decide", 120, every=1)
    assert [node["acceleratorType"] for node in cloud.tpu.nodes.values()] == ["v4-16"]
