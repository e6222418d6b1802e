"""The bridge to Ray's Python providers: finding one, refusing one, and its bootstrap."""
import hashlib
import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from beds import containers, tool_bin, wait_until
from beds.bridge import MODULES, read_until, toy_fixture  # noqa: F401
from beds.clusters import Queue
from beds.user import BUILD, SOURCE


def external(module, **provider):
    return {"cluster_name": "a", "provider": {"type": "external", "module": module, **provider}}


def test_validate_imports_nothing(user):
    user.write("open('imported', 'w')", "modules/trap.py")
    user.env["PYTHONPATH"] = str(user.cwd / "modules")
    file = user.write(external("trap.Provider"))
    user.run("validate", file)
    assert not (user.cwd / "imported").exists()
    assert "no attribute 'Provider'" in user.run("status", file, status=1).stderr
    assert (user.cwd / "imported").exists()


@pytest.mark.parametrize("provider, words", [
    ({"type": "external", "module": "Provider"}, "package.module.Class"),
    ({"type": "external", "module": "a.B", "copy_ssh_key": "no"}, "true or false"),
    ({"type": "external", "module": "a.B", "listing_lag_s": "1m"}, "number of seconds"),
    ({"type": "external", "module": "a.B", "listing_lag_s": 1e12}, "up to 3600"),
    ({"type": "local", "coordinator_address": "http://a:1"}, "HOST:PORT"),
])
def test_a_wrong_section_is_named(user, provider, words):
    file = user.write({"cluster_name": "a", "provider": provider})
    assert words in user.run("validate", file, status=2).stderr


@pytest.mark.parametrize("provider, login", [
    ({"type": "azure", "location": "westus2", "resource_group": "a"}, "ubuntu"),
    ({"type": "aliyun", "region": "cn-hangzhou"}, "root"),
    ({"type": "vsphere"}, "ray"),
])
def test_rays_own_types_have_rays_defaults(user, provider, login):
    file = user.json("validate", user.write({"cluster_name": "a", "provider": provider}))
    assert file["auth"]["ssh_user"] == login
    assert "ray start --head" in file["head_start_ray_commands"][-1]


def test_a_native_plugin_wins_wherever_it_is(user):
    user.env["CLUSTERHOST_PLUGIN_PATH"] = f"{BUILD}/plugins/ray:{BUILD}/plugins/local"
    hosts = {"type": "local", "head_ip": "10.0.0.1", "worker_ips": []}
    user.run("validate", user.write({"cluster_name": "a", "provider": hosts}))
    azure = user.write({"cluster_name": "a", "provider": {"type": "azure"}})
    assert "needs resource_group" in user.run("validate", azure).stderr
    native = (SOURCE / "sdk/template/python/provider.py").read_text().replace("@NAME@", "azure")
    user.write(native, "native/azure.py").chmod(0o755)
    user.env["CLUSTERHOST_PLUGIN_PATH"] += f":{user.cwd}/native"
    assert "resource_group" not in user.run("validate", azure, status=None).stderr


def test_what_is_missing_is_named_with_the_remedy(user):
    def complaint(file):
        return user.run("up", "-y", user.write(file), status=1).stderr

    said = complaint(external("nowhere.Provider"))
    assert "cannot find the provider's module nowhere" in said and "PYTHONPATH" in said
    azure = {"cluster_name": "a", "provider": {"type": "azure", "location": "a",
                                               "resource_group": "b"}}
    said = complaint(azure)
    assert "Ray is not installed for /usr/bin/python3" in said and "pip install" in said
    user.env["CLUSTERHOST_RAY_PYTHON"] = "/no/python"
    said = complaint(azure)
    assert "/no/python" in said and "CLUSTERHOST_RAY_PYTHON" in said

    # Azure's packages are not there, so its constructor, which asks for metadata, is never reached.
    del user.env["CLUSTERHOST_RAY_PYTHON"]
    assert not list(tool_bin("ray").parent.glob("lib/python*/site-packages/azure"))
    (user.cwd / "ray").symlink_to(tool_bin("ray") / "ray")
    user.env["PATH"] += f":{user.cwd}"
    said = complaint(azure)
    assert str(tool_bin("ray")) in said and "pip install azure-" in said


@pytest.mark.parametrize("name, keys, words", [
    ("OwnRunner", {}, "OwnRunner has a command runner of its own"),
    ("ReadOnly", {}, "ReadOnly is read-only"),
    ("Plain", {"disable_node_updaters": True}, "disable_node_updaters"),
])
def test_what_cannot_be_served_is_refused_before_anything_is_made(toy, name, keys, words):
    toy.use(name, **keys)
    assert words in toy.up(status=1).stderr
    assert set(toy.calls()) <= {"construct"} and toy.nodes() == []


def test_a_command_runner_may_be_ignored(toy):
    toy.use("OwnRunner", ignore_command_runner=True)
    toy.up()


def test_a_job_is_refused_before_there_is_a_controller(toy):
    toy.use("Plain")
    said = toy.user.run("jobs", "launch", "-y", toy.file, "true", status=2).stderr
    assert "cannot run managed jobs" in said and toy.calls() == []


def test_it_keeps_the_contract(toy):
    toy.use("Plain", hosts=3)
    toy.user.run("plugin", "check", "-y", "ray", toy.file)
    assert toy.machines() == {}


def bootstrapping(toy, name="Bootstrapping", **options):
    (toy.cloud / "certificate").write_text("signed")
    key = toy.config["auth"].pop("ssh_private_key")
    toy.config["setup_commands"] = [f"test -e ~/installed && {toy.mark('setup')}"]
    return toy.use(name, key_to_choose=key, **options)


def test_an_alternative_has_what_the_bootstrap_adds(toy):
    bootstrapping(toy)
    toy.config["available_node_types"]["head"].update(
        node_config={"sold_out": True}, alternatives=[{"sold_out": None}])
    toy.up()
    [head] = toy.machines().values()
    assert head["config"]["subnet"] == "subnet-1" and toy.plan() == []


def test_only_up_bootstraps_and_the_others_remember(toy):
    bootstrapping(toy, hosts=2, workers=1)
    assert "bootstrap" in toy.run("plan").stderr
    toy.nodes(), toy.down(), toy.run("doctor", status=None), toy.run("up", status=1)
    assert toy.calls("bootstrap") == []

    toy.up()
    configs = {m["tags"]["ray-node-type"]: m["config"] for m in toy.machines().values()}
    assert configs["head"]["role"] == "manager" and "role" not in configs["worker"]
    assert configs["worker"]["subnet"] == "subnet-1" and len(toy.ran()) == 2
    assert toy.plan() == [] and "up to date" in toy.up().stdout
    toy.run("scale", "-y", "0", status=2)
    assert toy.calls("bootstrap") == ["bootstrap"]

    # After an edit, the key, the mount and the command that it added still count.
    toy.config["setup_commands"].append(toy.mark("more"))
    assert toy.exec("cat ~/installed") == "signed"
    assert [action["action"] for action in toy.plan()] == ["update"] * 2
    assert toy.calls("bootstrap") == ["bootstrap"]
    toy.up()
    assert list(toy.ran().values()) == [["more"]] * 2

    toy.lose_local_state()
    toy.run("plan")
    assert len(toy.nodes()) == 2 and len(toy.calls("bootstrap")) == 2
    assert "up to date" in toy.up().stdout and toy.ran() == {}
    toy.lose_local_state()
    toy.down()
    assert toy.machines() == {} and len(toy.calls("bootstrap")) == 3


def test_the_bootstrap_is_remembered_after_an_edit_of_the_provider_section(toy):
    bootstrapping(toy, "NeedsBootstrap")
    toy.up()
    toy.provider["listing_lag_s"] = 1
    assert toy.exec("cat ~/installed") == "signed"
    toy.provider["api_timeout"] = 60  # For all that we know, its network is now another.
    assert "KeyError: 'network'" in toy.run("status", status=1).stderr
    toy.provider["network"] = "net-1"
    toy.config["stop_commands"] = [toy.mark("stop")]
    toy.ran()
    toy.down()
    assert list(toy.ran().values()) == [["stop"]] and len(toy.calls("bootstrap")) == 1


def test_a_down_that_cannot_log_in_owns_up_to_the_autoscaler(toy):
    bootstrapping(toy)
    toy.up()
    toy.lose_local_state()
    said = toy.down().stderr
    assert "could not stop the head's autoscaler" in said and "status` again" in said


def test_doctor_passes_no_launch_that_it_has_not_checked(toy):
    toy.use("Plain", hosts=0)
    said = toy.run("doctor").stdout
    assert "were not checked" in said and "nothing wrong" not in said


def test_a_later_process_has_what_the_bootstrap_left_on_the_class(toy):
    bootstrapping(toy, hosts=2)
    toy.up()
    toy.run("scale", "-y", "1")
    assert [m["config"]["whole_file"] for m in toy.machines().values()] == ["test"] * 2
    assert len(toy.calls("bootstrap")) == 1
    toy.down()
    toy.up()
    assert len(toy.calls("bootstrap")) == 2


def test_a_bootstrap_that_spoils_the_file_stops_up_but_not_down(toy):
    bootstrapping(toy)
    toy.up()
    toy.config["available_node_types"]["worker"]["labels"] = {"spoil": "yes"}
    assert "has made the file wrong" in toy.up(status=1).stderr
    toy.down()
    assert toy.machines() == {}


def test_a_constructor_that_needs_the_bootstrap(toy):
    bootstrapping(toy, "NeedsBootstrap")
    toy.up()
    toy.lose_local_state()
    assert "bootstrap_creates_nothing" in toy.down(status=1).stderr
    toy.provider["bootstrap_creates_nothing"] = True
    toy.down()
    assert toy.machines() == {}


def autoscaled(toy):
    hosts = bootstrapping(toy, hosts=2)
    queue = Queue(toy)
    toy.config["available_node_types"] = {"head": {"max_workers": 0},
                                          "worker": {"max_workers": 1, "labels": {"a": "b"}}}
    return hosts, queue


def worker_config(toy):
    (worker,) = toy.await_workers(1)
    return toy.machines()[worker]["config"]


def test_the_head_gets_the_bootstrapped_file_and_the_key(toy):
    (head, _), queue = autoscaled(toy)
    said = toy.up(status=1).stderr
    assert "on the head cannot find the provider's module toy" in said
    assert "head_setup_commands" in said
    toy.config["head_setup_commands"] = [f"echo export PYTHONPATH={MODULES} >>~/.bashrc"]
    assert f"the head gets a copy of {toy.fleet.key}" in toy.up().stderr
    bootstraps = toy.calls("bootstrap")

    queue.set(1, CPU=2)  # Only the provider knows that a worker has them.
    assert worker_config(toy).items() >= {
        "subnet": "subnet-1", "network": "net-1", "prepared": True, "on_head": True,
        "labels": {"a": "b"},
    }.items()
    assert toy.plan() == [] and "up to date" in toy.up().stdout
    assert toy.calls("bootstrap") == bootstraps
    assert list(head.home.rglob("client_key"))
    toy.down()
    assert toy.machines() == {} and not list(head.home.rglob("client_key"))


def hold_a_launch_of_the_heads(toy):
    """Returns the head's host."""
    (head, _), queue = autoscaled(toy)
    toy.config["head_setup_commands"] = [f"echo export PYTHONPATH={MODULES} >>~/.bashrc"]
    toy.up()
    toy.hold("create")
    queue.set(1, CPU=2)
    wait_until(lambda: len(toy.calls("create")) == 2, "the autoscaler's launch")
    return head


def test_down_waits_for_a_launch_of_the_heads(toy):
    hold_a_launch_of_the_heads(toy)
    down = toy.start("down", "-y")
    read_until(down, "held by `clusterhost autoscale`")
    with pytest.raises(subprocess.TimeoutExpired):
        down.wait(35)  # A lock that is not kept up lapses sooner.
    toy.let_go("create")
    assert "is down" in down.communicate()[0]
    assert toy.machines() == {} and len(toy.calls("terminate")) == 2


def test_down_names_a_launch_that_a_killed_autoscaler_has_left(toy):
    head = hold_a_launch_of_the_heads(toy)
    head.run("read -r pid _ < .clusterhost/nodes/*/*/services/autoscaler/process; kill -KILL $pid")
    wait_until(lambda: "not delivered" in toy.run("monitor", "--no-follow").stdout, "its restart")
    toy.run("rsync-up")  # Another command may come between.
    for _ in range(2):
        assert "1 node of type worker, which may still come" in toy.down(status=1).stderr
    toy.let_go("create")
    wait_until(toy.machines, "the worker")
    assert "test" in toy.user.run("list").stdout.split()
    toy.down()
    assert toy.machines() == {}


def test_down_knows_of_the_launch_of_a_head_that_has_died(toy):
    head = hold_a_launch_of_the_heads(toy)
    head.power_off()
    assert "1 of 1 workers" in toy.down(status=1).stderr
    assert toy.machines() == {} and "test" in toy.user.run("list").stdout.split()
    toy.config["boot_timeout_s"] = 1
    toy.down()


@pytest.mark.parametrize("is_used_again", [False, True])
def test_an_autostop_waits_for_the_worker_of_an_interrupted_launch(toy, is_used_again):
    (_, spare), queue = autoscaled(toy)
    toy.config["stop_commands"] = ["true"]
    toy.config["head_setup_commands"] = [f"echo export PYTHONPATH={MODULES} >>~/.bashrc"]
    toy.config["autoscaler"]["idle_down_minutes"] = 0.05
    queue.set(1, GPU=1)  # Work that no node can take keeps it up for now.
    toy.up()
    ((name, head),) = toy.machines().items()
    notice = hashlib.sha256(b'"late"').hexdigest()[:8] + f"-1-{int(time.time()):x}"
    toy.add_machine(name, {**head["tags"], "clusterhost-launching": notice}, head["address"])
    queue.set(idle=[name])
    log = next(toy.fleet.dir.glob("*/home/.clusterhost/nodes/*/*/services/autoscaler/log"))
    wait_until(lambda: "taking the cluster down" in log.read_text(), "the autostop")
    if is_used_again:
        user = toy.start("exec", toy.held("user"))
        toy.await_mark("user")
    time.sleep(2)
    assert not toy.calls("terminate")
    tags = {**head["tags"], "ray-node-type": "worker", "ray-user-node-type": "worker"}
    toy.add_machine("n2", {**tags, "ray-launch-request": "late"}, spare.address)
    if is_used_again:
        wait_until(lambda: "keeping the head" in log.read_text(), "the autostop to end")
        toy.release()
        assert user.wait() == 0
    wait_until(lambda: not os.listdir(toy.cloud / "nodes"), "both to go")
    assert toy.calls("terminate") == ["terminate n2", f"terminate {name}"]


@pytest.mark.parametrize("is_killed", [False, True])
def test_an_autostop_sees_the_removal_of_its_head_through_an_outage(toy, is_killed):
    (head, _), queue = autoscaled(toy)
    toy.provider["module"] = "toy.Outage"
    toy.config["head_setup_commands"] = [f"echo export PYTHONPATH={MODULES} >>~/.bashrc"]
    toy.config["autoscaler"]["idle_down_minutes"] = 0.05
    toy.config["stop_commands"] = [f"rm {queue.path}"]  # As Ray's demand goes with Ray.
    toy.up()
    queue.set(idle=toy.ids())
    toy.await_call("outage")
    if is_killed:
        head.run("read -r pid _ <.clusterhost/nodes/*/*/services/autoscaler/process; kill -9 $pid")
    wait_until(lambda: len(toy.calls("outage")) > 1, "another try")
    assert "$0.00" not in toy.run("status").stdout
    toy.let_go("outage")
    wait_until(lambda: not os.listdir(toy.cloud / "nodes"), "the head to go")


@pytest.mark.parametrize("is_dead", [False, True], ids=["alive", "half deleted"])
def test_an_autostop_in_the_foreground_tries_its_head_again(toy, is_dead):
    (head,) = bootstrapping(toy, "Outage")
    Queue(toy)
    toy.config["available_node_types"] = {"head": {"max_workers": 0}}
    toy.config["autoscaler"]["idle_down_minutes"] = 0.03
    toy.up("--no-autoscaler")
    loop = toy.start("autoscale")
    toy.await_call("outage")
    if is_dead:
        head.run("kill $(pgrep -x sshd)")
    toy.let_go("outage")
    said = loop.communicate()[1]
    assert (loop.returncode, toy.machines()) == (0, {}), said


def test_an_autostop_leaves_no_key_or_credentials_on_a_machine_that_is_used_again(toy):
    (head, _), queue = autoscaled(toy)
    toy.provider["reuses_machines"] = True
    toy.config["head_setup_commands"] = [f"echo export PYTHONPATH={MODULES} >>~/.bashrc"]
    toy.config["autoscaler"]["idle_down_minutes"] = 0.03
    queue.set(1, GPU=1)
    toy.up()
    (key,) = head.home.rglob("client_key")
    queue.set(idle=toy.ids())
    wait_until(lambda: toy.calls("terminate"), "the head's removal")
    assert not key.exists()
    wait_until(lambda: not key.parent.exists(), "the autoscaler's files to go")


@pytest.mark.parametrize("command", [["up", "--no-autoscaler"], ["scale", "worker=0"]])
def test_a_command_that_waited_for_an_autostop_counts_on_no_head_that_has_gone(toy, command):
    toy.use("Pooled", hosts=2)
    Queue(toy)
    toy.config["available_node_types"] = {"head": {"max_workers": 0}, "worker": {"max_workers": 1}}
    toy.config["head_setup_commands"] = [f"echo export PYTHONPATH={MODULES} >>~/.bashrc"]
    toy.config["autoscaler"]["idle_down_minutes"] = 0.05
    toy.hold("clusterhost-deleting")
    toy.up()
    toy.await_call("clusterhost-deleting")
    waiter = toy.start(*command, "-y")
    read_until(waiter, "waiting for the cluster")
    time.sleep(1)  # A listing is trusted for so long.
    toy.let_go("clusterhost-deleting")
    assert "was shut down while this command waited" in waiter.communicate()[1]
    assert waiter.returncode == 1 and toy.calls("create") == ["create"]


def test_up_calls_off_an_autostop_that_keeps_failing(toy):
    _, queue = autoscaled(toy)
    toy.provider["module"] = "toy.Protected"
    toy.config["head_setup_commands"] = [f"echo export PYTHONPATH={MODULES} >>~/.bashrc"]
    toy.config["autoscaler"]["idle_down_minutes"] = 0.05
    toy.up()
    queue.set(idle=toy.ids())
    wait_until(lambda: len(toy.calls("refused")) >= 3, "some tries")
    wait_until(lambda: toy.ids(state="running"), "a pause between them")
    queue.set(1, CPU=2)
    toy.up()
    toy.await_workers(1)
    assert toy.exec("echo usable") == "usable\n"


def test_the_key_may_be_kept_from_the_head(toy):
    (head, _), _ = autoscaled(toy)
    toy.provider["copy_ssh_key"] = False
    toy.config["head_setup_commands"] = [f"echo export PYTHONPATH={MODULES} >>~/.bashrc"]
    assert "only those whose image does" in toy.up().stderr
    assert not list(head.home.rglob("client_key"))


@pytest.mark.long
def test_on_a_head_with_docker_the_provider_runs_in_the_container(toy, scratch):
    hosts, queue = autoscaled(toy)
    root = containers.make_root(scratch)
    engines = [containers.Engine("podman", host, root) for host in hosts]
    shutil.copy(MODULES / "toy.py", toy.cloud)
    shared = ["/usr", "/lib", "/lib64", toy.cloud, queue.path.parent]
    toy.config["docker"] = {
        "use_podman": True, "image": containers.IMAGES[0], "container_name": "ray",
        "pull_before_run": False, "disable_shm_size_detection": True,
        "run_options": [f"-v {path}:{path}" for path in shared],
    }
    toy.config["head_setup_commands"] = [
        f"echo echo welcome\\; export PYTHONPATH={toy.cloud}"
        f" CLUSTERHOST_RAY_PYTHON={sys.executable} >>~/.profile"]
    try:
        toy.up()
        queue.set(1, CPU=2)
        assert worker_config(toy)["home"] == "/home/inner"
        toy.down()
    finally:
        for engine in engines:
            engine.close()


def test_a_batching_provider_gets_desired_counts(toy):
    toy.user.env["CLUSTERHOST_RAY_PYTHON"] = str(tool_bin("ray") / "python")
    toy.provider["module"] = "toy_manager.Manager"
    del toy.config["auth"]
    toy.provider.update(disable_node_updaters=True, disable_launch_config_check=True,
                        foreground_node_launch=True)
    toy.run("scale", "-y", "3")
    assert json.loads(toy.calls()[0]) == [{"worker": 3}, 0]
    assert len(wait_until(lambda: toy.ids(kind="worker"), "workers")) == 3
    toy.down()
    assert [{"worker": 0}, 3] in map(json.loads, toy.calls())
    assert not list((toy.cloud / "nodes").iterdir())
