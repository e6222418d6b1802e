"""Clusters on EC2 from `up` to `down`, with boto3 as the witness."""
import collections
import json
import os

import pytest

from beds.aws import IMAGE, ZONES, account_fixture, aws_fixture, cluster  # noqa: F401
from beds.manual import example_file

RAY_STYLE = f"""
cluster_name: Marten.Spot_2
max_workers: 2
provider:
  type: aws
  region: us-west-2
  availability_zone: us-west-2a, us-west-2b
  cache_stopped_nodes: False
auth:
  ssh_user: ubuntu
available_node_types:
  ray.head.default:
    resources: {{}}
    node_config:
      InstanceType: m5.large
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {{VolumeSize: 140}}
  ray.worker.gpu:
    min_workers: 2
    max_workers: 2
    resources: {{CPU: 3}}
    node_config:
      InstanceType: g4dn.12xlarge
      ImageId: {IMAGE}
      InstanceMarketOptions:
        MarketType: spot
      UserData: |
        #!/bin/sh
        touch /tmp/booted
      TagSpecifications:
        - ResourceType: instance
          Tags: [{{Key: ledger, Value: "00417"}}]
head_node_type: ray.head.default
file_mounts: {{"~/project": ./project}}
setup_commands: [echo once >>~/setup]
head_setup_commands: []
head_start_ray_commands: [touch ~/head-started]
worker_start_ray_commands:
  - echo $RAY_HEAD_IP >~/head-ip; echo "$RAY_OVERRIDE_RESOURCES" >~/resources
"""


def of_kind(aws, kind, *states):
    return [i for i in aws.instances(*states) if i["Tags"]["ray-node-type"] == kind]


def ids(instances):
    return sorted(instance["InstanceId"] for instance in instances)


def home(aws, instance):
    return aws.machines.hosts[instance["InstanceId"]].home


def test_a_ray_file_from_up_to_down(aws, user):
    user.write("print(1)\n", "project/main.py")
    file = user.write(RAY_STYLE)
    user.run("up", "-y", file)

    [head], workers = of_kind(aws, "head"), of_kind(aws, "worker")
    assert head["Tags"].items() >= {
        "ray-cluster-name": "Marten.Spot_2", "Name": "ray-Marten.Spot_2-head",
        "ray-user-node-type": "ray.head.default", "ray-node-status": "up-to-date",
    }.items()
    assert head["Placement"]["AvailabilityZone"] == ZONES[0]
    assert len(workers) == 2
    for worker in workers:
        assert (worker["InstanceLifecycle"], worker["Tags"]["ledger"]) == ("spot", "00417")
        assert worker["Tags"]["ray-node-status"] == "up-to-date"
        assert "IamInstanceProfile" not in worker
        assert (home(aws, worker) / "project/main.py").read_text() == "print(1)\n"
        assert (home(aws, worker) / "head-ip").read_text().strip() == head["PrivateIpAddress"]
        assert json.loads((home(aws, worker) / "resources").read_text()) == {
            "CPU": 3, "GPU": 4, "accelerator_type:T4": 1, "memory": int(192 * 2**30 * 0.7)
        }
    assert user.plan(file) == []
    assert user.run("exec", file, "ls ~; exit 7", status=7).stdout.count("head-started") == 1
    user.run("exec", file, "-A", "true")
    user.run("exec", file, "--node", workers[0]["InstanceId"], "test -e /tmp/booted")

    user.write("just one", "note")
    user.run("rsync-up", file, "note", "~/note", "--node-ip", workers[1]["PrivateIpAddress"])
    assert [(home(aws, i) / "note").exists() for i in (head, *workers)] == [False, False, True]

    user.write(RAY_STYLE.replace("m5.large", "m5.xlarge"))
    user.run("up", "-y", file)
    [new_head] = of_kind(aws, "head")
    assert new_head["InstanceType"] == "m5.xlarge"
    assert ids(aws.instances("terminated")) == ids([head])
    assert ids(of_kind(aws, "worker")) == ids(workers)
    for worker in workers:
        assert (home(aws, worker) / "head-ip").read_text().strip() == new_head["PrivateIpAddress"]

    user.run("down", "-y", file)
    assert aws.instances() == []
    user.run("down", "-y", "--purge", file)
    assert aws.resources() == set()


def test_another_computer_can_see_and_remove_the_cluster(aws, user, make_user):
    user.run("up", "-y", user.write(cluster(1)))
    other = make_user()
    aws.sign_in(other)
    file = other.write(cluster(1))
    assert sorted(node["id"] for node in other.nodes(file)) == ids(aws.instances())
    other.run("down", "-y", "--purge", file)
    assert (aws.instances(), aws.resources()) == ([], set())


def test_stopped_nodes_are_named_and_reused_only_if_unchanged(aws, user):
    def write(**worker):
        file = cluster(1, worker=worker)
        del file["provider"]["cache_stopped_nodes"]
        return user.write(file)

    user.run("up", "-y", write())
    [head], [worker] = of_kind(aws, "head"), of_kind(aws, "worker")
    log = user.run("down", "-y", write()).stderr
    assert ids(aws.instances("stopped")) == ids([head, worker])
    assert all(word in log for word in (*ids([head, worker]), "cost", "--purge")), log

    user.run("up", "-y", write())
    assert ids(aws.instances("running")) == ids([head, worker])

    user.run("down", "-y", write())
    user.run("up", "-y", write(InstanceType="c5.large"))
    assert ids(of_kind(aws, "head", "running")) == ids([head])
    assert [i["InstanceType"] for i in of_kind(aws, "worker", "running")] == ["c5.large"]

    user.run("down", "-y", write())
    user.run("down", "-y", "--purge", write())
    assert (aws.instances(), aws.resources()) == ([], set())


def test_a_stopped_worker_whose_zone_is_full_is_passed_over(aws, user):
    file = user.write({**cluster(0, cache_stopped_nodes=True), "max_workers": 1,
                       "autoscaler": {"enabled": False}})
    user.run("up", "-y", file)
    user.run("scale", "-y", file, "crew=1")
    user.run("scale", "-y", file, "crew=0")
    stopped = ids(aws.instances("stopped"))
    aws.proxy.refuse("StartInstances", "InsufficientInstanceCapacity", status=500)
    assert "another is launched" in user.run("scale", "-y", file, "crew=1").stderr
    assert (len(of_kind(aws, "worker", "running")), ids(aws.instances("stopped"))) == (1, stopped)


def test_workers_of_the_heads_type_do_not_get_its_role(aws, user):
    file = {**cluster(), "max_workers": 1, "autoscaler": {"enabled": False}}
    file["available_node_types"]["lead"].update(min_workers=1, max_workers=1)
    user.run("up", "-y", user.write(file))
    assert [bool(instance.profile) for instance in aws.proxy.instances.values()] == [True, False]


def test_spot_nodes_are_never_stopped_and_their_requests_end_with_them(aws, user):
    options = {"SpotInstanceType": "persistent", "InstanceInterruptionBehavior": "stop"}
    spot = {"InstanceMarketOptions": {"MarketType": "spot", "SpotOptions": options}}
    file = user.write(cluster(2, worker=spot, cache_stopped_nodes=True))
    user.run("up", "-y", file)
    assert len(aws.proxy.leaked_spot_requests()) == 2
    user.run("down", "-y", file)
    assert [i["Tags"]["ray-node-type"] for i in aws.instances()] == ["head"]
    assert aws.proxy.leaked_spot_requests() == []


def test_clusters_with_wildcards_in_their_names_stay_apart(aws, user):
    user.run("up", "-y", user.write(cluster(name="heron")))
    before = aws.resources()
    wild = user.write(cluster(name="her*"), "wild.yaml")
    assert user.nodes(wild) == []
    user.run("down", "-y", "--purge", wild)
    assert (len(aws.instances("running")), aws.resources()) == (1, before)


@pytest.mark.long
def test_calls_do_not_grow_with_nodes(aws, user):
    workers = int(os.environ.get("CLUSTERHOST_TEST_AWS_WORKERS", 48))
    file = user.write(cluster(workers))
    user.run("up", "-y", file)
    assert len(aws.instances("running")) == workers + 1
    user.run("down", "-y", file)
    calls = collections.Counter(call.action for call in aws.proxy.calls)
    print(dict(calls))
    # A busy bed may take longer over so many than a request waits, which is then sent again.
    launches = {call.params["ClientToken"] for call in aws.proxy.called("RunInstances")}
    assert (len(launches), calls["TerminateInstances"]) == (2, 2)
    assert calls["CreateTags"] < workers / 2


@pytest.mark.parametrize("faults", [False, True])
def test_plugin_check_passes(aws, user, faults):
    if faults:
        aws.proxy.lag = 3
        aws.proxy.room = {ZONES[2]: 0}
        aws.proxy.page_size = 1
        for action in ("RunInstances", "CreateTags", "StopInstances", "TerminateInstances"):
            aws.proxy.throttle(action)
            aws.proxy.lose_reply(action)
        aws.proxy.refuse("RunInstances", "InvalidParameterValue", "Invalid IAM Instance Profile")
        aws.proxy.throttle("DescribeInstances")
    report = user.json("plugin", "check", "-y", "--ssh", "aws", user.write(cluster(2)))
    passed = {rule["rule"] for rule in report["rules"] if rule["outcome"] == "passed"}
    assert passed >= {"prepare", "find", "launch-token", "similar-names", "public-keys"}, report
    assert not aws.proxy.unused_faults()
    assert (aws.instances(), aws.resources()) == ([], set())


def test_the_manuals_example(aws, user):
    file = user.write(example_file("aws"))
    user.run("up", "-y", file)
    assert len(of_kind(aws, "worker", "running")) == 4
    user.run("down", "-y", "--purge", file)
    assert (aws.instances(), aws.resources()) == ([], set())
