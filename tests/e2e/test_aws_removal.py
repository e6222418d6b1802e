"""On EC2, only the right machines are removed, in the right way, and none is left behind."""
import signal

import pytest

from beds import wait_until
from beds.aws import aws_fixture, cluster  # noqa: F401
from beds.fleet import make_key


@pytest.fixture
def person(aws, make_user):
    """Makes a user of the account, at a computer that knows nothing of the cluster."""
    def make(name):
        user = make_user()
        user.env["USER"] = name
        aws.sign_in(user)
        return user

    return make


def states(aws):
    return {i: instance.state for i, instance in aws.proxy.instances.items()}


def tag_values(aws, key):
    return {instance["Tags"].get(key) for instance in aws.instances("running")}


def interrupt_an_unanswered_launch(aws, user, file):
    aws.proxy.listings_lag = True
    aws.proxy.withhold_reply("RunInstances")
    up = user.start("up", "-y", file)
    wait_until(lambda: aws.proxy.instances, "EC2 to take the request")
    up.send_signal(signal.SIGINT)
    assert up.wait() != 0


@pytest.mark.parametrize("command", ["up", "down"])
def test_somebody_elses_cluster_is_left_alone_unless_it_is_taken_over(aws, person, command):
    ana, ben = person("ana"), person("ben")
    ana.run("up", "-y", ana.write(cluster(1)))
    before = states(aws)
    file = ben.write(cluster(head={"InstanceType": "m5.xlarge"}))
    refused = ben.run(command, "-y", file, status=None)
    assert (states(aws), refused.returncode) == (before, 1), refused.stderr
    assert "ana" in refused.stderr and "--take-over" in refused.stderr
    assert tag_values(aws, "clusterhost-owner") == {"ana"}

    ben.run(command, "-y", "--take-over", file)
    assert {states(aws)[i] for i in before} == {"terminated"}
    assert tag_values(aws, "clusterhost-owner") == ({"ben"} if command == "up" else set())


def test_an_up_that_races_a_colleagues_leaves_no_head_of_its_own(aws, person):
    ana, ben = person("ana"), person("ben")
    ana.run("up", "-y", ana.write(cluster()))
    [(theirs, instance)] = aws.proxy.instances.items()
    aws.ec2("create_tags", Resources=[theirs],
            Tags=[{"Key": "ray-node-status", "Value": "uninitialized"}])

    def reveal(call):
        if call.action == "RunInstances" and not call.error:
            instance.unseen = 0

    aws.proxy.after_call = reveal
    for _ in range(3):  # The lower id wins, so each way has its chances.
        instance.unseen = 1000
        assert "has removed the nodes that it launched" in ben.run(
            "up", "-y", ben.write(cluster()), status=1).stderr
        assert [head["InstanceId"] for head in aws.instances()] == [theirs]


def test_a_cluster_is_handed_over_with_its_key(aws, person, scratch):
    make_key(scratch / "key")
    auth = {"auth": {"ssh_user": "ubuntu", "ssh_private_key": str(scratch / "key")}}
    ana, ben = person("ana"), person("ben")
    ana.run("up", "-y", ana.write({**cluster(), **auth}))
    [head] = states(aws)
    file = ben.write({**cluster(1), **auth})
    ben.run("up", "-y", file)
    assert (states(aws)[head], len(aws.instances("running"))) == ("running", 2)
    ben.run("down", "-y", file)
    assert aws.instances() == []


@pytest.mark.parametrize("command", ["down --purge", "up"])
def test_a_stopped_cluster_is_not_for_another_to_remove(aws, person, command):
    ana, ben = person("ana"), person("ben")
    file = ana.write(cluster(1, cache_stopped_nodes=True))
    ana.run("up", "-y", file)
    ana.run("down", "-y", file)
    before = set(states(aws))
    config = cluster(1)
    config["available_node_types"][config["head_node_type"]]["node_config"]["EbsOptimized"] = True
    said = ben.run(*command.split(), "-y", ben.write(config), status=1).stderr
    assert "belongs to ana" in said and "--take-over" in said
    assert states(aws) == dict.fromkeys(before, "stopped")


def test_its_owner_can_remove_a_cluster_after_losing_its_key(aws, person):
    before, after = person("ana"), person("ana")
    before.run("up", "-y", before.write(cluster(1)))
    after.run("down", "-y", after.write(cluster(1)))
    assert aws.instances() == []


def test_restarted_nodes_share_a_life_and_keep_their_owner(aws, person):
    user = person("ana")
    file = user.write(cluster(1, cache_stopped_nodes=True))
    user.run("up", "-y", file)
    before, [life] = states(aws), tag_values(aws, "clusterhost-life")
    assert life and tag_values(aws, "clusterhost-owner") == {"ana"}
    user.run("down", "-y", file)
    user.run("up", "-y", file)
    [life] = tag_values(aws, "clusterhost-life")
    assert life
    assert (states(aws), tag_values(aws, "clusterhost-owner")) == (before, {"ana"})


def test_a_node_that_is_still_starting_keeps_its_disk(aws, user):
    file = user.write(cluster(2, cache_stopped_nodes=True))
    user.run("up", "-y", file)
    _, slow, other = states(aws)
    aws.ec2("stop_instances", InstanceIds=[slow])
    aws.ec2("start_instances", InstanceIds=[slow])
    aws.proxy.instances[slow].state = "pending"

    def start_once_refused(call):
        if call.error == "IncorrectInstanceState" and states(aws)[other] == "stopped":
            aws.proxy.finish_starting()

    aws.proxy.after_call = start_once_refused
    errors = user.run("down", "-y", file).stderr
    assert set(states(aws).values()) == {"stopped"}
    assert not aws.proxy.called("TerminateInstances")
    assert f"waiting for {slow} to finish starting" in errors


def test_down_stops_a_node_whose_start_is_not_listed_yet(aws, user):
    file = user.write(cluster(cache_stopped_nodes=True))
    user.run("up", "-y", file)
    user.run("down", "-y", file)
    [head] = states(aws)
    aws.proxy.instances[head].state = "running"
    assert len(aws.instances("stopped")) == 1
    user.run("down", "-y", file)
    assert states(aws) == {head: "stopped"}


def test_down_after_an_interrupted_restart_keeps_the_disk(aws, user):
    file = user.write(cluster(cache_stopped_nodes=True))
    user.run("up", "-y", file)
    user.run("down", "-y", file)
    aws.proxy.slow_to_start = True
    up = user.start("up", "-y", file)
    wait_until(lambda: "pending" in states(aws).values(), "the restart")
    up.send_signal(signal.SIGINT)
    up.wait()

    aws.proxy.after_call = lambda call: call.error and aws.proxy.finish_starting()
    user.run("down", "-y", file)
    assert list(states(aws).values()) == ["stopped"]


def test_down_resolves_an_unanswered_launch_that_no_listing_shows(aws, user):
    file = user.write(cluster())
    interrupt_an_unanswered_launch(aws, user, file)
    user.run("down", "-y", file)
    assert list(states(aws).values()) == ["terminated"]


def test_down_names_an_unanswered_launch_that_it_cannot_resolve(aws, user):
    file = user.write(cluster())
    interrupt_an_unanswered_launch(aws, user, file)
    rights = dict(user.env)
    aws.sign_in(user, ["iam:*", "ec2:[!R]*"])
    done = user.run("down", "-y", file, status=1)
    assert "launch" in done.stderr and "lead" in done.stderr
    assert "is down" not in done.stdout + done.stderr

    user.env = rights
    user.run("down", "-y", file)
    assert list(states(aws).values()) == ["terminated"]


def test_a_launch_that_is_repeated_under_another_owner_makes_no_twin(aws, person):
    user = person("ana")
    file = user.write(cluster())
    interrupt_an_unanswered_launch(aws, user, file)

    def appear_once_asked_for_again(call):
        if call.action == "RunInstances":
            for instance in aws.proxy.instances.values():
                instance.listed = True

    aws.proxy.after_call = appear_once_asked_for_again
    user.env["USER"] = "ana_lopez"
    user.run("up", "-y", file)
    assert list(states(aws).values()) == ["running"]
    assert len({call.params["ClientToken"] for call in aws.proxy.called("RunInstances")}) == 1
