"""Commands that need a terminal, sessions that stay, and the node's log."""
import pytest

from beds import wait_until
from beds.clusters import static_cluster
from beds.containers import IMAGES, Engine, make_root

MIB = 1 << 20


def log_of(host):
    (log,) = host.home.glob(".clusterhost/nodes/*/*/log")
    return log


def log_size(host):
    return sum(path.stat().st_size for path in log_of(host).parent.glob("log*"))


def sleeps(host):
    return [args for args in host.processes().values() if args.startswith("sleep 30")]


@pytest.mark.parametrize("route, flags", [("libssh2", []), ("openssh", ["--use-normal-shells"])])
def test_a_command_that_needs_a_terminal(fleet, user, route, flags):
    host = fleet.add()
    host.set_login_shell("/usr/bin/tcsh")
    cluster = static_cluster(user, [host], ssh_transport=route)
    for command, suggests in [("test -t 0", True), (": </dev/tty", True), ("false", False)]:
        cluster.config["setup_commands"] = [command]
        assert ("command_terminal: true" in cluster.up(*flags, status=1).stderr) == suggests

    cluster.config.update(command_terminal=True, stop_commands=["test -t 0 && touch stopped"])
    cluster.config["setup_commands"] = [
        "test -t 0 && test -t 1 && test -t 2 && : </dev/tty && echo \"$SHELL\" 'is!' >shell",
        "! read answer", "sleep 301 &", "echo last words; exit 7"]
    error = cluster.up(*flags, status=1).stderr
    assert "[3] failed with exit status 7" in error and "| last words\n" in error
    assert "command_terminal" not in error
    assert (host.home / "shell").read_text() == "/usr/bin/tcsh is!\n"

    cluster.config["setup_commands"][3] = "nohup sleep 302 & trap '' HUP TERM; sleep 303"
    up = cluster.start("up", "-y", *flags)
    wait_until(lambda: len(sleeps(host)) == 3, "the command")
    up.kill()
    wait_until(lambda: sleeps(host) == ["sleep 301"], "the command to end")
    del cluster.config["setup_commands"][3]
    cluster.up(*flags)
    cluster.down()
    assert (host.home / "stopped").exists() and not sleeps(host)


@pytest.mark.parametrize("name", ["docker", "podman"])
def test_terminals_and_much_output_with_a_container(fleet, user, scratch, name):
    host = fleet.add()
    engine = Engine(name, host, make_root(scratch))
    cluster = static_cluster(user, [host])
    cluster.config.update(
        docker={"image": IMAGES[0], "container_name": "work", "pull_before_run": False,
                "use_podman": name == "podman", "run_options": ["--tmpfs /tmp:size=1m"]},
        head_start_commands=[], setup_commands=["head -c 30000000 /dev/zero && echo all of it"])
    cluster.up()
    assert log_size(host) < 13 * MIB and "all of it" in cluster.run("logs", "--lines", 1).stdout

    cluster.config.update(
        command_terminal=True,
        initialization_commands=[f"{name} run --rm --net=host -it {IMAGES[0]} test -t 0"],
        setup_commands=["test -t 0 && echo in $HOME; exit 7"])
    error = cluster.up(status=1).stderr
    assert "exit status 7" in error and "in /home/inner\n" in error, error
    engine.close()


def test_the_log_is_capped_also_for_a_daemon(fleet, user):
    host = fleet.add()
    host.run("mkdir .clusterhost && mount -t tmpfs -o size=20m tmpfs .clusterhost")
    cluster = static_cluster(user, [host])
    flood = "yes 0123456789012345678901234567890123456789 | head -n 2000000"
    cluster.config["setup_commands"] = [f"{flood} && echo last words && exit 7"]
    error = cluster.up(status=1).stderr
    assert "exit status 7" in error and "| last words\n" in error
    log = cluster.run("logs").stdout
    assert log.startswith("--- earlier output was dropped\n") and 4 * MIB < len(log) < 13 * MIB
    assert cluster.run("logs", "--lines", 99_000).stdout.split("\n") == log.split("\n")[-99_001:]

    cluster.config["setup_commands"] = [f"({cluster.held('daemon')}; {flood} && echo the end) &"]
    cluster.up()
    cluster.release()
    wait_until(lambda: cluster.run("logs", "--lines", 1).stdout == "the end\n", "the daemon")


@pytest.mark.parametrize("route", ["libssh2", "openssh"])
def test_logs_of_any_size_are_streamed_in_order(fleet, user, route):
    hosts = fleet.add_many(2)
    cluster = static_cluster(user, hosts, ssh_transport=route)
    cluster.up()
    for host in hosts:
        with log_of(host).open("a") as log:
            log.write(("x" * 999 + "\n") * 40_000)
    logs = cluster.start("logs")
    first = logs.stdout.readline()
    # What is written after the first line has come shows that the logs were not gathered first.
    with log_of(hosts[1]).open("r+") as log:
        log.seek(39_000_000)
        log.write("late")
    lines = [first, *logs.stdout]
    assert logs.wait() == 0 and any("late" in line for line in lines)
    nodes = [line.split(" | ")[0] for line in lines]
    assert nodes == sorted(nodes) and nodes.count(hosts[0].address) > 40_000


@pytest.mark.parametrize("program, lister, sign", [("tmux", "tmux ls", "1 windows"),
                                                   ("screen", "screen -ls", "(Detached)")])
def test_a_detached_session_is_listed(fleet, user, program, lister, sign):
    host = fleet.add()
    host.run("mkdir -m 777 /run/screen")
    cluster = static_cluster(user, [host])
    cluster.up()
    cluster.exec(f"--{program}", "sleep 300")
    wait_until(lambda: sleeps(host), "the command")
    assert sign in cluster.exec(lister) and sign in host.run(lister)


@pytest.mark.parametrize("first", ["ours", "theirs"])
def test_down_ends_our_tmux_session_and_no_other(fleet, user, first):
    host = fleet.add()
    host.set_login_shell("/usr/bin/tcsh")
    cluster = static_cluster(user, [host])
    cluster.up()
    ours = ("tmux new-window; tmux new-window -d sh -c 'nohup sleep 301 & wait'; "
            "tmux split-window sleep 301; sleep 301")
    starts = [lambda: cluster.exec("--tmux", ours),
              lambda: host.run("tmux new -d -s theirs sleep 302 &>/dev/null")]
    for start in starts if first == "ours" else reversed(starts):
        start()
    wait_until(lambda: len(sleeps(host)) == 4, "all commands")
    assert "3 windows" in host.run("tmux ls")
    cluster.down()
    assert sleeps(host) == ["sleep 302"]
    wait_until(lambda: host.run("tmux ls -F '#S'") == "theirs\n", "our session to end")


def test_a_plain_tmux_on_a_static_host_gets_a_warning_whose_advice_works(fleet, user):
    host = fleet.add()
    cluster = static_cluster(user, [host])
    advice = "`tmux -L NAME new`"
    cluster.config["head_start_commands"] = ["tmux new -d sleep 301"]
    assert advice in cluster.run("plan").stderr
    cluster.config["head_start_commands"] = ["tmux -L ours new -d sleep 301"]
    assert advice not in cluster.up().stderr
    task = user.write({"run": "false && tmux new-session -d; true"}, "task.yaml")
    assert advice in cluster.run("run", task).stderr
    assert advice in user.run("plan", task, "--provider", cluster.file, status=None).stderr
    assert advice in cluster.run("exec", ": tmux new").stderr
    assert advice in user.run("jobs", "launch", cluster.file, "--", "tmux new", status=None).stderr
    host.run("tmux new -d sleep 302 &>/dev/null")
    wait_until(lambda: len(sleeps(host)) == 2, "both commands")
    cluster.down()
    assert sleeps(host) == ["sleep 302"]


def test_each_sandbox_node_has_its_own_tmux(sandbox):
    sandbox.up()
    sandbox.exec("--tmux", "sleep 300")
    assert "1 windows" in sandbox.exec("tmux ls")
    sandbox.exec("--node", sandbox.ids(kind="worker")[0], "tmux ls", status=1)
