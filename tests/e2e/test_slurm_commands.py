"""The commands on real Slurm, and what lives on its login node."""
import re
import socket
import time

import pytest

from beds import wait_until
from beds.clusters import Queue
from beds.jobs import Jobs
from beds.terminal import Terminal

CODE = "123456"


def make_strict(slurm):
    slurm.print_banners()
    slurm.login.want_second_factor(CODE)
    slurm.login.configure_sshd("MaxSessions 2")


def give_code(user, *args):
    terminal = Terminal(user, *args)
    terminal.expect("Password:")
    terminal.type(CODE + "\n")
    assert terminal.wait() == 0, terminal.screen
    assert terminal.screen.count("Password:") == 1


def left_on_login_node(slurm):
    """The member's processes, but for the sshd of a kept connection."""
    lines = slurm.login.run("ps -u member -o s=,args=", check=False).splitlines()
    return [line for line in lines if not line.startswith("Z") and " sshd" not in line[:8]]


def await_nothing_left(slurm):
    wait_until(lambda: not slurm.jobs(), "an empty queue", every=0.2)
    wait_until(lambda: not left_on_login_node(slurm), "our processes to end", every=0.2)


def test_a_queued_up_outlasts_a_reboot_of_the_login_node(slurm):
    cluster = slurm.cluster(slurm.user("outside"))
    other = slurm.occupy()
    wait_until(lambda: slurm.jobs("other")[other] == "RUNNING", "the other job", every=0.2)
    up = cluster.start("up", "-y")
    assert any("queued" in line for line in up.stderr)
    slurm.login.power_off()
    time.sleep(2)  # A listing is left waiting meanwhile.
    slurm.login.power_on()
    slurm.admin(f"scancel {other}")
    assert up.wait() == 0, up.stderr.read()


def use_nodes(cluster):
    user, nodes = cluster.user, cluster.nodes()
    worker = cluster.ids(kind="worker")[0]
    assert cluster.plan() == []
    addresses = cluster.run("get-head-ip").stdout + cluster.run("get-worker-ips").stdout
    assert sorted(addresses.split()) == sorted(node["internal_ip"] for node in nodes)
    assert "begun" in cluster.run("logs").stdout
    assert cluster.exec("cat; echo $SLURM_JOB_ID; exit 7", "--node", worker, input="in\n",
                        status=7) == f"in\n{worker.partition('.')[0]}\n"
    script = user.write("import sys; print(sys.argv[1:])", "script.py")
    assert cluster.run("submit", script, "a b").stdout == "['a b']\n"
    cluster.run("rsync-up", script, "~/sent.py")
    cluster.run("rsync-down", "~/sent.py", "back.py")
    assert (user.cwd / "back.py").read_text() == script.read_text()
    assert "clusterhost attach" in cluster.run("ssh-config", status=1).stderr

    terminal = Terminal(user, "attach", cluster.file)
    terminal.type("echo in $SLURM_JOB_ID $(stty size); exit 9\n")
    terminal.expect(f"in {cluster.head()} 24 80")
    assert terminal.wait() == 9


@pytest.mark.long
def test_one_code_serves_every_command_and_more_nodes_than_sessions(slurm):
    make_strict(slurm)
    user = slurm.user("outside")
    cluster = slurm.cluster(user, 2)
    cluster.config["head_start_commands"] = ["echo begun"]
    give_code(user, "up", "-y", cluster.file)
    use_nodes(cluster)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = f"echo page >page; python3 -u -m http.server -b 127.0.0.1 {port}"
    forward = cluster.start("exec", "-p", port, serve)
    assert "Serving" in forward.stdout.readline()
    with socket.create_connection(("127.0.0.1", port), timeout=60) as peer:
        peer.sendall(b"GET /page HTTP/1.0\r\n\r\n")
        assert peer.makefile("rb").read().endswith(b"\npage\n")
    forward.terminate()
    forward.wait()

    # No command ends until all have begun.
    cluster.run("scale", "-y", "cpu=11")
    meet = "mkdir -p met/$CLUSTERHOST_NODE_ID; until set -- met/*; (($# == 12)); do sleep 1; done"
    assert cluster.exec("-A", f"{meet}; echo met").count("met\n") == 12
    cluster.down()
    await_nothing_left(slurm)
    assert cluster.nodes() == [] and slurm.logins() == 1


def test_on_the_login_node_no_ssh_is_needed(slurm):
    user = slurm.user("login")
    jobs = slurm.cluster(user, 1, kind=Jobs)
    jobs.config["head_start_commands"] = ["echo begun"]
    jobs.run("doctor")
    jobs.up()
    use_nodes(jobs)
    assert len({node["internal_ip"] for node in jobs.nodes()}) == 1
    jobs.exec("--tmux", "true")
    assert jobs.exec("tmux ls | wc -l", "--node", jobs.ids(kind="worker")[0]) == "0\n"
    jobs.down()

    user.env["SLURMD_NODENAME"] = "node1"
    assert "inside an allocation" in jobs.launch("true", status=1).stderr
    del user.env["SLURMD_NODENAME"]
    assert jobs.launch("echo $HOME ${SLURM_JOB_ID:+inside}").stdout == f"1\n{slurm.home} inside\n"
    assert jobs.controller()["cloud"] == "local"
    user.login = slurm.nodes["node4"]  # As another login node would be.
    assert "it runs on login" in user.run("jobs", "queue", status=1).stderr
    user.login = slurm.login
    user.run("controller", "down", "-y")
    await_nothing_left(slurm)
    assert slurm.logins() == 0


@pytest.mark.long
def test_the_autoscaler_moves_to_the_login_node_if_the_head_may_not_submit(slurm):
    cluster = slurm.cluster(slurm.user("outside"))
    queue = Queue(cluster)
    del cluster.config["available_node_types"]["gpu"]
    cluster.up()
    assert "autoscale" in str(slurm.host_of(cluster.head()).processes())

    slurm.admin("scontrol update PartitionName=main AllocNodes=login")
    try:
        cluster.config["idle_timeout_minutes"] = 0.5
        said = cluster.up(status=1).stderr
        assert "from the head" in said and "autoscaler.runs_on: login_node" in said
        cluster.config["autoscaler"]["runs_on"] = "login_node"
        cluster.up()
        assert "autoscale" not in str(slurm.host_of(cluster.head()).processes())
        assert "up to date" in cluster.up().stdout
        queue.set(1, CPU=2)
        wait_until(lambda: len(slurm.jobs()) > 1, "the launch", every=0.2)
        queue.set()
        cluster.await_workers(1)
        assert "adding 1 worker" in cluster.run("monitor", "--no-follow").stdout
    finally:
        slurm.admin("scontrol update PartitionName=main AllocNodes=ALL")

    # `down` stops it by way of the head, and so from whichever login node it has come to.
    cluster.down()
    assert "autoscale" not in str(left_on_login_node(slurm))
    await_nothing_left(slurm)

    cluster.up()
    slurm.admin(f"scancel {cluster.head()}")
    await_nothing_left(slurm)


def test_the_controller_lives_on_the_login_node_and_shares_the_login(slurm):
    make_strict(slurm)
    user = slurm.user("outside")
    jobs = slurm.cluster(user, kind=Jobs)
    keys = (slurm.home / ".ssh/authorized_keys").read_text()
    give_code(user, "jobs", "launch", "-y", "--detach", jobs.file, "--", "hostname; sleep 999")
    jobs.await_state(1, "running")
    wait_until(lambda: jobs.logs(1).startswith("node"), "its output")
    assert jobs.controller()["node"] == slurm.login.address and len(slurm.jobs()) == 1

    (name,) = slurm.home.glob(".clusterhost/nodes/*/*/services/controller/machine")
    (claim,) = slurm.home.glob(".clusterhost/claims/login-*")
    name.write_text("login2\n")
    elsewhere = claim.rename(claim.with_name("login2"))
    assert "the controller runs on login2" in user.run("jobs", "queue", status=1).stderr
    elsewhere.rename(claim)

    assert "unreachable" not in str(user.json("list"))
    user.run("jobs", "cancel", 1)
    jobs.await_state(1, "cancelled")
    user.run("controller", "down", "-y")
    await_nothing_left(slurm)
    assert slurm.logins() == 1 and (slurm.home / ".ssh/authorized_keys").read_text() == keys
    assert not {"bin", "bundles", "files", "nodes"} & set(slurm.run("ls .clusterhost").split())


def test_a_job_that_ended_unwatched_is_not_run_again_once_its_allocation_is_gone(slurm):
    jobs = slurm.cluster(slurm.user("outside"), kind=Jobs)
    jobs.detach(f"echo begun; {jobs.held('job')}; echo done")
    wait_until(lambda: jobs.logs(1) == "begun\n", "its output", 120, every=0.5)
    slurm.login.reboot()
    jobs.release()
    (status,) = slurm.home.glob(".clusterhost/nodes/*/*/attempt-1/status")
    wait_until(lambda: status.read_text().strip() == "0", "the command to end")
    slurm.admin("scancel --user member")
    wait_until(lambda: not slurm.jobs(), "an empty queue", every=0.2)

    assert jobs.await_state(1, "succeeded")["recoveries"] == 0
    assert jobs.logs(1) == "begun\ndone\n" and list(jobs.ran().values()) == [["start", "job"]]


def test_a_controller_on_a_static_host_says_which_key_to_let_in(slurm):
    jobs = slurm.cluster(slurm.user("outside"), kind=Jobs)
    host = slurm.fleet.add(users=["member"])
    host.run("mount --bind /dev/null /usr/bin/sbatch")
    jobs.settings(host=host.address)
    said = jobs.launch("true", status=1).stderr
    assert "refused to log in" in said and not slurm.jobs()
    with (slurm.home / ".ssh/authorized_keys").open("a") as keys:
        keys.write(re.search(r"ssh-ed25519 \S+", said)[0] + "\n")
    assert jobs.launch("hostname").stdout.startswith("1\nnode")
    jobs.user.run("controller", "down", "-y")
    await_nothing_left(slurm)
