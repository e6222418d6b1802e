"""The KubeRay provider, on a real Kubernetes cluster with a stand-in for the operator."""
import json
import signal
import time

import pytest

from beds import wait_until
from beds.k8s import pod
from beds.k8s_operator import REPLICA, RayCluster, group
from beds.k8s_user import KUBERAY_ROLE, PLUGIN, by_kind, doctor, having, passed_rules, scale, up
from beds.k8s_user import (  # noqa: F401
    injector_fixture, kubernetes_fixture, relay_fixture, space_fixture,
)


@pytest.fixture
def ray_cluster(space, relay, user):
    """Makes the RayCluster of cluster.yaml. The user has only the documented role for KubeRay."""
    relay.token = space.account("scaler", KUBERAY_ROLE)
    user.write({"cluster_name": "wren", "provider": {"type": "kuberay", "namespace": space.name}})
    made = []

    def make(*groups, **options):
        made.append(RayCluster(space, "wren", groups, **options))
        return made[-1]

    yield make
    for cluster in made:
        cluster.close()


def test_life_of_a_ray_cluster(space, relay, ray_cluster, user):
    ray = ray_cluster(group("cpu", 2, maxReplicas=3), group("gpu", 1, minReplicas=1))
    file = "cluster.yaml"
    head, workers = by_kind(user, file)
    assert sorted(node["type"] for node in workers) == ["cpu", "cpu", "gpu"]
    assert user.run("exec", file, "hostname").stdout == head["id"] + "\n"
    user.run("rsync-up", file, file, "/tmp/copy", "--node-ip", workers[0]["internal_ip"])
    assert space.read(workers[0]["id"], "/tmp/copy") == (user.cwd / file).read_text()
    assert user.plan(file) == []
    scale(user, "cpu=2")
    assert "max_workers 3" in scale(user, "cpu=4", status=2).stderr
    assert relay.bodies("PATCH") == []

    scale(user, "cpu=1", "gpu=2")
    assert len(relay.bodies("PATCH")) == 1
    assert ray.replicas() == {"cpu": 1, "gpu": 2}
    assert [each["status"]["phase"] for each in ray.pods("gpu").values()] == ["Running"] * 2
    (named,) = ray.groups()["cpu"]["scaleStrategy"]["workersToDelete"]
    assert named in {node["id"] for node in workers} and named not in ray.pods()

    done = user.run("down", "-y", file)
    assert "the head" in done.stderr and "not deleted" in done.stderr
    assert ray.replicas() == {"cpu": 0, "gpu": 1}
    assert set(ray.pods()) == {head["id"], *ray.pods("gpu")} and len(ray.pods()) == 2
    assert ray.surplus == []


@pytest.mark.parametrize("label", [REPLICA, "replicaIndex", None])
@pytest.mark.long
def test_replicas_of_several_hosts(ray_cluster, user, label):
    ray = ray_cluster(group("tpu", 1, numOfHosts=2), replica_label=label)
    scale(user, "tpu=2")
    before = set(ray.pods("tpu"))
    assert (ray.replicas(), len(before)) == ({"tpu": 2}, 4)
    scale(user, "tpu=1")
    named = set(ray.groups()["tpu"]["scaleStrategy"]["workersToDelete"])
    assert (ray.replicas(), len(named), ray.surplus) == ({"tpu": 1}, 2, [])
    assert set(ray.pods("tpu")) == before - named


def test_a_concurrent_edit_never_scales_the_wrong_group(relay, ray_cluster, user):
    ray = ray_cluster(group("cpu", 0))

    def insert_a_group(method, path):
        if method == "PATCH" and len(relay.bodies("PATCH")) == 1:
            ray.edit("add", "/spec/workerGroupSpecs/0", group("new", 0))

    relay.interfere = insert_a_group
    scale(user, "cpu=1")
    assert (ray.replicas(), len(relay.bodies("PATCH"))) == ({"new": 0, "cpu": 1}, 2)


def test_a_pod_that_the_operator_was_just_making_costs_no_other(relay, ray_cluster, user):
    ray = ray_cluster(group("cpu", 2))
    with ray.pause:  # It has read this count, and its request for the third pod is on the way.
        ray.edit("add", "/spec/workerGroupSpecs/0/replicas", 3)
        scaling = user.start("scale", "-y", "cluster.yaml", "cpu=1")
        wait_until(lambda: "scaleStrategy" in ray.groups()["cpu"], "the patch")
        ray.create("worker", "cpu", pod(), {})
    assert scaling.wait() == 0, scaling.stderr.read()
    assert (ray.replicas(), len(ray.pods("cpu")), ray.surplus) == ({"cpu": 1}, 1, [])


def test_a_pod_that_is_replaced_just_before_the_patch_costs_no_other(
        space, relay, ray_cluster, user):
    ray = ray_cluster(group("cpu", 2))

    def replace_the_named_pod(method, path):
        if method != "PATCH" or len(relay.bodies("PATCH")) > 1:
            return
        (named,) = relay.bodies("PATCH")[0][-1]["value"]["workersToDelete"]
        with ray.pause:
            space.call("DELETE", f"{space.core}/pods/{named}?gracePeriodSeconds=0")
            ray.reconcile()

    relay.interfere = replace_the_named_pod
    scale(user, "cpu=1")
    assert (ray.replicas(), len(ray.pods("cpu")), ray.surplus) == ({"cpu": 1}, 1, [])


def test_a_pod_that_is_stuck_terminating_holds_up_only_its_group(space, ray_cluster, user):
    ray = ray_cluster(group("gpu", 0), group("cpu", 2))
    stuck = next(iter(ray.pods("cpu")))
    space.call("PATCH", f"{space.core}/pods/{stuck}", {"metadata": {"finalizers": ["a.test/hold"]}})
    with ray.pause:
        ray.edit("add", "/spec/workerGroupSpecs/1/scaleStrategy", {"workersToDelete": [stuck]})
        ray.edit("add", "/spec/workerGroupSpecs/1/replicas", 1)
    wait_until(lambda: "deletionTimestamp" in ray.pods()[stuck]["metadata"], "the deletion")

    waiting = user.start("scale", "-y", "cluster.yaml", "gpu=1", "cpu=2")
    wait_until(lambda: ray.pods("gpu"), "the other group to grow", 30)
    assert ray.groups()["cpu"]["scaleStrategy"]["workersToDelete"] == [stuck]
    assert "a.test/hold" in user.run("status", "cluster.yaml").stderr + json.dumps(
        user.nodes("cluster.yaml"))
    space.call("PATCH", f"{space.core}/pods/{stuck}", {"metadata": {"finalizers": None}})
    assert waiting.wait() == 0, waiting.stderr.read()
    assert (ray.replicas(), len(ray.pods("cpu")), ray.surplus) == ({"gpu": 1, "cpu": 2}, 2, [])


def test_work_that_needs_a_slice_or_a_label_gets_its_group(space, ray_cluster, user):
    slice = pod(resources={"limits": {"google.com/tpu": 4}})
    slice["spec"]["nodeSelector"] = {"cloud.google.com/gke-tpu-accelerator": "tpu-v5-lite-podslice",
                                     "cloud.google.com/gke-tpu-topology": "2x4"}
    ray = ray_cluster(
        group("plain", 0, resources={"CPU": "1"}),
        group("spot", 0, resources={"CPU": "1"}, labels={"market": "spot"}),
        group("tpu", 0, numOfHosts=2, template=slice))

    def work(resources, labels):
        rules = [{"key": key, "values": [value], "negated": False} for key, value in labels.items()]
        return {"resources": resources, "count": 1, "labels": rules}

    # The head has no Ray, so this answers in its place. A slice is reserved as Ray Train does it.
    load = {"demand": [work({"CPU": 1}, {"market": "spot"})], "spreads": [], "requested": [],
            "grouped": [work({"TPU-v5litepod-8-head": 1},
                             {"ray.io/tpu-worker-id": "0", "ray.io/tpu-pod-type": "v5litepod-8"})],
            "nodes": [], "drivers": 0}
    python = f"""#!/bin/bash
        read -r program
        while read -r request; do printf '\\nclusterhost-answer %s\\n' '{json.dumps(load)}'; done"""
    space.kubectl("exec", "-i", *ray.pods("headgroup"), "--", "sh", "-c",
                  "cat >/bin/python3; chmod +x /bin/python3", input=python, check=True)
    loop = user.start("autoscale", "cluster.yaml")
    assert "adding" in next(line for line in loop.stderr if "adding" in line or "can ever" in line)
    wait_until(lambda: any(ray.replicas().values()), "the patch")
    assert ray.replicas() == {"plain": 0, "spot": 1, "tpu": 1}


def test_an_injected_sidecar_is_not_the_node(injector, ray_cluster, user):
    ray_cluster(head=pod(env=[{"name": "WHO", "value": "ray"}]))
    assert user.run("exec", "cluster.yaml", "echo $WHO").stdout == "ray\n"


def test_down_withdraws_replicas_that_never_came(space, ray_cluster, user):
    ray = ray_cluster(group("gpu", 0))
    ray.frozen.add("gpu")
    ray.edit("add", "/spec/workerGroupSpecs/0/replicas", 2)
    wait_until(lambda: space.call("GET", ray.path)["status"]["conditions"], "the failure")
    assert "exceeded quota" in user.run("status", "cluster.yaml").stderr
    user.run("down", "-y", "cluster.yaml")
    assert ray.replicas() == {"gpu": 0}


def test_scale_withdraws_replicas_of_the_named_groups_alone(ray_cluster, user):
    ray = ray_cluster(group("cpu", 1), group("gpu", 0))
    ray.frozen |= {"cpu", "gpu"}
    for index in (0, 1):
        ray.edit("add", f"/spec/workerGroupSpecs/{index}/replicas", 2)
    scale(user, "cpu=1")
    assert (ray.replicas(), ray.surplus) == ({"cpu": 1, "gpu": 2}, [])


def test_a_pod_that_comes_while_replicas_are_withdrawn_is_no_success(relay, ray_cluster, user):
    ray = ray_cluster(group("cpu", 1))
    with ray.pause:
        ray.edit("add", "/spec/workerGroupSpecs/0/replicas", 2)
        scaling = user.start("scale", "-y", "cluster.yaml", "cpu=1")
        assert any("waiting for the operator" in line for line in scaling.stderr)
        ray.reconcile()
    assert scaling.wait() == 1 and "further workers" in scaling.stderr.read()
    assert (ray.replicas(), ray.surplus) == ({"cpu": 2}, [])


def test_a_pod_is_ready_only_with_its_probe_and_its_whole_replica(space, ray_cluster, user):
    probe = {"exec": {"command": ["test", "-e", "/tmp/ray"]}, "periodSeconds": 1}
    ray = ray_cluster(group("cpu", 0, template=pod(readinessProbe=probe)),
                      group("tpu", 1, numOfHosts=2))
    waiting = user.start("scale", "-y", "cluster.yaml", "cpu=1")
    assert any("ContainersNotReady" in line for line in waiting.stderr)
    space.kubectl("exec", *ray.pods("cpu"), "--", "touch", "/tmp/ray")
    assert waiting.wait() == 0

    with ray.pause:
        space.delete_pod(next(iter(ray.pods("tpu"))))
        (left,) = [node for node in user.nodes("cluster.yaml") if node["type"] == "tpu"]
    assert (left["status"], left["reason"]) == ("waiting", "its replica has 1 of 2 hosts")


def test_an_old_pod_that_turns_unready_has_not_failed_to_boot(space, ray_cluster, user):
    probe = {"exec": {"command": ["test", "!", "-e", "/tmp/busy"]}, "periodSeconds": 1,
             "timeoutSeconds": 30}
    ray = ray_cluster(group("cpu", 1, minReplicas=1, template=pod(readinessProbe=probe)))
    scale(user, "cpu=1")
    user.write({"cluster_name": "wren", "boot_timeout_s": 20,
                "provider": {"type": "kuberay", "namespace": space.name},
                "autoscaler": {"demand_command": "echo '{\"demand\": []}'"}})
    loop = user.start("autoscale", "cluster.yaml")
    next(line for line in loop.stderr if "scaling the cluster" in line)
    loop.send_signal(signal.SIGSTOP)
    space.kubectl("exec", *ray.pods("cpu"), "--", "touch", "/tmp/busy")
    wait_until(lambda: "ContainersNotReady" in str(user.nodes("cluster.yaml")), "it to show")
    time.sleep(20)  # The loop last saw it ready longer ago than a boot may take.
    loop.send_signal(signal.SIGCONT)
    assert "booting" in next(line for line in loop.stderr if "ContainersNotReady" in line)


@pytest.mark.parametrize("least", [0, 1])
@pytest.mark.long
def test_pods_that_never_start_are_given_up(ray_cluster, user, least):
    ray = ray_cluster(group("gpu", 0, template=pod("localhost/typo:1")))
    ray.edit("add", "/spec/workerGroupSpecs/0/minReplicas", least)
    errors = scale(user, "gpu=1", status=1).stderr
    assert "ErrImageNeverPull" in errors and next(ray.serial) <= 5
    assert ray.replicas() == {"gpu": least}


@pytest.mark.long
def test_the_autoscaler_follows_edits_and_outlasts_a_refusal(space, relay, ray_cluster, user):
    ray = ray_cluster(group("cpu", 1))
    (idle,) = ray.pods("cpu")
    demand = json.dumps({"demand": [], "idle_seconds": {idle: 9999}})
    user.write({"cluster_name": "wren", "provider": {"type": "kuberay", "namespace": space.name},
                "autoscaler": {"demand_command": f"echo '{demand}'"}})
    denial = [b'HTTP/1.0 403 Forbidden\r\n\r\n{"message": "the webhook says no"}']
    relay.interfere = lambda method, path: denial.pop() if method == "PATCH" and denial else None
    loop = user.start("autoscale", "cluster.yaml")
    wait_until(lambda: not ray.pods("cpu"), "the second try")
    assert not denial

    ray.edit("add", "/spec/workerGroupSpecs/0", group("new", 1))
    assert any("node types have changed" in line for line in loop.stderr)
    assert any("scaling the cluster" in line for line in loop.stderr)
    assert (ray.replicas(), len(relay.bodies("PATCH"))) == ({"new": 1, "cpu": 0}, 2)


def test_doctor(space, relay, ray_cluster, user):
    assert "wren does not exist" in doctor(user, "cluster.yaml", status=1)["RayCluster"]
    unmountable = pod(volumeMounts=[{"name": "absent", "mountPath": "/data"}])
    ray = ray_cluster(group("gpu", 0, template=unmountable))
    checks = doctor(user, "cluster.yaml")
    assert having("passed", checks) >= {"identity", "permissions", "operator", "scaling"}
    assert "Pod of gpu" in having("unknown", checks)

    relay.token = space.token  # It may try out pods, but not read the RayCluster.
    checks = doctor(user, "cluster.yaml", status=1)
    assert checks["permissions"].endswith("may not get rayclusters, patch rayclusters")

    everything = {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}
    relay.token = space.account("owner", [everything])
    space.limit("two", {"pods": "2"})
    ray.frozen.add("gpu")
    ray.edit("add", "/spec/workerGroupSpecs/0/replicas", 2)
    wait_until(lambda: space.call("GET", ray.path)["status"]["conditions"], "the failure")
    checks = doctor(user, "cluster.yaml", status=1)
    assert having("failed", checks) == {"operator", "Pod of gpu", "quota"}
    assert len(space.pods()) == 1


def test_ray_clusters_that_must_not_be_scaled(relay, ray_cluster, user):
    assert "wren does not exist" in user.run("status", "cluster.yaml", status=1).stderr
    ray = ray_cluster(group("cpu", 1), enableInTreeAutoscaling=True)
    assert len(user.nodes("cluster.yaml")) == 2
    assert "its own autoscaler" in scale(user, "cpu=2", status=1).stderr
    assert "its own autoscaler" in user.run("down", "-y", "cluster.yaml", status=1).stderr
    assert "its own autoscaler" in user.run("autoscale", "cluster.yaml", status=1).stderr
    ray.edit("add", "/spec/enableInTreeAutoscaling", False)
    with ray.pause:
        ray.edit("add", "/spec/suspend", True)
        assert "is suspended" in scale(user, "cpu=2", status=1).stderr
    wait_until(lambda: not ray.pods(), "the operator to delete the pods")
    assert "only its manager can start one" in up(user, "cluster.yaml", status=1).stderr
    assert relay.bodies("PATCH") == []


@pytest.mark.parametrize("hosts", [1, 2])
def test_kuberay_passes_plugin_check(relay, ray_cluster, user, hosts):
    ray = ray_cluster(group("work", 1, numOfHosts=hosts, maxReplicas=4))
    before = set(ray.pods())
    user.run("plugin", "check", "-y", PLUGIN, "cluster.yaml", status=2)
    assert relay.bodies("PATCH") == []
    assert passed_rules(user, "cluster.yaml", "--use-cluster", "wren") >= {"rounds", "terminate"}
    assert (ray.replicas(), set(ray.pods())) == ({"work": 1}, before)
