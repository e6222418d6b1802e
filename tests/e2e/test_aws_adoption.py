"""Taking over a cluster that Ray's own launcher made, while Ray's autoscaler runs it."""
import subprocess

import pytest

from beds import ray, tool_bin, wait_until
from beds.aws import RAY_ROLE, aws_fixture, cluster  # noqa: F401

# Notes whether the autoscaler was alive at the moment when its file changed.
WATCHER = """
until grep -qs clusterhost ~/ray_bootstrap_config.yaml; do sleep 0.02; done
if grep -qs . /proc/{pid}/cmdline; then echo alive; else echo gone; fi
"""


def install_ray(host):
    ray.install(host)
    with (host.home / ".bashrc").open("a") as bashrc:
        # Ray's autoscaler gets the head's role from the bed's instance metadata.
        bashrc.write(f"export AWS_EC2_METADATA_DISABLED=false CLUSTERHOST_NODE_IP={host.address}\n")


def autoscalers(host):
    processes = host.processes().items()
    return [pid for pid, args in processes if "/autoscaler/" in args and "/monitor.py" in args]


@pytest.mark.long
def test_a_cluster_of_rays_is_adopted_with_no_instance_replaced(aws, user):
    aws.machines.before_boot = install_ray
    aws.add_role(RAY_ROLE)  # Ray would sleep for half a minute on making it.
    file = cluster(1)
    for node_type in file["available_node_types"].values():
        node_type["resources"] = {"CPU": 1}
    file.update(
        auth={"ssh_user": "ubuntu"},
        head_start_ray_commands=ray.head_commands(),
        worker_start_ray_commands=ray.worker_commands(),
    )
    uncopyable = user.write({**file, "file_mounts": {"/proc/absent": __file__}}, "faulty.yaml")
    file = user.write(file)
    rights = dict(user.env)
    aws.sign_in(user, ["*"])
    launcher = subprocess.run(
        [tool_bin("ray") / "ray", "up", "-y", "--no-config-cache", "--disable-usage-stats", file],
        env={**user.env, "TMPDIR": str(user.cwd)}, stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
    )
    assert launcher.returncode == 0, launcher.stdout
    user.env = rights

    def ready():
        return [i for i in aws.instances() if i["Tags"]["ray-node-status"] == "up-to-date"]

    wait_until(lambda: len(ready()) == 2, "Ray's autoscaler to bring up the worker", 180)
    by_kind = {i["Tags"]["ray-node-type"]: i["InstanceId"] for i in ready()}
    head, worker = (aws.machines.hosts[by_kind[kind]] for kind in ("head", "worker"))
    [autoscaler] = autoscalers(head)
    daemons, resources = (ray.daemons(head), ray.daemons(worker)), aws.resources()
    assert all(daemons)

    assert {node["id"] for node in user.nodes(file)} == set(by_kind.values())
    assert {action["action"] for action in user.plan(file)} == {"update"}
    assert autoscalers(head) == [autoscaler]

    watcher = subprocess.Popen(
        head.command(WATCHER.format(pid=autoscaler)), stdout=subprocess.PIPE, text=True
    )
    user.run("up", "-y", uncopyable, status=1)
    assert watcher.communicate()[0] == "gone\n"
    user.run("up", "-y", "--no-restart", file)
    assert autoscalers(head) == []
    assert (ray.daemons(head), ray.daemons(worker)) == daemons

    count = "import ray; ray.init('auto'); print(sum(n['Alive'] for n in ray.nodes()), 'alive')"
    assert "2 alive" in user.run("exec", file, f'python -c "{count}"').stdout
    assert {i["InstanceId"] for i in aws.instances("running")} == set(by_kind.values())
    assert (len(aws.proxy.instances), aws.resources()) == (2, resources)

    user.run("down", "-y", file)
    assert aws.instances() == []
