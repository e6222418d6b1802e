"""A provider's way in that comes late, never comes, or lets no daemon live."""
import itertools
from pathlib import Path

import pytest

from beds.clusters import TestCluster

OWN_PROCESS_TABLE = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc"]


@pytest.fixture
def cluster(user, service):
    cluster = TestCluster(user, {
        "cluster_name": "test", "provider": service.provider, "max_workers": 8,
        "autoscaler": {"enabled": False}, "head_node_type": "boss",
        "available_node_types": {"boss": {}, "cpu": {"min_workers": 2}}})
    cluster.config["head_start_commands"] = [cluster.mark("start")]
    cluster.config["worker_start_commands"] = [cluster.mark("start")]
    return cluster


def put_behind(service, *words):
    """From now on each node's prefix ends with these words."""
    def connect(request):
        reply = service.connect(request)
        for access in reply["access"].values():
            access["argv"] += words
        return reply

    service.faults["connect"] = connect


def say_not_yet(service, times):
    """For so many calls about each node."""
    asked = {}

    def connect(request):
        reply = service.connect(request)
        for id in reply["access"]:
            if next(asked.setdefault(id, itertools.count())) < times:
                reply["access"][id] = {"not_yet": "the agent is starting"}
        return reply

    service.faults["connect"] = connect


@pytest.mark.parametrize("reuses_machines", [False, True])
def test_not_yet_is_shown_and_asked_again(cluster, service, reuses_machines):
    service.can["reuses_machines"] = reuses_machines
    say_not_yet(service, 2)
    assert "the agent is starting" in cluster.up().stderr
    assert list(cluster.ran().values()) == [["start"]] * 3

    say_not_yet(service, 1)
    assert cluster.exec("echo in") == "in\n"


def test_not_yet_ends_at_the_boot_timeout_and_does_not_hold_up_down(cluster, service):
    say_not_yet(service, 10**6)
    cluster.config["boot_timeout_s"] = 1
    said = cluster.up(status=1).stderr
    assert "no way in yet: the agent is starting" in said and "boot_timeout_s" in said
    del cluster.config["boot_timeout_s"]
    cluster.down()
    assert not service.nodes


def test_a_prefix_that_refuses_at_first_is_waited_for(cluster, service):
    put_behind(service, "bash", "-c", 'echo >>~/tries; (($(wc -l <~/tries) > 3)) && exec "$@"; '
               "echo container not found >&2; exit 1", "-")
    assert "container not found" in cluster.up().stderr
    assert list(cluster.ran().values()) == [["start"]] * 3


def test_a_prefix_that_always_refuses_ends_with_its_words(cluster, service):
    put_behind(service, "sh", "-c", "echo forbidden >&2; exit 1", "a-secret")
    cluster.config["boot_timeout_s"] = 1
    said = cluster.up(status=1).stderr
    assert "env does not get through: forbidden" in said and "a-secret" not in said


@pytest.mark.parametrize("word, complaint", [
    ("no-such-program", "cannot run bash through env"), ("true", "no output comes")])
def test_a_prefix_that_can_never_work_is_not_waited_for(cluster, service, word, complaint):
    put_behind(service, word)
    said = cluster.up(status=1).stderr
    assert complaint in said and "waiting (" not in said


def test_one_refusal_does_not_let_down_pass_the_lock(cluster, service):
    cluster.config["head_start_commands"] = [cluster.held("start")]
    up = cluster.start("up", "-y")
    cluster.await_mark("start")
    put_behind(service, "bash", "-c", 'mkdir ~/refused 2>/dev/null && exit 1; exec "$@"', "-")
    assert "is held by" in cluster.down("--lock-timeout", 0, status=1).stderr
    assert (service.dir / "n1/refused").exists()
    cluster.release()
    assert up.wait() == 0


def test_a_command_whose_answer_is_lost_is_not_sent_again(cluster, service):
    cluster.up()
    cluster.ran()
    # It looks like a refusal, though the command has run.
    put_behind(service, "bash", "-c", 'said=$("$@"); [[ -e ~/cut ]] && rm ~/cut && exit 1; '
               'printf %s "$said"', "-")
    said = cluster.run("exec", f"{cluster.mark('once')}; touch ~/cut", status=None)
    assert said.returncode != 0 and "does not get through" in said.stderr
    assert cluster.ran() == {"n1": ["once"]}


def test_an_inherited_function_exit_hides_no_failure(cluster, service):
    put_behind(service, "env", "BASH_FUNC_exit%%=() { builtin exit 0; }")
    cluster.up()
    cluster.run("exec", "false", status=1)
    cluster.config["setup_commands"] = ["false"]
    assert "exit status 1" in cluster.up(status=1).stderr


def test_nothing_is_ready_where_daemons_die(cluster, service):
    put_behind(service, *OWN_PROCESS_TABLE)
    for _ in range(2):
        assert "a background process died" in cluster.up(status=1).stderr
        assert cluster.ids(status="up-to-date") == [] and cluster.ran() == {}

    # Now the check is the judge.
    cluster.config["head_health_command"] = "true"
    assert "a background process died" in cluster.up().stderr


def test_the_look_at_daemons_leaves_none(cluster, service):
    assert "background" not in cluster.up().stderr
    home = f"HOME={service.dir}".encode()
    for process in Path("/proc").glob("[0-9]*"):
        try:
            assert home not in (process / "environ").read_bytes()
        except OSError:
            pass
