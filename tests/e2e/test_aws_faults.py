"""EC2 at its worst: late, lossy, throttled and full. Nothing is made twice, and nothing leaks."""
import collections
import re

import pytest

from beds.aws import ZONES, account_fixture, aws_fixture, cluster  # noqa: F401
from beds.aws.tools import REGION

IN_ORDER = ",".join(ZONES)


def ever_launched(cloud):
    return cloud.instances("pending", "running", "stopped", "shutting-down", "terminated")


def zones(cloud):
    return collections.Counter(i["Placement"]["AvailabilityZone"] for i in cloud.instances())


def test_instances_that_appear_late_are_waited_for(aws, user):
    aws.proxy.lag = 4
    file = user.write(cluster(2))
    log = user.run("up", "-y", file).stderr
    assert len(ever_launched(aws)) == 3
    assert {i["Tags"]["ray-node-status"] for i in aws.instances()} == {"up-to-date"}
    warning = re.search(
        r"does not show instance (i-\w+) yet \(\w+ matched 0 instances\); "
        r"trying again in [\d.]+ s \(retry 1 of 12\)", log,
    )
    assert warning and warning[1] in aws.proxy.instances, log


def test_an_instance_that_never_appears_is_given_up_on_and_not_leaked(aws, user):
    aws.proxy.lag = 10**6
    user.env["BOTO_MAX_RETRIES"] = "2"
    file = user.write(cluster())
    log = user.run("up", "-y", file, status=1).stderr
    assert "(retry 2 of 2)" in log and "(retry 3" not in log
    assert "raise BOTO_MAX_RETRIES" in log
    [instance] = aws.proxy.instances.values()

    del user.env["BOTO_MAX_RETRIES"]
    instance.unseen = 3
    user.run("down", "-y", file)
    assert aws.instances() == []


@pytest.mark.parametrize("action", ["DescribeInstances", "CreateTags", "TerminateInstances"])
def test_any_call_may_deny_an_instance_that_others_show(aws, user, action):
    def deny_once(call):
        if call.action == "RunInstances":
            [instance] = aws.proxy.instances
            message = f"The instance ID '{instance}' does not exist"
            aws.proxy.refuse(action, "InvalidInstanceID.NotFound", message)

    aws.proxy.after_call = deny_once
    file = user.write(cluster())
    user.run("up", "-y", file)
    user.run("down", "-y", file)
    assert not aws.proxy.unused_faults()
    assert (len(ever_launched(aws)), aws.instances()) == (1, [])


@pytest.mark.parametrize("denial", ["InvalidInstanceID.NotFound", "UnauthorizedOperation"])
def test_down_straight_after_up_leaks_nothing(aws, user, denial):
    aws.proxy.rights_depend_on_tags = denial == "UnauthorizedOperation"
    file = user.write(cluster(2))
    user.run("up", "-y", file)
    late = list(aws.proxy.instances.values())[-1]
    late.unseen = 10**6

    def appear_once_denied(call):
        if call.action == "TerminateInstances":
            late.unseen = min(late.unseen, 3)

    aws.proxy.after_call = appear_once_denied
    user.run("down", "-y", file)
    assert aws.proxy.called("TerminateInstances")[0].error == denial
    assert aws.instances() == []


def test_a_new_role_key_and_group_are_waited_for(aws, user):
    refuse = aws.proxy.refuse
    refuse("AddRoleToInstanceProfile", "NoSuchEntity", status=404)
    aws.proxy.lose_reply("CreateSecurityGroup")
    refuse("RunInstances", "InvalidGroup.NotFound")
    refuse("RunInstances", "InvalidKeyPair.NotFound")
    refuse("RunInstances", "InvalidParameterValue", "Invalid IAM Instance Profile name")
    log = user.run("up", "-y", user.write(cluster())).stderr
    for what in ("head's role", "security group", "key pair", "head's instance profile"):
        assert f"the {what} is not usable yet" in log
    assert (len(ever_launched(aws)), len(aws.resources())) == (1, 4)
    assert len(aws.groups()["ray-autoscaler-heron"]["IpPermissions"]) == 2


@pytest.mark.parametrize("new_process", [False, True])
def test_a_lost_reply_makes_no_twin_when_a_better_zone_has_room_again(aws, user, new_process):
    proxy = aws.proxy
    proxy.refuse("RunInstances", "InsufficientInstanceCapacity", status=500)
    proxy.lose_reply("RunInstances")
    file = user.write(cluster(availability_zone=IN_ORDER))

    def appear_once_asked_for_again(_):  # So that looking for it does not help.
        if len(proxy.called("RunInstances")) > 2:
            for instance in proxy.instances.values():
                instance.unseen = 0

    proxy.lag, proxy.after_call = 10**6, appear_once_asked_for_again
    if new_process:
        user.env["BOTO_MAX_RETRIES"] = "0"
        user.run("up", "-y", file, status=1)
        del user.env["BOTO_MAX_RETRIES"]
    user.run("up", "-y", file)
    tried = [proxy.zones[call.params["SubnetId"]] for call in proxy.called("RunInstances")]
    assert tried == [ZONES[0], ZONES[1], ZONES[1]]
    assert len(ever_launched(aws)) == 1


def test_full_zones_and_short_launches_spill_into_other_zones(aws, user):
    aws.proxy.room = {ZONES[0]: 0, ZONES[1]: 3}
    user.run("up", "-y", user.write(cluster(4, availability_zone=IN_ORDER)))
    assert zones(aws) == {ZONES[1]: 3, ZONES[2]: 2}
    assert len(ever_launched(aws)) == 5


def test_a_zone_without_the_instance_type_is_passed_over(aws, user):
    aws.proxy.refuse("RunInstances", "Unsupported")
    user.run("up", "-y", user.write(cluster(availability_zone=f"{ZONES[1]},{ZONES[0]}")))
    assert zones(aws) == {ZONES[0]: 1}


def test_with_no_room_anywhere_each_zones_answer_is_shown(account, user):
    account.sign_in(user)
    account.proxy.room = dict.fromkeys(ZONES, 0)
    log = user.run("up", "-y", user.write(cluster()), status=1).stderr
    for zone in ZONES:
        assert f"do not have sufficient capacity in {zone}" in log
    assert "choose another InstanceType" in log


def test_throttling_and_lost_replies_are_ridden_out(aws, user):
    for action in ("DescribeInstances", "RunInstances", "CreateTags", "TerminateInstances"):
        aws.proxy.throttle(action)
        aws.proxy.lose_reply(action)
    aws.proxy.refuse("CreateRole", "Throttling", "Rate exceeded")
    aws.proxy.refuse("DescribeSubnets", "InternalError", status=500, times=3)
    file = user.write(cluster(2))
    assert "Request limit exceeded" in user.run("up", "-y", file).stderr
    user.run("down", "-y", file)
    assert not aws.proxy.unused_faults()
    assert (len(ever_launched(aws)), aws.instances()) == (3, [])


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", b"<DescribeInstancesResponse><reser"])
def test_an_answer_that_is_not_ec2s_is_not_an_empty_cluster(account, user, body):
    account.sign_in(user)
    user.env["BOTO_MAX_RETRIES"] = "0"
    account.proxy.answer_with("DescribeInstances", body)
    log = user.run("down", "-y", user.write(cluster()), status=1).stderr
    assert "not one that AWS would give" in log


@pytest.mark.parametrize("fault, words", [
    ("denied", "UnauthorizedOperation: You are not authorized to perform: ec2:RunInstances"),
    ("quota", "VcpuLimitExceeded: You have requested more vCPU capacity"),
    ("image", "InvalidAMIID.NotFound"),
    ("key", "InvalidKeyPair.NotFound"),
])
def test_a_permanent_error_is_shown_in_awss_words_and_not_retried(account, user, fault, words):
    account.sign_in(user, ["iam:*", "ec2:[!R]*"] if fault == "denied" else None)
    if fault != "denied":  # As if the image or the key went just after it was looked up.
        account.proxy.refuse("RunInstances", *words.split(": "))
    account.ec2("create_key_pair", KeyName="mine")
    head = {"KeyName": "mine"}
    log = user.run("up", "-y", user.write(cluster(head=head)), status=1).stderr
    assert re.search(rf"EC2 RunInstances: {words}.*\(request id req-\d+\)", log), log
    assert len(account.proxy.called("RunInstances")) == 1


def test_a_region_that_the_account_lacks_is_named_as_a_suspect(account, user):
    account.sign_in(user)
    words = "AWS was not able to validate the provided access credentials"
    account.proxy.refuse("DescribeInstances", "AuthFailure", words, 401)
    log = user.run("status", user.write(cluster()), status=1).stderr
    assert words in log and "provider.region" in log
    [call] = account.proxy.called("DescribeInstances")
    assert f"/{REGION}/ec2/" in call.headers["Authorization"]


def test_one_protected_instance_does_not_save_the_others(aws, user):
    file = user.write(cluster(3))
    user.run("up", "-y", file)
    worker = next(i for i in aws.instances() if i["Tags"]["ray-node-type"] == "worker")
    aws.proxy.instances[worker["InstanceId"]].protected = True
    log = user.run("down", "-y", file, status=1).stderr
    assert f"'{worker['InstanceId']}' may not be terminated" in log
    assert [i["InstanceId"] for i in aws.instances()] == [worker["InstanceId"]]


def test_every_page_is_read(aws, user):
    aws.proxy.most_per_launch = aws.proxy.page_size = 1
    file = user.write(cluster(2))
    user.run("up", "-y", file)
    assert len(user.nodes(file)) == len(ever_launched(aws)) == 3
    user.run("down", "-y", file)
    assert aws.instances() == []
