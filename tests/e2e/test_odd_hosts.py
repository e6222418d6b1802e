"""Hosts as their owners left them: any login shell, start-up files, and limits of sshd."""
import os
import shutil
import signal

import pytest

from beds import require, wait_until
from beds.clusters import static_cluster
from beds.terminal import Terminal

routes = pytest.mark.parametrize("route", ["libssh2", "openssh"])

AWKWARD = "'a' \"b\" $HOME `c` \\ \\\\ \\' \\x41 %s !x !! é\n\n\tend\n"
# For each shell: a file that it reads before a command, and how it asks a question there.
SHELLS = {
    "bash": (".bashrc", "read -p 'Go on? ' answer"),
    "bsd-csh": (".cshrc", "set answer = $<"),
    "dash": (None, None),
    "fish": (".config/fish/config.fish", "read answer"),
    "tcsh": (".cshrc", "set answer = $<"),
    "zsh": (".zshenv", "read answer"),
}
GREETING = "echo Good morning; sh -c 'printf Welcome >&2'"


def add_start_up(host, text, file=".bashrc"):
    (host.home / file).parent.mkdir(parents=True, exist_ok=True)
    with (host.home / file).open("a") as start_up:
        start_up.write(text + "\n")


def pair(fleet, user, route):
    """A cluster with a mount, which the head passes on to its worker."""
    hosts = fleet.add_many(2)
    hosts[1].hide_from_client()
    cluster = static_cluster(user, hosts, ssh_transport=route)
    user.write("content", "code/a")
    cluster.config["file_mounts"] = {"~/it's!\\ here": "code"}
    return cluster, hosts


def check_streams_and_copies(cluster, hosts):
    for host in hosts:
        assert (host.home / "it's!\\ here/a").read_text() == "content"
    done = cluster.run("exec", f"cat - /dev/fd/3 3<<'E'\n{AWKWARD}E\necho no >&2; exit 7",
                       input="\nin\n", status=7)
    assert (done.stdout, done.stderr) == ("\nin\n" + AWKWARD, "no\n")
    data = os.urandom(300_000).hex()
    cluster.run("rsync-up", cluster.user.write(data, "data"), "~/don't!")
    cluster.run("rsync-down", "~/don't!", "back")
    assert (cluster.user.cwd / "back").read_text() == data


@pytest.mark.parametrize(
    "shell, route", [*((shell, "libssh2") for shell in SHELLS), ("tcsh", "openssh")])
def test_any_login_shell_that_greets_and_asks(fleet, user, route, shell):
    require(shutil.which(shell), shell)
    cluster, hosts = pair(fleet, user, route)
    file, question = SHELLS[shell]
    for host in hosts:
        host.set_login_shell(shutil.which(shell))
        if file:
            add_start_up(host, f"{GREETING}\n{question}", file)
    cluster.config["setup_commands"] = [f"cat >out <<'E'\n{AWKWARD}E"]
    assert "Good morning" not in cluster.up().stderr
    assert [(host.home / "out").read_text() for host in hosts] == [AWKWARD] * 2
    check_streams_and_copies(cluster, hosts)
    for size in (5_000, 60_000):
        assert cluster.exec(f"printf %s {'x' * size} | wc -c") == f"{size}\n"
    cluster.down()


@routes
def test_start_up_files_and_a_terminal(fleet, user, route):
    host = fleet.add()
    host.set_login_shell("/usr/bin/tcsh")
    add_start_up(host, GREETING, ".cshrc")
    add_start_up(host, "echo Hello; trap 'echo Bye' EXIT", ".profile")
    cluster = static_cluster(user, [host], ssh_transport=route)
    cluster.up()
    terminal = Terminal(user, "exec", cluster.file, "test -t 0 && echo 'yes!'\nexit 3")
    assert terminal.wait() == 3 and terminal.screen == "yes!\r\n"

    add_start_up(host, "if ({ tty -s }) then\necho 'Go on?'\nset answer = $<\nendif", ".cshrc")
    terminal = Terminal(user, "exec", cluster.file, "echo went on")
    terminal.expect("Go on?")
    terminal.type("y\n")
    assert terminal.wait() == 0 and terminal.screen.endswith("y\r\nwent on\r\n")


@routes
@pytest.mark.parametrize("line", ["echo Closed today; exit", "echo Closed today; exec dash"])
def test_a_start_up_file_that_runs_no_command_is_named(fleet, user, route, line):
    host = fleet.add()
    add_start_up(host, line)
    error = static_cluster(user, [host], ssh_transport=route).up(status=1).stderr
    assert "login shell of root" in error and "Closed today" in error and ".bashrc" in error


@pytest.mark.parametrize("line, status", [
    ("trap 'exit 0' EXIT", 3), ("trap 'exit 0' ERR", 3), ("alias echo=false", 3),
    ("[[ $- != *i* ]] || { set -e; trap 'exit 0' EXIT; }", 1)])
def test_a_trap_in_a_start_up_file_hides_no_failure(fleet, user, line, status):
    host = fleet.add()
    add_start_up(host, line)
    cluster = static_cluster(user, [host])
    cluster.config["head_start_commands"] = ["true"]
    cluster.up()
    cluster.run("exec", "exit 3", status=status)
    cluster.config["setup_commands"] = ["false"]
    assert "exit status 1" in cluster.up(status=1).stderr


@pytest.mark.parametrize("line", [
    "alias exit='history -a; exit'", "exit() { true; builtin exit; }; export -f exit",
    "alias eval=true return=true set=true unset=exit .=true", "echo() { builtin echo 0; }",
    "[[ $- != *i* ]] || exec() { builtin exit 0; }"])
def test_a_start_up_files_own_builtins_skip_no_command_and_hide_no_failure(fleet, user, line):
    host = fleet.add()
    add_start_up(host, line)
    cluster = static_cluster(user, [host])
    cluster.config.update(head_start_commands=["true"], secrets={"TOKEN": "hunter2"})
    cluster.up()
    command = "printenv TOKEN; exit 3"
    assert cluster.exec(command, status=3) == "***\n"
    assert "***" in cluster.run("run", user.write({"run": command}, "task.yaml"), status=3).stdout
    cluster.config["setup_commands"] = [command]
    assert "exit status 3" in cluster.up(status=1).stderr


@routes
def test_a_timeout_for_idle_shells_ends_no_command_and_no_lock(fleet, user, route):
    cluster, hosts = pair(fleet, user, route)
    for host in hosts:
        add_start_up(host, "readonly TMOUT=1; export TMOUT")
    cluster.config["setup_commands"] = ["sleep 2.5; touch done"]
    cluster.up()
    assert all((host.home / "done").exists() for host in hosts)
    assert cluster.exec("sleep 1.5; echo done") == "done\n"


@routes
@pytest.mark.parametrize("sessions", [1, 2])
def test_few_sessions_for_each_login(fleet, user, route, sessions):
    cluster, hosts = pair(fleet, user, route)
    for host in hosts:
        host.configure_sshd(f"MaxSessions {sessions}")
    cluster.up()
    check_streams_and_copies(cluster, hosts)
    terminal = Terminal(user, "exec", cluster.file, "echo here")
    assert terminal.wait() == 0 and terminal.screen == "here\r\n"
    command = cluster.start("exec", "echo going; sleep 300")
    assert command.stdout.readline() == "going\n"
    command.send_signal(signal.SIGINT)
    wait_until(lambda: "sleep 300" not in hosts[0].processes().values(), "the command to end")
    cluster.down()


@routes
def test_no_sessions_at_all(fleet, user, route):
    host = fleet.add()
    host.configure_sshd("MaxSessions 0")
    assert "MaxSessions" in static_cluster(user, [host], ssh_transport=route).up(status=1).stderr


def test_commands_for_the_head_do_not_ask_a_dead_worker(fleet, user):
    head, dead = hosts = fleet.add_many(2)
    cluster = static_cluster(user, hosts)
    cluster.up()
    dead.power_off()
    script = user.write("print(7)", "seven.py")
    for listed in ([dead.address], []):
        cluster.config["provider"]["worker_ips"] = listed
        for command in (["exec", "true"], ["attach"], ["submit", script], ["get-head-ip"],
                        ["rsync-up", script, "copy"], ["rsync-down", "copy", "back"]):
            said = cluster.run(command[0], "-v", *command[1:]).stderr
            assert f"{head.address}: " in said and dead.address not in said, command
    cluster.config["provider"]["forget_hosts"] = [dead.address]
    assert cluster.ids() == [head.address]


def test_a_head_that_the_file_has_moved_is_still_found(fleet, user):
    head, worker = hosts = fleet.add_many(2)
    cluster = static_cluster(user, hosts)
    cluster.up()
    cluster.config["provider"].update(head_ip=worker.address, worker_ips=[])
    assert cluster.exec("hostname") == head.name + "\n"


@pytest.mark.parametrize("line, route", [("exec 2>&1", "libssh2"), ("exec 2>&1", "openssh"),
                                         ("exec 2>/dev/null", "libssh2")])
def test_a_start_up_file_that_redirects_errors(fleet, user, line, route):
    cluster, hosts = pair(fleet, user, route)
    for host in hosts:
        add_start_up(host, line)
    cluster.up()
    assert (hosts[1].home / "it's!\\ here/a").read_text() == "content"
    assert cluster.exec("echo out") == "out\n"
    cluster.down()
