"""`plugin check` passes sound providers, catches each kind of wrong one, and cleans up."""
import re
import shlex
import signal
import textwrap
import time

import pytest

from beds import wait_until
from beds.providers import FOLDERS, MOCK, POOL, STARTER, cluster_file, mock_machines, running_pool
from beds.user import BUILD, SOURCE

LOCAL = BUILD / "plugins/local/local.so"
PYTHON_MOCK = SOURCE / "tests/plugins/python"
in_each_language = pytest.mark.parametrize("plugin", [MOCK, PYTHON_MOCK], ids=["cpp", "python"])

# The flaw, the style of service that has it, and the first rule to catch it.
FLAWS = [
    ("needs-config", "plain", "open"),
    ("keeps-without-stop", "plain", "describe"),
    ("takes-any-method", "plain", "unknown-method"),
    ("trusts-the-file", "plain", "validate"),
    ("claims-every-node", "crowded", "first-list"),
    ("refuses-new-fields", "plain", "unknown-fields"),
    ("has-two-heads", "managed", "node-types"),
    ("launches-in-doctor", "cloud", "doctor"),
    ("prepares-in-doctor", "cloud", "doctor"),
    ("has-no-remedy", "cloud", "doctor"),
    ("prepares-anew", "cloud", "prepare"),
    ("owes-cpus", "cloud", "machine-types"),
    ("offers-no-cpus", "cloud", "offers"),
    ("configures-anew", "cloud", "configure"),
    ("ignores-the-market", "cloud", "task-offers"),
    ("launches-in-preview", "cloud", "preview"),
    ("launches-too-many", "plain", "launch"),
    ("launches-too-few", "plain", "launch"),
    ("tags-later", "plain", "tags-at-launch"),
    ("shortens-tags", "cloud", "tags-at-launch"),
    ("never-boots", "plain", "boot"),
    ("numbers-hosts-alike", "cloud", "groups"),
    ("prices-anything", "cloud", "prices"),
    ("names-another-machine", "cloud", "prices"),
    ("finds-silently", "cloud", "find"),
    ("filters-by-cluster-alone", "plain", "filter"),
    ("matches-prefixes", "plain", "similar-names"),
    ("ignores-case", "plain", "similar-names"),
    ("remembers-in-memory", "plain", "second-process"),
    ("discovers-its-own", "cloud", "discover"),
    ("discovers-labels", "cloud", "discover"),
    ("ignores-tokens", "plain", "launch-token"),
    ("has-no-addresses", "plain", "addresses"),
    ("has-one-address", "plain", "addresses"),
    ("hides-a-capability", "plain", "addresses"),
    ("invents-addresses", "cloud", "address-lookup"),
    ("drops-input", "plain", "connect"),
    ("never-lets-in", "plain", "connect"),
    ("hops-to-nothing", "plain", "connect"),
    ("kills-daemons", "plain", "daemons"),
    ("drops-keys", "ssh", "public-keys"),
    ("never-withdraws", "ssh", "authorize"),
    ("never-ready", "managed", "self-setup"),
    ("replaces-tags", "plain", "set-tags"),
    ("tags-every-node", "plain", "set-tags"),
    ("tags-silently", "plain", "set-tags-unknown"),
    ("ignores-cancellation", "plain", "cancellation"),
    ("commits-at-once", "managed", "rounds"),
    ("never-stops", "cloud", "stop"),
    ("refuses-unknown-ids", "plain", "terminate-unknown"),
    ("terminates-strangers", "plain", "bystanders"),
    ("terminates-strangers-and-fails", "plain", "bystanders"),
    ("terminates-all", "plain", "terminate"),
    ("terminates-once", "plain", "terminate-again"),
    ("leaks-processes", "plain", "processes"),
    ("cleans-up-once", "cloud", "cleanup"),
    ("gives-no-reason", "plain", "errors"),
]


def check(user, plugin, file, *flags, status=0):
    report = user.json("plugin", "check", "-y", plugin, file, *flags, status=status)
    assert report["passed"] == (status == 0)
    return {rule["rule"]: rule for rule in report["rules"]}


def having(outcome, rules):
    return [name for name, rule in rules.items() if rule["outcome"] == outcome]


@pytest.fixture
def mock(user, request):
    """Sets up a style of service, and returns the arguments that check it."""

    def set_up(style, boot_timeout_s=1, plugin=MOCK):
        provider, keys, flags = {"type": "mock", "style": style}, {}, []
        if style == "managed":
            flags = ["--use-cluster", "scratch"]
        if style == "ssh":
            fleet = request.getfixturevalue("fleet")
            host = fleet.add()
            provider.update(host=host.address, keys_file=str(host.home / ".ssh/authorized_keys"))
            keys["auth"] = {"ssh_user": "root", "ssh_private_key": str(fleet.key)}
            flags = ["--ssh"]
        file = cluster_file(user, provider, node_config={"hosts": 2 if style == "cloud" else 1},
                            boot_timeout_s=boot_timeout_s, **keys)
        if style == "crowded":
            user.run("--plugin", plugin, "up", "-y", file)
        return [plugin, file, *flags]

    return set_up


@pytest.mark.parametrize("style", ["plain", "crowded", "cloud", "ssh", "managed"])
@in_each_language
def test_a_sound_provider_passes_and_is_left_as_it_was(user, mock, style, plugin):
    arguments = mock(style, boot_timeout_s=60, plugin=plugin)
    before = mock_machines(user)
    rules = check(user, *arguments)
    caught_here = {rule for _, flawed, rule in FLAWS if flawed == style}
    assert caught_here <= set(having("passed", rules))
    assert len(mock_machines(user) - before) == (2 if style == "managed" else 0)
    assert before <= mock_machines(user)
    assert not (user.home / "network").exists()


@pytest.mark.parametrize("flaw, style, rule", FLAWS)
@pytest.mark.parametrize("plugin", [MOCK, pytest.param(PYTHON_MOCK, marks=pytest.mark.long)],
                         ids=["cpp", "python"])
def test_a_wrong_provider_is_caught_and_nothing_is_leaked(user, mock, flaw, style, rule, plugin):
    arguments = mock(style, plugin=plugin)
    before = mock_machines(user)
    user.env["MOCK_FLAW"] = flaw
    rules = check(user, *arguments, status=1)
    assert having("failed", rules)[0] == rule, rules[having("failed", rules)[0]]
    assert rules[rule]["call"]["method"]
    assert (rules[rule]["reply"] is None) == (rule == "cancellation")
    assert len(mock_machines(user) - before) == (2 if style == "managed" else 0)
    assert before <= mock_machines(user)


def test_every_rule_has_a_wrong_provider_and_is_documented(user, mock):
    rules = list(check(user, *mock("plain")))
    assert set(rules) == {rule for _, _, rule in FLAWS} | {"nothing-left"}
    manual = (SOURCE / "docs/plugins.md").read_text()
    assert [rule for rule in rules if f"`{rule}`" not in manual] == []


def test_nodes_that_cannot_be_removed_are_named(user, mock):
    user.env["MOCK_FLAW"] = "never-terminates"
    left = check(user, *mock("plain"), status=1)["nothing-left"]
    assert left["outcome"] == "failed"
    assert len(mock_machines(user)) == 3
    assert all(machine in left["message"] for machine in mock_machines(user))


def test_an_undeclared_capability_is_skipped(user, mock):
    stop = check(user, *mock("plain"))["stop"]
    assert (stop["outcome"], stop["message"]) == ("skipped", "the provider does not declare stop")


def test_a_failure_shows_the_rule_the_call_and_the_reply(user, mock):
    user.env["MOCK_FLAW"] = "refuses-unknown-ids"
    out = user.run("plugin", "check", "-y", *mock("plain"), status=1).stdout
    assert "terminating an unknown id succeeds" in out
    assert 'terminate {"ids":["clusterhost-check-no-such-node"]}' in out
    assert '"code":"not_found"' in out


def test_a_report_hides_the_files_provider_section(user):
    user.env["MOCK_FLAW"] = "trusts-the-file"
    file = cluster_file(user, {"type": "mock", "style": "plain"}, setup_commands=["echo hush"])
    assert "hush" not in str(check(user, MOCK, file, status=1))


def test_it_says_what_it_will_launch_and_asks_first(user, mock):
    done = user.run("plugin", "check", *mock("cloud"), status=None)
    assert done.returncode != 0
    assert re.search(r"Check_\w{8}", done.stderr) and "3 nodes" in done.stderr
    assert "-y" in done.stderr
    assert not mock_machines(user) and not (user.home / "network").exists()


@pytest.mark.parametrize("style", ["cloud", "managed"])
def test_it_cleans_up_when_interrupted(user, mock, style):
    user.env["MOCK_FLAW"] = "never-boots"
    kept = 2 if style == "managed" else 0
    process = user.start("plugin", "check", "-y", *mock(style, boot_timeout_s=600))
    wait_until(lambda: len(mock_machines(user)) > kept, "a launch")
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert process.returncode != 0
    assert len(mock_machines(user)) == kept and not (user.home / "network").exists()


@pytest.fixture
def variant(user):
    """Returns the Python template's plugin and file, with these methods overridden."""

    def write(methods):
        user.run("plugin", "new", "rack", "--language", "python")
        plugin = user.cwd / "rack/provider.py"
        body = textwrap.indent(textwrap.dedent(methods), "    ")
        text = plugin.read_text().partition('if __name__ ==')[0]
        plugin.write_text(f"{text}import time\nclass Variant(MachineProvider):{body}\n"
                          "sdk.serve(Variant)")
        return plugin, user.cwd / "rack/cluster.yaml"

    return write


def machines(user):
    return list(user.home.glob(".rack-machines/*/machine.json"))


HELD_LAUNCH = """
    def launch(self, request):
        launched = super().launch(request)
        while not os.path.exists("release"):
            time.sleep(0.05)
        return launched
"""


def test_two_signals_at_once_are_one_interrupt(user, variant):
    process = user.start("plugin", "check", "-y", *variant(HELD_LAUNCH))
    wait_until(lambda: machines(user), "a launch")
    for number in (signal.SIGSTOP, signal.SIGINT, signal.SIGTERM, signal.SIGCONT):
        process.send_signal(number)
    user.write("", "release")
    assert "interrupted again" not in process.communicate()[1] and not machines(user)


def test_a_later_interrupt_says_how_to_remove_what_is_left(user, variant):
    process = user.start("plugin", "check", "-y", *variant(HELD_LAUNCH))
    wait_until(lambda: machines(user), "a launch")
    while process.poll() is None:
        process.send_signal(signal.SIGINT)
        time.sleep(0.2)
    command = process.stderr.read().partition("to remove what is left: clusterhost ")[2]
    assert process.returncode == 130 and machines(user)
    user.run(*shlex.split(command), "-y")
    assert not machines(user)


def test_a_hop_with_shares_computer_is_refused(user, variant):
    rules = check(user, *variant("""
        def connect(self, nodes):
            return {node.id: sdk.Access(argv=["env"], via=sdk.SshEndpoint("127.0.0.1", 9))
                    for node in nodes}
    """), status=1)
    assert having("failed", rules) == ["connect"] and not machines(user)
    assert "`via`" in rules["connect"]["message"] and "shares_" in rules["connect"]["message"]


def test_a_misspelt_method_is_named(user, variant):
    said = user.run("plugin", "check", "-y", *variant("""
        set_tag, set_tags = MachineProvider.set_tags, sdk.Provider.set_tags
    """)).stderr
    assert set(re.findall(r"never calls its (\w+); rename that to (\w+)", said)) == {
        ("set_tag", "set_tags")}


def test_up_tells_of_a_crash_in_launch_from_which_it_recovers(user, variant):
    plugin, file = variant("""
        def launch(self, request):
            launched = super().launch(request)
            if request.tags[sdk.Tag.kind] == "head":
                os._exit(3)
            return launched
    """)
    said = user.run("--plugin", plugin, "up", "-y", "--no-autoscaler", file).stderr
    user.run("--plugin", plugin, "down", "-y", file)
    assert 'warning: plugin rack failed in "launch": it exited with status 3' in said


def test_a_crash_fails_one_rule_and_the_nodes_still_go(user, mock):
    user.env["MOCK_FAULT"] = "crash:connect"
    rules = check(user, *mock("plain"), status=1)
    assert "crashed" in rules["connect"]["message"]
    assert rules["connect"]["call"]["method"] == "connect" and rules["connect"]["reply"] is None
    assert rules["terminate"]["outcome"] == "passed" and not mock_machines(user)


def test_only_a_managers_cluster_is_borrowed(user, mock):
    plugin, file, *flags = mock("managed")
    assert "--use-cluster" in user.run("plugin", "check", "-y", plugin, file, status=2).stderr
    user.run("plugin", "check", "-y", *mock("plain"), *flags, status=2)
    assert not mock_machines(user)


def test_a_managers_file_needs_no_node_types(user):
    file = user.write({"provider": {"type": "mock", "style": "managed"}})
    rules = check(user, MOCK, file, "--use-cluster", "scratch")
    assert {"launch", "rounds", "terminate"} <= set(having("passed", rules))


def test_nothing_is_launched_after_prepare_has_failed(user, mock):
    user.env["MOCK_FAULT"] = "throw:prepare"
    rules = check(user, *mock("cloud"), status=1)
    assert having("failed", rules) == ["prepare"] and rules["launch"]["message"] == "prepare failed"


def test_the_file_must_be_for_the_plugin(user):
    file = cluster_file(user, {"type": "folders"})
    assert "folders" in user.run("plugin", "check", "-y", MOCK, file, status=2).stderr


def test_a_file_with_no_workers_is_checked_on_its_head(user):
    rules = check(user, MOCK, cluster_file(user, {"type": "mock"}, workers=0))
    assert rules["terminate"]["outcome"] == "passed"


@pytest.mark.parametrize("plugin", [STARTER, FOLDERS], ids=["template", "c"])
def test_the_examples_pass(user, plugin):
    directory = user.home / 'odd "name\\'
    file = cluster_file(user, {"type": plugin.stem, "directory": str(directory)})
    assert {"connect", "processes"} <= set(having("passed", check(user, plugin, file)))
    assert not list(directory.iterdir())


@pytest.mark.parametrize("plugin", [POOL, SOURCE / "examples/rest-pool/provider.py"],
                         ids=["cpp", "python"])
def test_the_pools_provider_passes_even_when_the_pool_runs_short(user, plugin):
    with running_pool(user.env, "--capacity", "2") as url:
        example = (SOURCE / "examples/rest-pool/cluster.yaml").read_text()
        file = user.write(example.replace("http://127.0.0.1:8750", url))
        assert "processes" in having("passed", check(user, plugin, file))
        user.env["POOL_TOKEN"] = "wrong"
        assert "the token is wrong" in check(user, plugin, file, status=1)["first-list"]["message"]


def test_the_local_sandbox_passes(user):
    rules = check(user, "local", cluster_file(user, {"type": "local", "sandbox": True}))
    assert {"connect", "processes"} <= set(having("passed", rules))


def test_local_static_hosts_pass(user, fleet):
    hosts = fleet.add_many(3)
    file = user.write({
        "cluster_name": "real",
        "provider": {"type": "local", "head_ip": hosts[0].address,
                     "worker_ips": [host.address for host in hosts[1:]]},
        "auth": {"ssh_user": "root", "ssh_private_key": str(fleet.key)},
    })
    assert {"authorize", "doctor"} <= set(having("passed", check(user, LOCAL, file, "--ssh")))
    for host in hosts:
        assert (host.home / ".ssh/authorized_keys").read_text().split() == fleet.public_key.split()
