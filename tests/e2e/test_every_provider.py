"""One user with a cluster on every provider at once, who loses first the files and then all."""
import contextlib
import shutil

import pytest

from beds import aws as ec2
from beds.aws import aws_fixture  # noqa: F401
from beds.clusters import static_cluster
from beds.fleet import Fleet
from beds.gcp import fixtures as gcp
from beds.gcp.cloud import Cloud
from beds.k8s_operator import RayCluster, group
from beds.k8s_user import KUBERAY_ROLE, PODS_ROLE, log_in, pod_cluster
from beds.k8s_user import kubernetes_fixture, space_fixture  # noqa: F401
from beds.slurm import running as running_slurm

PLACE_KEYS = ("provider", "auth")


@pytest.fixture
def world(aws, space, user, scratch):
    """By a cluster's name: its file, and what tells how many machines the service really holds."""
    with contextlib.ExitStack() as stack:
        def fleet(net):
            return stack.enter_context(contextlib.closing(Fleet(scratch / net, net)))

        cloud = stack.enter_context(contextlib.closing(Cloud(fleet("10.66"))))
        gcp.log_in(user, cloud)
        hosts = fleet("10.55").add_many(2)
        slurm = stack.enter_context(running_slurm(nodes=1))
        stack.callback(user.close)
        yield {
            "on-aws": (ec2.cluster(), lambda: len(aws.instances())),
            "on-gcp": (gcp.cluster(), lambda: len(cloud.machines())),
            "on-hosts": (static_cluster(user, hosts).config, lambda: sum(
                any(host.home.glob(".clusterhost/claims/*")) for host in hosts)),
            "on-kubernetes": (pod_cluster(space), lambda: len(space.pods())),
            "on-slurm": ({**slurm.cluster(user).config, "head_start_commands": []},
                         lambda: len(slurm.jobs())),
        }


def at_once(user, *commands):
    for process in [user.start(*command) for command in commands]:
        _, said = process.communicate()
        assert process.returncode == 0, said


def running(user, *arguments):
    rows = user.json("list", "--timeout", 120, *arguments)["clusters"]
    assert [row["error"] for row in rows if row["error"]] == []
    return [(row["name"], row["running"]) for row in rows]


@pytest.mark.long
def test_each_cluster_is_seen_and_removed_by_name_without_files_or_state(world, user):
    sizes = [(name, 2 if name == "on-hosts" else 1) for name in world]

    def bring_up_and_delete_the_files():
        files = [user.write({**file, "cluster_name": name}, f"files/{name}.yaml")
                 for name, (file, _) in world.items()]
        at_once(user, *(("up", "-y", file) for file in files))
        shutil.rmtree(user.cwd / "files")
        assert [(name, count()) for name, (_, count) in world.items()] == sizes

    def remove_by_name():
        assert [(name, len(user.nodes(name))) for name in world] == sizes
        at_once(user, *(("down", "-y", name) for name in world))
        assert [name for name, (_, count) in world.items() if count()] == []
        assert running(user) == []

    bring_up_and_delete_the_files()
    assert running(user) == running(user, "--discover") == sizes
    remove_by_name()

    bring_up_and_delete_the_files()
    user.close()
    shutil.rmtree(user.home / ".local/state")
    assert running(user) == []
    places = [user.write({key: file[key] for key in PLACE_KEYS if key in file}, f"{name}.yaml")
              for name, (file, _) in world.items()]
    assert running(user, "--discover", *places) == sizes
    for place in places:
        place.unlink()
    remove_by_name()


def test_a_discovered_pod_cluster_is_purged_of_its_own_services(kubernetes, space, user):
    rule = {"apiGroups": [""], "resources": ["services"], "verbs": ["*"]}
    log_in(user, {"token": space.account("wider", [*PODS_ROLE, rule])}, **kubernetes.cluster)
    for name, service in ("Lost & found", "lost"), ("kept", "kept"):
        services = [{"metadata": {"name": service}, "spec": {"ports": [{"port": 80}]}}]
        file = user.write(pod_cluster(space, provider={"services": services}, cluster_name=name))
        user.run("up", "-y", file)
    shutil.rmtree(user.home / ".local/state")
    assert running(user, "--discover", file) == [("Lost & found", 1), ("kept", 1)]
    user.run("down", "-y", "--purge", "Lost & found")
    assert list(space.objects("services")) == ["kept"] and len(space.pods()) == 1


def test_ray_clusters_are_discovered(kubernetes, space, user):
    log_in(user, {"token": space.account("scaler", KUBERAY_ROLE)}, **kubernetes.cluster)
    with contextlib.closing(RayCluster(space, "wren", [group("cpu", 1)])):
        place = user.write({"provider": {"type": "kuberay", "namespace": space.name}})
        assert running(user, "--discover", place) == [("wren", 2)]
        assert len(user.nodes("wren")) == 2 and running(user) == []
