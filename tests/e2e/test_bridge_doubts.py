"""What the bridge says when a Ray provider's listing is not the whole truth."""
import json
import os
import signal
import subprocess
import time

import pytest

from beds import full_disk, tool_bin, wait_until
from beds.bridge import has_ended, read_until, start_coordinator, toy_fixture  # noqa: F401
from beds.clusters import TestCluster


def states(toy):
    return [node["state"] for node in toy.nodes()]


def is_in_list(toy):
    return "test" in toy.user.run("list").stdout.split()


def interrupt_deletion(toy, name, call):
    """Returns the head."""
    toy.use(name, hosts=2)
    toy.up()
    head = toy.head()
    toy.hold("delete")
    down = toy.start("down", "-y", start_new_session=True)
    wait_until(lambda: toy.calls(call), "the deletion")
    os.killpg(down.pid, signal.SIGKILL)
    down.wait()
    return head


def colleague_of(toy, make_user):
    colleague = make_user()
    colleague.env.update(PYTHONPATH=toy.user.env["PYTHONPATH"], PYTHONDONTWRITEBYTECODE="1")
    return colleague


def interrupt_launch(toy, hosts):
    """Leaves a head, and a launch of two workers that the test holds. Returns the head's host."""
    hosts = toy.use("Plain", hosts=hosts)
    toy.up()
    toy.config["available_node_types"]["worker"]["min_workers"] = 2
    toy.hold("create")
    up = toy.start("up", "-y", start_new_session=True)
    wait_until(lambda: len(toy.calls("create")) == 2, "the launch")
    os.killpg(up.pid, signal.SIGKILL)
    up.wait()
    return hosts[0]


def notices_on_head(toy):
    (tags,) = [x["tags"] for x in toy.machines().values() if x["tags"]["ray-node-type"] == "head"]
    posted = {notice[:8] for notice in tags.get("clusterhost-launching", "").split("_") if notice}
    return len(posted - set(tags.get("clusterhost-launched", "").split("_")))


@pytest.mark.parametrize("can_log_in", [True, False])
def test_a_colleagues_down_knows_of_an_interrupted_launch(toy, make_user, can_log_in):
    head = interrupt_launch(toy, hosts=3)
    if not can_log_in:
        head.power_off()
    colleague = colleague_of(toy, make_user)
    file = colleague.write(toy.config)
    for _ in range(2):
        said = colleague.run("down", "-y", file, status=1).stderr
        assert "2 of 2 workers" in said and "may still come" in said
    assert toy.machines() == {}
    assert colleague.run("down", file, status=None).returncode != 0  # With nothing to approve.
    toy.let_go("create")
    wait_until(lambda: len(toy.machines()) == 2, "the workers")
    colleague.run("down", "-y", file)
    assert toy.machines() == {} and "test" not in colleague.run("list").stdout.split()


def test_a_head_that_alone_tells_of_a_launch_stays(toy, make_user):
    interrupt_launch(toy, hosts=3)
    colleague = colleague_of(toy, make_user)
    file = colleague.write(toy.config)
    with full_disk(colleague.home / ".local/state"):
        assert "No space left" in colleague.run("down", "-y", file, status=1).stderr
    assert "2 of 2 workers" in colleague.run("down", "-y", file, status=1).stderr
    assert toy.machines() == {}


def test_a_new_head_carries_on_the_old_ones_notice(toy, make_user):
    interrupt_launch(toy, hosts=3)
    (old_head,) = toy.machines()
    toy.provider["module"] = "toy.Unheld"
    toy.config["available_node_types"] = {"head": {"max_workers": 0, "node_config": {"size": 2}}}
    one, other = colleague_of(toy, make_user), colleague_of(toy, make_user)
    one.run("up", "-y", one.write(toy.config))
    assert old_head not in toy.machines()
    assert "2 of 2 workers" in other.run("down", "-y", other.write(toy.config), status=1).stderr


def test_a_notice_that_was_seen_outlasts_its_head(toy, make_user):
    interrupt_launch(toy, hosts=3)
    colleague = colleague_of(toy, make_user)
    file = colleague.write(toy.config)
    assert "2 of 2 workers" in colleague.run("status", file).stderr
    (toy.cloud / "nodes" / toy.head()).unlink()
    assert "2 of 2 workers" in colleague.run("down", "-y", file, status=1).stderr


def test_a_damaged_note_of_notices_holds_nothing_up(toy):
    toy.use("Plain", hosts=2, workers=1)
    toy.up()
    (note,) = toy.user.home.rglob("notices.json")
    note.write_text('{"version": 1, "notices": [{"name": "a"}, {}, 3]}')
    toy.down()
    assert toy.machines() == {}


@pytest.mark.parametrize("errors", [1, 3])
def test_a_notice_is_posted_again_or_else_missed_aloud(toy, errors):
    toy.use("Untaggable", hosts=2, workers=1, errors=errors)
    assert ("cannot see this launch" in toy.up().stderr) == (errors == 3)
    assert len(toy.calls("posted")) == (errors == 1)


def test_an_interrupted_launch_posts_its_notice_again_and_ends_without_erasing_another(toy):
    interrupt_launch(toy, hosts=3)
    ((name, head),) = toy.machines().items()
    own = head["tags"].pop("clusterhost-launching")
    toy.add_machine(name, head["tags"], head["address"])
    wait_until(lambda: notices_on_head(toy) == 1, "the notice")
    toy.let_go("create")
    wait_until(lambda: notices_on_head(toy) == 0, "its end")
    assert toy.machines()[name]["tags"]["clusterhost-launching"] == own


def test_a_lost_head_is_warned_of_after_its_heir_has_come_and_gone(toy):
    toy.use("Plain", hosts=2)
    toy.up()
    (toy.cloud / "nodes" / toy.head()).unlink()
    toy.up()
    assert "an earlier head" in toy.down().stderr and is_in_list(toy)


def test_a_head_that_goes_right_after_its_launch_gets_no_workers(toy):
    toy.use("Fleeting", hosts=2, workers=1)
    assert "the new head has" in toy.up(status=1).stderr
    assert len(toy.calls("create")) == 1


@pytest.mark.parametrize("kind", ["head", "worker"])
def test_a_slow_deletion_spares_an_id_that_has_passed_to_a_cluster_it_cannot_list(toy, kind):
    toy.use("Pooled", hosts=0)
    toy.add_machine("n1", {"ray-cluster-name": "test", "ray-node-name": f"ray-test-{kind}"})
    toy.hold("clusterhost-deleting")
    down = toy.start("down", "-y")
    toy.await_call("clusterhost-deleting")
    toy.add_machine("n1", {"ray-cluster-name": "other", "ray-node-name": "ray-other-head"})
    time.sleep(1)  # A listing is trusted for so long.
    toy.let_go("clusterhost-deleting")
    down.communicate()
    assert list(toy.machines()) == ["n1"]


def test_no_worker_is_launched_for_a_head_that_goes_while_the_launch_is_posted(toy):
    toy.use("Pooled", hosts=2, workers=1)
    toy.hold("clusterhost-launching")
    up = toy.start("up", "-y")
    toy.await_call("clusterhost-launching")
    (toy.cloud / "nodes" / next(iter(toy.machines()))).unlink()
    toy.let_go("clusterhost-launching")
    up.communicate()
    assert up.returncode == 1 and toy.calls("create") == ["create"]


@pytest.mark.parametrize("kind", ["head", "worker"])
def test_down_waits_for_a_new_node_that_has_dropped_out_of_the_listing(toy, kind):
    toy.use("Flickering", hosts=2, workers=int(kind == "worker"))
    del toy.provider["listing_lag_s"]
    toy.up()
    toy.hold(kind)
    assert states(toy)[-1] == "pending"
    down = toy.start("down", "-y")
    with pytest.raises(subprocess.TimeoutExpired):
        down.wait(3)
    toy.let_go(kind)
    assert "is down" in down.communicate()[0] and toy.machines() == {}


def test_a_worker_that_drops_out_of_the_listing_during_down_is_deleted_all_the_same(toy):
    toy.use("Flickering", hosts=2, workers=1)
    toy.config["stop_commands"] = [f"touch {toy.cloud}/hold-worker"]
    toy.up()
    assert "2 terminated" in toy.down().stdout and toy.machines() == {}


def test_an_interrupted_launch_that_has_delivered_holds_up_no_colleague(toy, make_user):
    interrupt_launch(toy, hosts=3)
    toy.let_go("create")
    wait_until(lambda: len(toy.machines()) == 3, "the workers")
    colleague = colleague_of(toy, make_user)
    colleague.run("down", "-y", "--workers-only", colleague.write(toy.config))
    assert notices_on_head(toy) == 0
    assert "may still come" not in colleague.run("down", "-y", colleague.write(toy.config)).stderr


def test_an_interrupted_launch_is_not_awaited_when_its_nodes_have_come_and_gone(toy, make_user):
    interrupt_launch(toy, hosts=3)
    toy.let_go("create")
    wait_until(lambda: notices_on_head(toy) == 0, "the workers")
    colleague = colleague_of(toy, make_user)
    colleague.run("down", "-y", colleague.write(toy.config))
    assert "may still come" not in toy.down().stderr


def test_a_launch_that_ran_out_of_room_is_waited_for_before_it_is_repeated(toy):
    toy.use("RunningOut", hosts=2, workers=2, listing_lag_s=4)
    up = toy.start("up", "-y")
    read_until(up, "the toy cloud is full")
    wait_until(lambda: len(toy.calls("create")) == 3, "the next try")
    assert set(toy.machines()) <= {node["id"] for node in toy.nodes()}
    up.kill()


def test_an_interrupted_launch_that_is_refused_holds_up_no_colleague(toy, make_user):
    interrupt_launch(toy, hosts=1)
    assert notices_on_head(toy) == 1
    toy.let_go("create")
    wait_until(lambda: notices_on_head(toy) == 0, "the refusal")
    colleague = colleague_of(toy, make_user)
    colleague.run("down", "-y", colleague.write(toy.config))


def test_a_launch_that_has_ended_leaves_no_notice(toy):
    toy.use("Plain", hosts=2, workers=1)
    toy.up()
    assert notices_on_head(toy) == 0


def test_two_heads_are_not_ready(toy):
    toy.use("Plain")
    toy.up()
    head = toy.machines()[toy.head()]
    toy.add_machine("rival", head["tags"], head["address"])
    assert "there are 2 heads" in toy.run("status", "--check", status=1).stderr


def test_up_waits_for_an_interrupted_deletion_and_replaces_its_node(toy):
    head = interrupt_deletion(toy, "SlowToDelete", "delete")
    assert states(toy) == ["terminating"]
    toy.run("status", "--check", status=1)
    up = toy.start("up", "-y")
    read_until(up, "an earlier command's deletion")
    toy.let_go("delete")
    assert "is ready" in up.communicate()[0]
    assert list(toy.machines()) == toy.ids() != [head]


def test_a_colleague_does_not_count_on_a_node_that_is_being_deleted(toy):
    interrupt_deletion(toy, "SlowToDelete", "delete")
    toy.lose_local_state()
    assert states(toy) == ["failed"]
    toy.run("status", "--check", status=1)


def test_a_slow_down_spares_what_a_colleague_has_made_meanwhile(toy, make_user):
    toy.use("SlowToDelete", hosts=2)
    toy.up()
    head = toy.head()
    life = toy.machines()[head]["tags"]["clusterhost-life"]
    colleague = colleague_of(toy, make_user)
    toy.hold("delete")
    down = toy.start("down", "-y")
    toy.await_call("delete")
    down.send_signal(signal.SIGSTOP)
    colleague.run("up", "-y", colleague.write(
        {**toy.config, "provider": {**toy.provider, "module": "toy.Plain"}}))
    toy.let_go("delete")
    down.send_signal(signal.SIGCONT)
    down.communicate()
    (heir,) = toy.machines().values()
    assert head not in toy.machines() and heir["tags"]["clusterhost-life"] != life


def test_down_waits_out_the_lag_that_the_file_declares(toy):
    toy.use("Plain", listing_lag_s=8)
    toy.up()
    down = toy.start("down", "-y")
    wait_until(lambda: not toy.machines(), "the head to go")
    toy.add_machine("late", {"ray-node-name": "ray-test-worker"})
    assert "is down: 2 terminated" in down.communicate()[0] and toy.machines() == {}


@pytest.mark.parametrize("flags", [[], ["--workers-only"]])
def test_any_computers_down_finds_a_worker_that_is_listed_late(toy, flags):
    toy.use("Flickering", hosts=2, workers=1)
    toy.up()
    (worker,) = toy.ids(kind="worker")
    toy.lose_local_state()
    toy.provider["listing_lag_s"] = 8
    toy.hold("worker")
    down = toy.start("down", "-y", *flags)
    read_until(down, "may list a new node late")
    toy.let_go("worker")
    down.communicate()
    assert down.returncode == 0 and worker not in toy.machines()


def test_a_down_that_saw_nothing_neither_misses_nor_removes_a_head_that_turns_up(toy):
    toy.use("Flickering")
    toy.up()
    toy.lose_local_state()
    toy.provider["listing_lag_s"] = 60
    toy.hold("head")
    down = toy.start("down", "-y")
    read_until(down, "may list a new node late")
    toy.let_go("head")
    assert "is left alone" in down.communicate()[1]
    assert down.returncode == 1 and len(toy.machines()) == 1


def test_a_node_whose_deletion_was_cut_short_is_replaced(toy):
    head = interrupt_deletion(toy, "SlowToDelete", "delete")
    pid = toy.await_call("delete")
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: has_ended(pid), "the provider's Python to end")
    toy.let_go("delete")
    assert states(toy) == ["failed"]
    assert "its deletion was cut short" in toy.up().stderr
    assert list(toy.machines()) == toy.ids() != [head]


def test_a_node_whose_deletion_was_accepted_is_not_counted_on_but_its_heir_is(toy):
    head = interrupt_deletion(toy, "Deaf", "asked")
    wait_until(lambda: states(toy) == ["failed"], "the deletion to end")
    machine = toy.machines()[head]
    toy.add_machine(head, {**machine["tags"], "ray-launch-request": "another"}, machine["address"])
    assert states(toy) == ["running"]


@pytest.mark.parametrize("errors, state", [
    ("TimeoutError", "failed"), ("RuntimeError", "failed"), ("PermissionError", "running"),
    ("TimeoutError PermissionError", "failed"),
])
def test_a_deletion_that_raised_may_still_happen_unless_it_was_forbidden(toy, errors, state):
    toy.use("Raising", errors=errors.split())
    toy.up()
    toy.down(status=1)
    assert states(toy) == [state]
    toy.lose_local_state()
    toy.provider["errors"] = ["PermissionError"]
    toy.down(status=1)
    toy.lose_local_state()
    toy.up(status=int(state == "failed"))


def test_a_node_that_is_not_deleted_is_said_to_be_listed(toy):
    toy.use("Deaf", hosts=0)
    toy.add_machine("n1", {"ray-node-name": "ray-test-worker"})
    toy.hold("delete")
    down = toy.start("down", "-y")
    wait_until(lambda: len(toy.calls("asked")) >= 2, "a second request")
    toy.let_go("delete")
    out, said = down.communicate()
    assert said.count("n1: terminated") == said.count("n1: still listed") == 1
    assert "is down: 1 terminated" in out and "warning" not in said


@pytest.mark.parametrize("name", ["Lagging", "TimingOut"])
def test_an_order_that_delivers_too_late_is_neither_repeated_nor_forgotten(toy, name):
    toy.use(name, hosts=0)
    said = toy.up(status=1).stderr
    assert "may still come" in said and "listing_lag_s" in said and "tries" not in said
    assert toy.calls("create") == ["create"]
    said = toy.down(status=1).stderr
    assert "may still come" in said and "listing_lag_s" in said and is_in_list(toy)
    toy.add_machine("late", json.loads((toy.cloud / "order").read_text()))
    assert "may still come" not in toy.run("status").stderr


def test_an_order_that_was_refused_or_is_old_is_forgotten(toy):
    toy.use("Plain", hosts=0)
    assert "may still come" not in toy.up(status=1).stderr + toy.down().stderr
    toy.use("Lagging", hosts=0)
    toy.up(status=1)
    toy.config["boot_timeout_s"] = 1
    wait_until(lambda: toy.down(status=None).returncode == 0, "it to be forgotten")
    assert not is_in_list(toy)


def test_an_empty_listing_of_nodes_that_were_never_removed_is_doubted(toy):
    toy.use("Swallowing", hosts=0)
    toy.add_machine("n1", {"ray-node-name": "ray-test-worker"})
    toy.nodes()
    for number in range(20):
        (toy.cloud / f"error-{number}").touch()
    assert "this computer did not remove n1" in toy.down().stderr and is_in_list(toy)
    for error in toy.cloud.glob("error-*"):
        error.unlink()
    toy.nodes()
    (toy.cloud / "error-0").touch()
    down = toy.down()
    assert "1 terminated" in down.stdout and "warning" not in down.stderr + toy.down().stderr


def test_nodes_that_vanish_unasked_during_down_are_not_called_terminated(toy):
    toy.use("Blacking", hosts=2, workers=1)
    toy.up()
    head = toy.head()
    said = toy.down(status=1).stderr
    assert f"did not remove {head}" in said and f"{head}: terminated" not in said
    assert is_in_list(toy)


def test_a_node_that_has_lost_its_tags_fails_down(toy):
    toy.use("Plain", hosts=0)
    toy.add_machine("stranger", {})
    for name in "n1", "n2":
        toy.add_machine(name, {"ray-node-name": "ray-test-worker"})
    toy.nodes()
    toy.add_machine("n2", {})
    assert "without its tags, so they are left alone: n2\n" in toy.down(status=1).stderr
    assert sorted(toy.machines()) == ["n2", "stranger"] and is_in_list(toy)
    (toy.cloud / "nodes/n2").unlink()
    toy.down()
    assert not is_in_list(toy)


def test_a_down_that_slept_through_anothers_claims_nothing(toy):
    head, _ = toy.use("Plain", hosts=2, workers=1)
    toy.config["stop_commands"] = [toy.held("stop")]
    toy.up()
    down = toy.start("down", "-y")
    toy.await_mark("stop")
    down.send_signal(signal.SIGSTOP)
    for name, machine in toy.machines().items():
        toy.add_machine(name, {"ray-cluster-name": "other"}, machine["address"])
    head.cut_connections()
    toy.release()
    time.sleep(2)  # It trusts a listing for a second.
    down.send_signal(signal.SIGCONT)
    out, said = down.communicate()
    assert down.returncode == 1 and "lost the lock" in said and "terminated" not in out + said


def test_a_full_coordinator_is_a_clear_refusal(fleet, user):
    server, host = fleet.add_many(2)
    start_coordinator(server, [host])
    user.env["CLUSTERHOST_RAY_PYTHON"] = str(tool_bin("ray") / "python")
    cluster = TestCluster(user, {
        "cluster_name": "test",
        "provider": {"type": "local", "coordinator_address": f"{server.address}:7000"},
        "auth": {"ssh_user": "root", "ssh_private_key": str(fleet.key)},
        "autoscaler": {"enabled": False},
        "min_workers": 1,
        "max_workers": 1,
        "head_start_ray_commands": [],
        "stop_commands": [],
    })
    said = cluster.up(status=1).stderr
    assert "no free host" in said and "may still come" not in said
    assert "clusterhost-launching" in server.run("cat /tmp/coordinator.state")
    assert "may still come" not in cluster.down().stderr
