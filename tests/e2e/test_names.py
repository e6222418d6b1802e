"""The list of a user's clusters, and a name in place of the file."""
import json
import shutil
import threading

import pytest

from beds import aws as amazon
from beds import programs, wait_until
from beds.aws import aws_fixture  # noqa: F401
from beds.clusters import TestCluster, sandbox_cluster, static_cluster
from beds.jobs import Jobs
from beds.providers import REMOTE
from beds.remote import Service, refusal
from beds.terminal import Terminal

SECRET = "s3cr3t-marmot"
LITERAL = "s3cr3t-otter"  # No entry of `secrets` gives it away.


def listed(user, *flags):
    return {row["name"]: row for row in user.json("list", *flags)["clusters"]}


def choices(user):
    return [row["id"] for row in user.json("list")["clusters"]]


def local_state(user):
    """The names and the contents of its files."""
    return "".join(path.name + (path.read_text(errors="replace") if path.is_file() else "")
                   for path in (user.home / ".local/state").rglob("*"))


def leave_the_directory(user):
    user.cwd = user.cwd.with_name("elsewhere")
    user.cwd.mkdir()


def head_only(user, service, name="demo", **provider):
    return TestCluster(user, {"cluster_name": name, "provider": {**service.provider, **provider},
                              "max_workers": 0, "head_start_commands": ["true"]})


@pytest.fixture
def second(scratch):
    service = Service(scratch / "second")
    yield service
    service.close()


def test_a_name_leads_to_the_file_and_then_to_a_copy_without_secrets(user, service):
    user.write("first", "code/version")
    cluster = head_only(user, service, "unused", api_token=LITERAL, unusual=SECRET,
                        flags=["--token", LITERAL], vars=[{"name": "API_KEY", "value": LITERAL}])
    cluster.config.update(
        max_workers=3, head_node_type="boss", file_mounts={"~/code": "./code"},
        secrets={"KNOWN": SECRET}, envs={"PLAIN": LITERAL},
        autoscaler={"enabled": False}, setup_commands=[f"echo {LITERAL} >/dev/null"],
        stop_commands=[cluster.mark("stop")], worker_start_commands=[f": {LITERAL}"],
        available_node_types={
            "boss": {"node_config": {"UserData": LITERAL,
                                     "vars": [{"name": "A", "value": LITERAL}]}},
            "cpu": {"node_config": {"url": f"https://me:{LITERAL}@host/"}, "max_workers": 3}})
    file = user.write(cluster.config, "files/cluster.yaml")  # The mount is not beside it.
    user.install(user.binary.parents[1])  # Only the flag names the plugin.
    assert listed(user) == {}
    user.run("up", "-y", "files/cluster.yaml", "-n", "demo", "--min-workers", 1, "--plugin", REMOTE)
    assert "s3cr3t" not in local_state(user)

    user.write("second", "code/version")
    leave_the_directory(user)
    (user.cwd / "demo").mkdir()
    row = listed(user)["demo"]
    assert {"provider": "remote", "file": str(file), "running": 2, "stopped": 0, "error": None,
            "price_per_hour": None}.items() <= row.items()
    assert row["owner"] and row["since"] and "s3cr3t" not in row["place"]
    assert "2 running" in user.run("list").stdout
    user.run("up", "-y", "demo")
    assert user.run("exec", "demo", "cat ~/code/version").stdout == "second"
    assert len(service.nodes) == 2
    assert 'did you mean "demo"' in user.run("status", "demi", status=2).stderr

    file.write_text(file.read_text() + "max_workers: [")
    assert "has errors" in user.run("status", "demo").stderr
    file.unlink()
    for command in (["up", "-y"], ["plan"], ["validate"], ["autoscale", "--once"]):
        assert f"{file} is gone" in user.run(*command, "demo", status=2).stderr
    # This service admits anybody, but the saved copy cannot know that.
    done = user.run("exec", "demo", "echo ${#KNOWN}")
    assert done.stdout == f"{len(SECRET)}\n" and "leaves out provider.api_token" in done.stderr
    user.run("down", "-y", "demo")
    assert list(cluster.ran().values()) == [["stop"]] * 2
    assert service.nodes == {} and listed(user) == {}
    user.run("status", "demo", status=2)


def test_no_name_of_a_file_and_no_discovered_cluster_shows_a_secret(user, service):
    service.can["discover"] = True
    cluster = head_only(user, service, "a", akey=SECRET, dsn="Server=db; Pwd=s3cr3t",
                        header="Bearer s3cr3t")
    cluster.config["secrets"] = {"KNOWN": SECRET}
    said = cluster.down().stdout
    service.discover = lambda request: {"clusters": []}
    said += user.run("list", "--discover", cluster.file).stderr
    cluster.up()
    # The second search starts from saved copies, which borrow from the file.
    for name, files in ("b", [cluster.file]), ("c", []):
        node = service.nodes[name] = {
            "id": name, "state": "running",
            "tags": {"ray-cluster-name": name, "ray-node-type": "head"}}
        service.discover = lambda request: {"clusters": [{"name": name, "nodes": [node]}]}
        said += user.run("list", "--json", "--discover", *files).stdout
        assert "leaves out" not in user.run("status", name).stderr
    assert "s3cr" not in said + local_state(user)


def test_a_copy_that_cannot_open_its_provider_says_what_it_lacks(user, service):
    cluster = head_only(user, service, url=service.provider["url"].replace("//", "//me:pw@"))
    cluster.up()
    cluster.file.unlink()
    assert "leaves out provider.url" in user.run("down", "-y", "demo", status=1).stderr


def test_a_list_that_cannot_be_read_does_not_pass_for_an_empty_one(user):
    (user.home / ".local/state/clusterhost").mkdir(parents=True)
    (user.home / ".local/state/clusterhost/list").touch()
    assert "may be missing" in user.run("list").stderr


def test_the_advice_to_remove_a_cluster_never_names_the_file_of_another(user, service):
    config = head_only(user, service).config
    user.run("up", "-y", user.write(config, "demo"))
    (first,) = choices(user)
    file = user.write({**config, "cluster_name": "renamed"}, "demo")
    assert f"clusterhost down {first}\n" in user.run("plan", file).stderr


def test_an_edit_that_makes_another_cluster_is_pointed_out(user, service, second):
    cluster = head_only(user, service)
    cluster.up()
    assert "describes another" not in cluster.up("-n", "sibling").stderr
    user.run("down", "-y", "sibling")

    cluster.config["provider"]["harmless"] = True
    assert "describes another" not in cluster.run("plan").stderr
    assert "saved copy" not in user.run("plan", "demo").stderr
    cluster.config["cluster_name"] = "renamed"
    said = cluster.run("plan").stderr
    assert "keeps running, with 1 node" in said and "clusterhost down demo\n" in said
    assert "saved copy" in user.run("status", "demo").stderr

    cluster.config.update(cluster_name="demo", provider=second.provider)
    (first,) = choices(user)
    assert f"clusterhost down {first}\n" in cluster.up().stderr
    said = user.run("down", "-y", "demo", status=2).stderr
    assert all(choice in said for choice in choices(user)) and str(second.port) in said
    user.run("down", "-y", first)
    assert (len(service.nodes), len(second.nodes)) == (0, 1)
    assert "describes another" not in cluster.run("plan").stderr


def test_a_killed_up_is_listed_and_a_refused_one_is_not(user, service):
    cluster = head_only(user, service)
    service.faults["launch"] = lambda request: refusal("invalid")
    cluster.up(status=1)
    assert listed(user) == {}

    def kill(request):
        up.kill()
        up.wait()
        return refusal("unavailable")

    service.faults["launch"] = kill
    up = cluster.start("up", "-y")
    up.wait()
    assert listed(user)["demo"]["nodes"] == 0
    service.launch(service.called("launch")[-1])
    assert listed(user)["demo"]["running"] == 1
    service.nodes["n1"]["state"] = "stopped"
    assert listed(user)["demo"]["stopped"] == 1
    service.nodes.clear()
    assert listed(user) == {}


def test_a_provider_that_fails_or_hangs_spoils_only_its_row(user, service, second):
    head_only(user, service, "fine").up()
    head_only(user, second, "broken").up()
    plugin = user.write(programs.script(), "tiny")
    plugin.chmod(0o755)
    # As a cluster of an earlier release does, it enters the list when a command sees it.
    file = user.write({"cluster_name": "real", "provider": {"type": "tiny"}})
    user.run("get-worker-ips", file, "--plugin", plugin, status=None)
    plugin.write_text(programs.script(on_list="read -r never <&3"))
    second.faults["list"] = lambda request: refusal("auth", "who are you?")
    (user.home / ".local/state/clusterhost/list/damaged.json").write_text("{")

    done = user.run("list", "--json", "--timeout", 5)
    rows = {row["name"]: row for row in json.loads(done.stdout)["clusters"]}
    assert (rows["fine"]["running"], rows["fine"]["error"]) == (1, None)
    assert rows["broken"]["running"] is None and "who are you?" in rows["broken"]["error"]
    assert "no answer in 5 s" in rows["real"]["error"] and "damaged.json" in done.stderr

    user.run("list", "--forget", "real", status=1)
    user.run("list", "--forget", "real", "-y")
    assert "unknown" in user.run("list").stdout and list(listed(user)) == ["broken", "fine"]


def test_a_cluster_that_is_made_anew_while_forget_asks_stays_listed(sandbox, user):
    sandbox.up()
    name = sandbox.config["cluster_name"]
    terminal = Terminal(user, "list", "--forget", name)
    terminal.expect("Go ahead")
    sandbox.down()
    sandbox.up()
    terminal.type("y\n")
    assert terminal.wait() == 1 and list(listed(user)) == [name]


def test_a_slow_empty_listing_does_not_forget_what_was_launched_meanwhile(user, service):
    cluster = head_only(user, service)
    cluster.up()
    service.nodes.clear()
    answer, is_asked, may_answer = service.answer, threading.Event(), threading.Event()

    def delayed(method, request):
        reply = answer(method, request)
        if method == "list" and not is_asked.is_set():
            is_asked.set()
            may_answer.wait(120)
        return reply

    service.answer = delayed
    slow = user.start("list", "--timeout", 120)
    assert is_asked.wait(60)
    cluster.up()
    may_answer.set()
    assert slow.wait() == 0 and listed(user)["demo"]["running"] == 1


@pytest.mark.parametrize("can_locate", [True, False])
def test_other_credentials_neither_forget_a_cluster_nor_remove_its_namesake(user, service,
                                                                            can_locate):
    accounts = {"work": {}, "home": {}}

    def sign_in(account, key="one"):
        service.nodes, user.env["SERVICE_KEY"] = accounts[account], f"{SECRET}-{account}-{key}"
        service.locate = lambda request: {"place": account}

    service.describe = lambda request: {"capabilities": {**service.can, "locate": can_locate},
                                        "credential_variables": ["SERVICE_KEY"]}
    cluster = head_only(user, service)
    sign_in("work")
    cluster.up()
    (at_work,) = choices(user)
    assert SECRET not in local_state(user)

    sign_in("home")
    clue = "is in work, but your environment now leads to home" if can_locate else "SERVICE_KEY"
    assert clue in listed(user)["demo"]["error"]
    assert clue in user.run("down", "-y", "demo", status=1).stderr
    assert "may keep running" in cluster.down().stderr
    cluster.up()
    user.run("down", "-y", at_work, status=1)
    assert len(accounts["home"]) == 1
    cluster.down()
    assert choices(user) == [at_work]

    sign_in("work", "renewed")
    assert listed(user)["demo"]["running"] == 1
    accounts["work"].clear()
    sign_in("work", "renewed again")
    assert choices(user) == ([] if can_locate else [at_work])


def test_a_colleagues_cluster_does_not_enter_the_list(user, make_user, service):
    head_only(user, service).up()
    colleague = make_user()
    service.install(colleague)
    colleague.env["CLUSTERHOST_CONFIG"] = str(colleague.write({"owner": "bea"}, "settings.yaml"))
    assert len(head_only(colleague, service).nodes()) == 1
    assert listed(colleague) == {}


@pytest.mark.parametrize("kind", ["static", "cloud"])
def test_a_name_that_has_passed_to_a_colleague_changes_nothing(fleet, service, make_user, kind):
    ann, bob = make_user(), make_user()
    ann.env["USER"], bob.env["USER"] = "ann", "bob"
    hosts = [fleet.add()]
    ours, theirs = (static_cluster(user, hosts) if kind == "static" else sandbox_cluster(user)
                    for user in (ann, bob))
    for cluster in ours, theirs:
        if kind == "cloud":
            service.install(cluster.user)
            cluster.config["provider"] = service.provider
        cluster.user.write(cluster.user.env["USER"], "code/author")
        cluster.config["file_mounts"] = {"~/code": "code"}
    ours.up()
    assert "owner is ann" in theirs.down().stderr
    theirs.up()
    for command, *words in [("exec", "true"), ("run", "true"), ("rsync-up",), ("up", "-y"),
                            ("rsync-up", "code/", "code"), ("down", "-y")]:
        assert "belongs to bob" in ann.run(command, "test", *words, status=1).stderr
    assert theirs.exec("cat code/author") == "bob"
    ours.up()  # With the file, she shares it.
    ann.run("down", "-y", "test")


def test_static_hosts_that_are_silent_stay_in_the_list(user, fleet):
    hosts = fleet.add_many(2)
    cluster = static_cluster(user, hosts)
    cluster.config["stop_commands"] = [f"curl -H 'Authorization: {SECRET}' localhost:9"]
    cluster.up()
    cluster.file.unlink()
    assert SECRET not in local_state(user)
    user.close()
    key = fleet.key.rename(fleet.key.with_name("hidden"))
    assert listed(user)["test"]["error"]
    key.rename(fleet.key)
    assert listed(user)["test"]["running"] == 2
    assert "stop_commands will not run" in user.run("down", "-y", "test").stderr
    assert listed(user) == {}


def test_aws_credentials_in_the_file_serve_while_it_has_them(user, aws):
    keys = {name.lower(): user.env.pop(name)
            for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    cluster = TestCluster(user, amazon.cluster(aws_credentials=keys, cache_stopped_nodes=True))
    cluster.up()
    cluster.down()
    assert keys["aws_secret_access_key"] not in local_state(user)
    cluster.config["cluster_name"] = "another"
    file = cluster.file
    row = listed(user)["heron"]
    assert row["stopped"] == 1 and row["place"].startswith(f"123456789012/{amazon.REGION}")

    file.unlink()
    assert "lacks provider.aws_credentials" in listed(user)["heron"]["error"]
    aws.sign_in(user)
    user.run("down", "-y", "--purge", f"heron@{amazon.REGION}")
    assert aws.instances() == [] and aws.resources() == set() and listed(user) == {}


def test_a_job_whose_controller_is_gone_is_an_orphan(user):
    jobs = Jobs(user, {"cluster_name": "unused",
                       "provider": {"type": "local", "sandbox": True, "token": SECRET}})
    try:
        jobs.launch("true")
        (controller,) = listed(user)
        id = jobs.detach("sleep 600")
        job = jobs.await_state(id, "running")["cluster"]
        # As after an upgrade, only what the jobs' commands keep is there.
        shutil.rmtree(user.home / ".local/state/clusterhost/list")
        jobs.queue()
        assert "leaves out" not in user.run("status", controller).stderr
        assert [(row["kind"], row["orphan"]) for row in listed(user).values()] == [
            ("job", False), ("controller", False)]
        assert "active jobs" in user.run("down", "-y", controller, status=1).stderr
        assert "belongs to a job" in user.run("up", "-y", job, status=2).stderr

        (machine,) = jobs.machines("jobs-controller")
        wait_until(lambda: jobs.kill_processes_of(machine) or shutil.rmtree(machine, True)
                   or not machine.exists(), "the controller to go")
        jobs.file.unlink()
        assert {name: row["orphan"] for name, row in listed(user).items()} == {job: True}
        user.run("down", "-y", job)
        assert jobs.machines("") == [] and listed(user) == {}
    finally:
        user.close()
        for machine in jobs.machines(""):
            jobs.kill_processes_of(machine)
