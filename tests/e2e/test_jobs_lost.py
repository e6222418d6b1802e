"""Managed jobs that lose their controller or a static host, or that run out of time."""
import shutil
import signal

import pytest

from beds import wait_until
from beds.aws import aws_fixture, cluster  # noqa: F401
from beds.bare import add_script
from beds.clusters import static_cluster
from beds.fleet import ip
from beds.jobs import Jobs
from beds.terminal import Terminal
from beds.user import processes_with, signal_all


@pytest.fixture
def jobs(user):
    jobs = Jobs(user, {
        "cluster_name": "unused", "max_workers": 1, "head_node_type": "head",
        "provider": {"type": "local", "sandbox": True},
        "available_node_types": {"head": {}, "worker": {"min_workers": 1}},
    })
    yield jobs
    user.close()
    for machine in jobs.machines(""):
        jobs.kill_processes_of(machine)


def test_clusters_end_themselves_and_nothing_runs_again(jobs):
    jobs.settings(grace_minutes=0.1)
    finishes = jobs.detach(jobs.held("finishes"))
    runs_on = jobs.detach(f"{jobs.mark('runs')}; sleep 600")
    jobs.settings(orphan_minutes=0.25)
    jobs.config["head_setup_commands"] = [f"{jobs.mark('setup')}; sleep 600"]
    sets_up = jobs.detach("true")
    names = {job["id"]: job["cluster"] for job in jobs.queue()}
    for mark in ("finishes", "runs", "setup"):
        jobs.await_mark(mark)
    wait_until(lambda: any(list(machine.rglob("services/watchdog/process"))
                           for machine in jobs.machines(names[sets_up])), "its watchdog")

    (controller,) = jobs.machines("jobs-controller")
    jobs.kill_processes_of(controller)
    jobs.release()
    wait_until(lambda: not jobs.machines(names[finishes]) + jobs.machines(names[sets_up]),
               "two clusters to end", 120, every=0.3)
    assert len(jobs.machines(names[runs_on])) == 2

    # A command brings the controller back.
    assert "is unknown, so it is not run again" in jobs.await_state(finishes, "failed")["reason"]
    assert (jobs.job(runs_on)["state"], jobs.job(runs_on)["unguarded"]) == ("running", None)
    jobs.user.run("jobs", "cancel", "--all")
    marks = sum(jobs.ran().values(), [])
    assert (marks.count("finishes"), marks.count("runs"), jobs.machines()) == (1, 1, [])


def test_a_watchdog_that_was_killed_with_its_supervisor_is_started_again(jobs):
    jobs.settings(grace_minutes=0.1)
    job = jobs.detach(jobs.held("runs"))
    jobs.await_mark("runs")
    (supervisor,) = (path for machine in jobs.machines(jobs.job(job)["cluster"])
                     for path in machine.rglob("services/watchdog/supervisor"))
    killed = [path.read_text() for path in (supervisor, supervisor.with_name("process"))]
    signal_all([int(text.split()[0]) for text in killed], signal.SIGKILL)
    wait_until(lambda: any(path.read_text() != killed[0]
                           for path in supervisor.parent.glob("supervisor")), "another watchdog")
    jobs.release()
    jobs.await_state(job, "succeeded")


def test_limits_on_time_and_recoveries(jobs):
    jobs.settings(resources={"cpus": 1})
    jobs.config["available_node_types"]["worker"]["min_workers"] = 0
    for wrong in ("0", "soon", "5x", "-1h", "1h30"):
        assert "--timeout must be" in jobs.launch("true", f"--timeout={wrong}", status=2).stderr
    lost = jobs.detach(jobs.held("lost"), "--max-recoveries", 0, "--timeout", "1d12h")
    other = jobs.detach(jobs.held("other"))
    assert "timeout of 1 s" in jobs.launch(jobs.mark("waits"), "--timeout", 1, status=1).stderr

    jobs.await_mark("lost")
    (head,) = jobs.machines(jobs.job(lost)["cluster"])
    jobs.kill_processes_of(head)
    shutil.rmtree(head)
    assert "--max-recoveries 0" in jobs.await_state(lost, "failed")["reason"]
    assert "timeout of 3 s" in jobs.launch("sleep 600", "--timeout", "0.05m", status=1).stderr
    jobs.release()
    jobs.await_state(other, "succeeded")
    assert "waits" not in jobs.trace.read_text() and jobs.machines() == []


def test_on_aws_a_head_terminates_its_cluster_with_its_own_role(aws, user):
    jobs = Jobs(user, cluster(1, cache_stopped_nodes=True))
    jobs.settings(grace_minutes=0.05)
    jobs.detach(jobs.held("job"))
    jobs.await_mark("job")
    aws.proxy.reclaim(jobs.controller()["node"])
    jobs.release()
    wait_until(lambda: len(aws.instances("terminated")) == 3, "all to be terminated", 120, every=1)


def test_a_static_head_keeps_the_status_for_a_controller_that_was_cut_off(fleet, user):
    controller, *hosts = fleet.add_many(3)
    jobs = Jobs(user, static_cluster(user, hosts, ssh_connect_timeout_s=3).config)
    jobs.settings(host=controller.address, grace_minutes=0.05)
    id = jobs.detach(jobs.held("job") + "; exit 7")
    jobs.await_mark("job")
    controller.power_off()
    jobs.release()
    wait_until(lambda: all(host.is_free() for host in hosts), "the hosts' release", 120, every=0.3)

    controller.power_on()
    job = jobs.await_state(id, "failed")
    assert (job["exit_status"], job["recoveries"]) == (7, 0)
    assert jobs.ran()[hosts[0].address].count("job") == 1


def test_a_runner_that_wakes_late_saves_no_other_jobs_files(fleet, user):
    controller, host = fleet.add_many(2)
    jobs = Jobs(user, static_cluster(user, [host]).config)
    jobs.settings(host=controller.address, grace_minutes=0.05, orphan_minutes=0.2)
    id = jobs.detach(f"echo ours >model; {jobs.held('job')}", "--output", "model")
    jobs.await_mark("job")
    (runner,) = (pid for pid, args in controller.processes().items() if "__controller run" in args)
    controller.run(f"kill -STOP {runner}")
    jobs.release()
    wait_until(host.is_free, "the host's release", 120, every=0.3)
    (host.home / "model").write_text("theirs")

    controller.run(f"kill -CONT {runner}")
    assert "could not be saved" in jobs.await_state(id, "failed")["reason"]
    user.run("jobs", "fetch", id, "got", status=1)


def test_a_login_that_the_controllers_host_refused_is_not_remembered(fleet, user):
    controller, host = fleet.add_many(2)
    jobs = Jobs(user, static_cluster(user, [host], ssh_user="ubuntu").config)
    jobs.settings(host=controller.address)
    user.run("jobs", "queue", "--provider", jobs.file, status=1)
    jobs.config["auth"]["ssh_user"] = "root"
    jobs.launch("true")


def test_a_controller_of_an_earlier_name_is_pointed_out(jobs, user):
    jobs.settings(name="first")
    jobs.launch("true")
    jobs.settings(name="second")
    for command in ["jobs", "queue"], ["controller", "down", "-y"]:
        assert "knows of jobs-controller-first" in user.run(*command).stderr


def test_a_static_worker_that_is_cut_off_ends_its_rank_before_a_spare_takes_over(fleet, user):
    controller, head, worker, spare = fleet.add_many(4)
    jobs = Jobs(user, static_cluster(user, [head, worker, spare], ssh_connect_timeout_s=3).config)
    jobs.config.update(min_workers=1, max_workers=1)
    jobs.settings(host=controller.address, silence_minutes=0.1)
    # All hosts have one file system, so the lock shows whether the first attempt still runs.
    id = jobs.detach(f"""[ $CLUSTERHOST_NODE_RANK = 0 ] && exit
        exec 5>{jobs.trace}.lock && flock -n 5 || exit 9
        {jobs.mark("rank")}; [ $CLUSTERHOST_NODE_ID = {spare.address} ] || sleep 600""", "-A")
    jobs.await_mark("rank")
    assert spare.is_free()
    ip(f"link set {worker.link} down")
    jobs.await_state(id, "recovering")
    job = jobs.await_state(id, "succeeded")
    assert job["recoveries"] > 0 and f"{worker.address} is unreachable" in job["reason"]
    assert head.is_free() and spare.is_free()

    # The host that it left claimed is listed, and is freed without harm to the next job.
    assert f"clusterhost down {job['cluster']}" in job["reason"]
    ip(f"link set {worker.link} up")
    jobs.settings(host=controller.address)
    later = jobs.detach(jobs.held("later"), "-A")
    jobs.await_mark("later", 2)
    assert [row["name"] for row in user.json("list")["clusters"] if row["orphan"]] == [
        job["cluster"]]
    user.run("down", "-y", job["cluster"])
    assert worker.is_free() and job["cluster"] not in user.run("list").stdout
    jobs.release()
    assert jobs.await_state(later, "succeeded")["recoveries"] == 0


def test_a_static_worker_that_is_back_when_its_job_ends_is_freed(fleet, user):
    controller, head, worker, spare = fleet.add_many(4)
    jobs = Jobs(user, static_cluster(user, [head, worker, spare], ssh_connect_timeout_s=3).config)
    jobs.config.update(min_workers=1, max_workers=1)
    jobs.settings(host=controller.address, silence_minutes=0.1)
    id = jobs.detach(jobs.held("rank"), "-A")
    jobs.await_mark("rank", 2)
    ip(f"link set {worker.link} down")
    wait_until(lambda: jobs.trace.read_text().count(" rank\n") == 4, "the recovery", 200, every=0.3)
    ip(f"link set {worker.link} up")
    wait_until(worker.has_carrier, "the link")
    jobs.release()
    assert "unreachable" not in jobs.await_state(id, "succeeded")["reason"]
    assert worker.is_free()


def test_a_controller_is_remembered_despite_a_down_during_its_launch(jobs, user):
    (user.cwd / "bin").mkdir()
    # The sandbox enters a node by `env`. A `controller down` that finds none removes this note.
    add_script(user.cwd / "bin/env", f"""
        mkdir {user.cwd}/once 2>/dev/null && rm {user.home}/.local/state/*/controllers/*/site.json
        exec /usr/bin/env "$@"
    """)
    user.env["PATH"] = f"{user.cwd}/bin:{user.env['PATH']}"
    id = jobs.detach("true")
    assert (user.cwd / "once").exists() and [job["id"] for job in jobs.queue()] == [id]


def test_a_launch_starts_nothing_on_a_controller_that_was_removed_meanwhile(fleet, user):
    controller, machine = fleet.add_many(2)
    jobs = Jobs(user, static_cluster(user, [machine]).config)
    jobs.settings(host=controller.address)
    jobs.launch("true")
    terminal = Terminal(user, "jobs", "launch", "--detach", jobs.file, "--", "true")
    terminal.expect("Launch the job")
    user.run("controller", "down", "-y")
    terminal.type("y\n")
    terminal.expect("removed meanwhile")
    assert terminal.wait() == 1 and "__controller" not in str(controller.processes())
    said = user.run("jobs", "queue", status=1).stderr
    assert "knows of none" in said and "--provider FILE" in said
    assert "No controller" in user.run("jobs", "queue", "--provider", jobs.file).stdout


def test_a_controller_that_is_removed_during_a_launch_takes_no_job(fleet, user):
    controller, machine = fleet.add_many(2)
    user.write("data", "mount/file")
    jobs = Jobs(user, static_cluster(user, [machine]).config)
    jobs.settings(host=controller.address)
    jobs.launch("true")
    # The launch is held at the copy of its mounts, when it has equipped the controller.
    (user.cwd / "bin").mkdir()
    add_script(user.cwd / "bin/rsync", f"""
        case "$*" in *{user.cwd}/mount*) touch copying; until [ -e go ]; do sleep 0.1; done; esac
        exec /usr/bin/rsync "$@"
    """)
    user.env["PATH"] = f"{user.cwd}/bin:{user.env['PATH']}"
    file = user.write({**jobs.config, "file_mounts": {"~/mount": "mount"}}, "late.yaml")
    late = user.start("jobs", "launch", "-y", "--detach", file, "--", "true")
    wait_until((user.cwd / "copying").exists, "the copy")
    user.run("controller", "down", "-y")
    jobs.launch("true")
    (user.cwd / "go").touch()
    said = late.communicate()[1]
    assert late.returncode == 1 and "removed meanwhile" in said, said
    assert len(jobs.queue()) == 1 and machine.is_free()


def test_the_controllers_key_leaves_a_host_that_two_files_share(fleet, user):
    controller, shared, other = fleet.add_many(3)
    for hosts in ([shared], [other, shared]):
        jobs = Jobs(user, static_cluster(user, hosts).config)
        jobs.settings(host=controller.address)
        jobs.launch("true")
    assert "may still be authorised" not in user.run("controller", "down", "-y").stderr
    for host in (shared, other):
        assert "clusterhost" not in (host.home / ".ssh/authorized_keys").read_text()


def test_a_colleague_with_the_same_user_name_does_not_get_the_controller(jobs, user):
    def become(owner, **controller):
        path = jobs.settings(**controller)
        path.write_text(f"{path.read_text()}owner: {owner}\n")

    user.env["USER"] = "ubuntu"
    become("bob")
    id = jobs.detach("sleep 600")
    become("ann")
    for command in (["controller", "down", "-y"], ["jobs", "cancel", "--all"],
                    ["jobs", "launch", "-y", jobs.file, "--", "true"],
                    ["down", "-y", "jobs-controller-ubuntu"]):
        assert "belongs to bob" in user.run(*command, status=1).stderr
    become("ann", name="ubuntu")
    assert [(job["id"], job["ended_at"]) for job in jobs.queue()] == [(id, None)]
    user.run("jobs", "cancel", id)
    assert "owner is bob" in user.run("controller", "down", "-y").stderr


def test_a_launch_takes_no_controller_that_a_colleague_has_made_meanwhile(jobs, user):
    settings = jobs.settings()
    settings.write_text("owner: ann\n")
    terminal = Terminal(user, "jobs", "launch", "--detach", jobs.file, "--", "true")
    terminal.expect("Launch both?")
    settings.write_text("owner: bob\n")
    jobs.launch("true")
    terminal.type("y\n")
    terminal.expect("belongs to bob")
    assert terminal.wait() == 1 and "--force" not in terminal.screen
    assert not list(user.home.glob(".local/state/*/controllers/*/site.json"))
    assert user.run("jobs", "queue", "--provider", jobs.file).stdout.count("succeeded") == 1


def test_controller_down_spares_a_controller_that_was_made_while_it_asked(jobs, user, service):
    jobs = Jobs(user, {**jobs.config, "provider": service.provider})
    jobs.launch("true")
    terminal = Terminal(user, "controller", "down")
    terminal.expect("Remove the controller")
    ((_, old),) = service.nodes.items()
    tags = {**old["tags"], "clusterhost-life": "0123456789abcdef"}
    service.nodes = {"new": {**old, "id": "new", "details": "another launch", "tags": tags}}
    (service.dir / "new").mkdir()
    terminal.type("y\n")
    assert terminal.wait() == 1 and "made anew" in terminal.screen
    assert list(service.nodes) == ["new"]


def test_a_wait_that_comes_back_to_another_controller_takes_no_other_job_for_its_own(jobs, user):
    id = jobs.detach(f"{jobs.held('running')}; exit 5")
    waiter = user.start("jobs", "wait", id)
    assert "job 1" in waiter.stderr.readline()
    waiter.send_signal(signal.SIGSTOP)
    signal_all(processes_with(f"__controller\0log\0{user.home}"), signal.SIGKILL)
    jobs.release()
    user.run("jobs", "wait", id, status=5)
    user.run("controller", "down", "-y")
    assert jobs.launch("true").stdout == f"{id}\n"
    waiter.send_signal(signal.SIGCONT)
    said = waiter.communicate()[1]
    assert waiter.returncode == 1 and "removed meanwhile" in said, said


def test_a_controller_that_goes_while_it_is_started_is_not_made_anew(jobs, user, service):
    jobs = Jobs(user, {**jobs.config, "provider": service.provider})
    service.can["stop"] = True
    jobs.launch("true")
    (controller,) = service.nodes.values()
    controller["state"] = "stopped"
    service.faults["start"] = service.terminate
    assert "the controller is gone" in user.run("jobs", "queue", status=1).stderr
    assert service.nodes == {}


def test_on_a_shared_controller_a_name_means_ones_own_job(jobs, user):
    def become(owner):
        path = jobs.settings(name="team")
        path.write_text(f"{path.read_text()}owner: {owner}\n")

    become("ann")
    jobs.launch("exit 5", "--name", "train", status=5)
    assert "OWNER" not in user.run("jobs", "queue").stdout
    become("bob")
    user.run("jobs", "wait", "train", status=5)
    jobs.detach(jobs.held("running"), "--name", "train")
    become("ann")
    user.run("jobs", "cancel", "train")
    for words in (["train"], []):
        user.run("jobs", "wait", *words, status=5)
    jobs.release()
    user.run("jobs", "wait", 2)
    assert [job["owner"] for job in jobs.queue()] == ["ann", "bob"]
    assert "OWNER" in user.run("jobs", "queue").stdout


def test_a_job_on_a_colleagues_controller_is_no_orphan(fleet, user, make_user):
    controller, machine = fleet.add_many(2)
    ann, bob = (Jobs(who, static_cluster(who, [machine]).config) for who in (user, make_user()))
    for owner, jobs in {"ann": ann, "bob": bob}.items():
        path = jobs.settings(name="team", host=controller.address)
        path.write_text(f"{path.read_text()}owner: {owner}\n")

    def listed():
        return [(row["kind"], row["owner"], row["orphan"]) for row in user.json("list")["clusters"]]

    for _ in ("a first controller", "one that is made anew"):
        bob.launch("true")
        id = ann.detach("sleep 600")
        ann.await_state(id, "running")
        assert listed() == [("job", "ann", False), ("controller", "bob", False)]
        user.run("jobs", "cancel", id)
        bob.user.run("controller", "down", "-y")
    assert listed() == []
