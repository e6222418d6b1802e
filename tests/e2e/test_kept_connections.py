"""Connections outlive a command, and serve the next one of the same user."""
import os
import signal
import stat

import pytest

from beds import wait_until
from beds.clusters import sandbox_cluster, static_cluster
from beds.fleet import make_key
from beds.terminal import Terminal
from beds.user import User


@pytest.fixture(params=["libssh2", "openssh"])
def cluster(request, user, fleet):
    host = fleet.add()
    cluster = static_cluster(user, [host], ssh_transport=request.param)
    cluster.host = host
    cluster.up()
    return cluster


def connection(cluster):
    """The client's port, which tells one TCP connection from another."""
    return cluster.exec("echo $SSH_CONNECTION").split()[1]


def settings(user, text):
    path = user.home / ".config/clusterhost/config.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def await_end(cluster):
    wait_until(lambda: not cluster.user.keepers() and not cluster.host.logins(), "the logout")


def test_one_login_serves_every_command_until_down(cluster):
    first = connection(cluster)
    cluster.up()
    cluster.run("rsync-up", cluster.file, "copy")
    assert connection(cluster) == first
    cluster.down()
    await_end(cluster)


def test_setup_takes_no_session_of_its_own(cluster):
    cluster.config["setup_commands"] = ["ps -o sid= -p $$ >>sessions"]

    def has_shared_one():
        cluster.up("--force-setup")
        sessions = (cluster.host.home / "sessions").read_text().split()
        return len(set(sessions)) < len(sessions)

    # It does take one if a tag is being written just then.
    assert any(has_shared_one() for _ in range(10))


def test_the_setting_limits_the_time_and_zero_turns_it_off(cluster):
    settings(cluster.user, "keep_connections_s: 1")
    connection(cluster)
    await_end(cluster)
    settings(cluster.user, "keep_connections_s: 0")
    assert connection(cluster) != connection(cluster)
    assert not cluster.user.keepers()


def test_the_keeper_holds_nothing_of_the_callers_and_only_its_user_reaches_it(user, fleet):
    cluster = static_cluster(user, [fleet.add()])
    reader, writer = os.pipe()
    assert cluster.start("up", "-y", pass_fds=[writer]).wait() == 0
    os.close(writer)
    os.set_blocking(reader, False)
    assert os.read(reader, 1) == b""

    (keeper,) = user.keepers()
    assert os.readlink(f"/proc/{keeper}/cwd") == "/" and os.getsid(keeper) == keeper
    (socket,) = user.home.glob(".local/state/clusterhost/connections/*/*")
    assert stat.S_IMODE(socket.parent.stat().st_mode) == 0o700
    assert "free" in cluster.exec("flock -n .clusterhost/nodes/*/*/lock echo free")


def test_two_users_share_no_connection(cluster, tmp_path):
    other = User(tmp_path / "other")
    theirs = static_cluster(other, [cluster.host], **cluster.config["auth"])
    try:
        assert connection(theirs) != connection(cluster)
        stranger = tmp_path / "stranger"
        make_key(stranger)
        theirs.config["auth"]["ssh_private_key"] = str(stranger)
        assert "refused to log in" in theirs.run("exec", "true", status=1).stderr
    finally:
        other.close()


def test_a_changed_key_gets_a_new_connection(cluster, tmp_path):
    key = tmp_path / "key"
    cluster.config["auth"]["ssh_private_key"] = str(key)
    ports = []
    for _ in range(2):
        with (cluster.host.home / ".ssh/authorized_keys").open("a") as file:
            print(make_key(key), file=file)
        ports.append(connection(cluster))
    assert ports[0] != ports[1]


def test_a_connection_that_died_in_silence_is_replaced_and_nothing_runs_twice(cluster):
    first = connection(cluster)
    asleep = " ".join(map(str, cluster.host.logins()))
    cluster.host.run(f"kill -STOP {asleep}")
    cluster.exec("echo once >>ran")
    assert connection(cluster) != first
    cluster.host.run(f"kill -CONT {asleep}")
    wait_until(lambda: not set(map(int, asleep.split())) & set(cluster.host.logins()), "its end")
    assert cluster.exec("cat ran") == "once\n"


@pytest.mark.parametrize("victim", ["sshd", "keeper"])
def test_a_command_that_was_cut_off_is_not_sent_again(cluster, victim):
    command = cluster.start("exec", "echo once >>ran; echo begun; sleep 60")
    assert command.stdout.readline() == "begun\n"
    if victim == "sshd":
        cluster.host.cut_connections()
    else:
        os.kill(*cluster.user.keepers(), signal.SIGKILL)
    assert command.wait() == 1 and "lost the connection" in command.stderr.read()
    assert cluster.exec("cat ran") == "once\n"


def test_a_suspended_keeper_holds_up_no_down(user, fleet):
    cluster = static_cluster(user, [fleet.add()])
    cluster.up()
    (keeper,) = user.keepers()
    os.kill(keeper, signal.SIGSTOP)
    try:
        assert "does not answer" in cluster.down().stderr and cluster.nodes() == []
    finally:
        os.kill(keeper, signal.SIGCONT)


def test_another_forwarded_agent_gets_a_new_connection(user, fleet):
    cluster = static_cluster(user, [fleet.add()])
    (user.home / ".ssh").mkdir()
    (user.home / ".ssh/config").write_text("ForwardAgent yes\n")
    cluster.up()
    first = connection(cluster)
    assert connection(cluster) == first
    user.env["SSH_AUTH_SOCK"] = str(user.home / "agent")
    assert connection(cluster) != first


def test_a_wrong_time_leaves_the_owner_as_set(user, service):
    settings(user, "owner: ann\nkeep_connections_s: 10m")
    cluster = sandbox_cluster(user)
    cluster.config["provider"] = service.provider
    assert "keep_connections_s" in cluster.up().stderr
    assert {node["tags"]["clusterhost-owner"] for node in service.nodes.values()} == {"ann"}


def test_a_killed_command_leaves_its_input_and_its_lock(cluster):
    cluster.config["setup_commands"] = [cluster.held("setup")]
    up = cluster.start("up", "-y")
    cluster.await_mark("setup")
    up.kill()
    cluster.release()
    cluster.up()


def test_without_room_for_the_keeper_commands_still_work(cluster):
    cluster.down()
    await_end(cluster)
    place = cluster.user.home / ".local/state/clusterhost/connections"
    place.rmdir()
    place.write_text("in the way")
    cluster.up()
    assert connection(cluster) != connection(cluster)


def test_a_passphrase_is_asked_for_until_it_is_right(user, fleet, tmp_path):
    key = tmp_path / "locked"
    public = make_key(key, passphrase="open sesame")
    hosts = [fleet.add(keys=[public]) for _ in range(2)]
    cluster = static_cluster(user, hosts, ssh_private_key=str(key))
    assert "refused to log in" in cluster.up(status=1).stderr

    terminal = Terminal(user, "up", "-y", cluster.file)
    terminal.expect("Enter passphrase")
    terminal.type("a slip\n")
    wait_until(lambda: terminal.read().count("Enter passphrase") == 2, "the next")
    terminal.type("open sesame\n")
    assert terminal.wait() == 0, terminal.screen
    assert terminal.screen.count("Enter passphrase") == 2 and "sesame" not in terminal.screen
    assert cluster.exec("-A", "echo in").count("in\n") == 2


def test_a_second_factor_is_asked_for_once(user, fleet):
    host = fleet.add()
    host.want_second_factor("123456")
    cluster = static_cluster(user, [host])
    assert "refused to log in" in cluster.up(status=1).stderr

    terminal = Terminal(user, "up", "-y", cluster.file)
    terminal.expect("Password:")
    terminal.type("123456\n")
    assert terminal.wait() == 0, terminal.screen
    assert terminal.screen.count("Password:") == 1
    assert cluster.exec("echo in") == "in\n"
    cluster.down()
