"""What a job writes to its --output paths is saved, restored and fetched."""
import os
import shutil
from pathlib import Path

import pytest

from beds import wait_until
from beds.clusters import static_cluster
from beds.fleet import SYSTEM_PATH
from beds.jobs import Jobs, sandbox_jobs  # noqa: F401
from beds.terminal import Terminal


def tree(directory):
    return {str(path.relative_to(directory)): f"-> {path.readlink()}" if path.is_symlink()
            else path.read_text() for path in directory.rglob("*")
            if path.is_symlink() or not path.is_dir()}


def await_fetch(jobs, id, wanted):
    """Waits until a save has these files."""
    def is_saved():
        shutil.rmtree(jobs.user.cwd / "peek", ignore_errors=True)
        jobs.user.run("jobs", "fetch", id, "peek", status=None)
        return wanted.items() <= tree(jobs.user.cwd / "peek").items()

    wait_until(is_saved, f"a save with {wanted}", 120, every=0.5)


def test_each_rank_resumes_from_its_own_checkpoint(jobs):
    user = jobs.user
    id = jobs.detach(f"""
        if [ $CLUSTERHOST_JOB_ATTEMPT = 1 ]; then
          mkdir -p "run/it's out" && echo $CLUSTERHOST_NODE_RANK >"run/it's out/step"
          ln -s /etc "run/it's out/link"; echo early >score; sleep 300
        fi
        {jobs.held('resumed')}; echo again >>"run/it's out/step"; echo late >>score""",
                     "-A", "--output", "~/run/it's out/", "--output", "score",
                     "--output", "never", "--output-interval", 1)
    first = {f"rank-{rank}/{name}": text for rank in (0, 1) for name, text in [
        ("run/it's out/step", f"{rank}\n"), ("run/it's out/link", "-> /etc"), ("score", "early\n")]}
    await_fetch(jobs, id, first)
    user.run("jobs", "fetch", id)
    home = user.cwd / "job-1"
    assert tree(home) == first

    victim = jobs.machines()[0]
    jobs.kill_processes_of(victim)
    victim.rename(user.cwd / "lost")  # At once, so that no save sees half of it.
    jobs.release()
    (job,) = user.json("jobs", "wait", id)["jobs"]
    assert job["recoveries"] == 1 and job["results"]["problem"] is None
    assert "no results were found at ~/never" in job["reason"] and jobs.machines() == []
    assert "never fetched" in user.run("controller", "down", status=None).stderr

    # The user's own work stops a fetch, and is not touched by the one that goes through.
    (home / "rank-1/score").write_text("edited\n")
    (home / "rank-0/notes").write_text("mine\n")
    before = tree(home)
    assert "rank-1/score" in user.run("jobs", "fetch", id, status=1).stderr
    assert tree(home) == before
    (home / "rank-1/score").unlink()
    user.run("jobs", "fetch", "cluster")
    assert tree(home) == {**first, "rank-0/notes": "mine\n", **{
        f"rank-{rank}/{name}": text for rank in (0, 1) for name, text in [
            ("run/it's out/step", f"{rank}\nagain\n"), ("score", "early\nlate\n")]}}

    elsewhere = user.cwd / "elsewhere"
    elsewhere.mkdir()
    (user.cwd / "linked/rank-0").mkdir(parents=True)
    (user.cwd / "linked/rank-0/run").symlink_to(elsewhere)
    user.run("jobs", "fetch", id, "linked", status=1)
    assert list(elsewhere.iterdir()) == []
    assert "never fetched" not in user.run("controller", "down", "-y").stderr


def test_controller_down_asks_again_for_results_that_came_while_it_asked(jobs):
    jobs.launch("true")
    terminal = Terminal(jobs.user, "controller", "down")
    terminal.expect("Remove the controller")
    jobs.launch("echo precious >result", "--output", "result")
    terminal.type("y\n")
    terminal.expect("never fetched")
    terminal.type("n\n")
    assert terminal.wait() == 1
    jobs.user.run("jobs", "fetch", 2)
    name = jobs.controller()["name"]
    assert "does not check for active jobs" in jobs.run("down", "-n", name, status=1).stderr


def test_results_outlast_a_failure_a_cancel_and_the_limit(jobs):
    user = jobs.user
    jobs.config["available_node_types"]["worker"]["min_workers"] = 0
    failed = jobs.detach("echo failed >out; exit 3", "--output", "out")
    cancelled = jobs.detach(
        f"trap 'sleep 1; echo cancelled | tee out; exit' TERM; echo begun; {jobs.mark('ready')};"
        " sleep 300 & wait", "--output", "out")
    large = jobs.detach(f"echo small >out; {jobs.held('small')}; truncate -s 2M out",
                        "--output", "out", "--output-limit", 1, "--output-interval", 1)
    jobs.await_mark("ready")
    user.run("jobs", "cancel", cancelled)
    assert jobs.logs(cancelled) == "begun\ncancelled\n"
    await_fetch(jobs, large, {"rank-0/out": "small\n"})
    jobs.release()
    assert "--output-limit" in user.run("jobs", "wait", large, status=1).stderr
    assert (jobs.job(large)["state"], jobs.job(large)["exit_status"]) == ("failed", 0)
    user.run("jobs", "wait", failed, status=3)

    assert "earlier one" in user.run("jobs", "fetch", failed, cancelled, large, "all").stderr
    assert tree(user.cwd / "all") == {"job-1/rank-0/out": "failed\n", "job-3/rank-0/out": "small\n",
                                      "job-2/rank-0/out": "cancelled\n"}


@pytest.mark.parametrize("flags", [
    ["--output", "~"], ["--output", "../up"], ["--output", "*.pt"], ["--output", "$DATA/out"],
    ["--output", "out", "--output", "./out/inner"], ["--output-limit", "5"],
    ["--output", "out/$WAY", "--each", "WAY=in,.."],
])
def test_a_wrong_path_launches_nothing(jobs, flags):
    assert "--output" in jobs.launch("true", *flags, status=2).stderr
    assert jobs.machines("") == []


def test_on_static_hosts_with_one_home_and_a_controller_that_fills_up(fleet, user):
    controller, head = fleet.add_many(2)
    controller.run("mkdir -p .clusterhost && mount -t tmpfs tmpfs .clusterhost")
    jobs = Jobs(user, static_cluster(user, [head, fleet.add(home=head.home)]).config)
    jobs.settings(host=controller.address)
    write = "mkdir -p out; echo $CLUSTERHOST_JOB_ID >out/$CLUSTERHOST_JOB_ID.$CLUSTERHOST_NODE_RANK"
    jobs.launch(write, "-A", "--output", "out")
    user.run("jobs", "fetch", 1, "first")
    assert tree(user.cwd / "first") == {"rank-0/out/1.0": "1\n", "rank-0/out/1.1": "1\n"}

    id = jobs.detach(f"{write}; {jobs.held('wrote')}; truncate -s 8M large; mv large out",
                     "-A", "--output", "out", "--output-interval", 1)
    second = {"rank-0/out/2.0": "2\n", "rank-0/out/2.1": "2\n"}
    await_fetch(jobs, id, second)
    (aside,) = head.home.glob("out.before-*")
    assert tree(aside) == {"1.0": "1\n", "1.1": "1\n"}

    controller.run("cd .clusterhost; mount -o remount,size=$(($(df --output=used . | tail -1)"
                   " + 2000))k ~/.clusterhost")
    client = user.start("jobs", "wait", id)
    assert any("is running" in line for line in client.stderr)
    controller.cut_connections()
    jobs.release()
    assert "connecting again" in client.stderr.read() and client.wait() == 1
    assert "could not be saved" in jobs.job(id)["reason"]
    assert head.is_free()
    user.run("jobs", "fetch", id, "second")
    assert tree(user.cwd / "second") == second
    user.run("controller", "down", "-y")


def test_a_mounted_output_has_the_mounts_files_and_no_earlier_jobs(fleet, user):
    controller, host = fleet.add_many(2)
    jobs = Jobs(user, static_cluster(user, [host]).config)
    jobs.settings(host=controller.address)
    user.write("", "project/out/keep")
    jobs.config["file_mounts"] = {"~/project": "project"}
    for name in "first", "second":
        said = jobs.launch(f"ls project/out; touch project/out/{name}", "--output", "project/out")
        assert said.stdout.split()[1:] == ["keep"]
    del jobs.config["file_mounts"]
    assert jobs.launch("ls project/out", "--output", "project/out").stdout == "3\n"
    aside = sorted(path.name for path in host.home.glob("project/out.before-*/*"))
    assert aside == ["first", "keep", "keep", "second"]


def test_a_cd_in_a_start_up_file_loses_no_results(fleet, user):
    controller, host = fleet.add_many(2)
    jobs = Jobs(user, static_cluster(user, [host]).config)
    jobs.settings(host=controller.address)
    jobs.config["setup_commands"] = ["mkdir -p project; echo 'cd ~/project' >>.bashrc"]
    jobs.launch("mkdir -p out; echo model >out/best", "--output", "out")
    user.run("jobs", "fetch", 1, "got")
    assert list(tree(user.cwd / "got").values()) == ["model\n"]


def test_a_node_without_rsync(fleet, user):
    controller, machine = fleet.add_many(2)
    tools = machine.home / "tools"
    tools.mkdir()
    for folder in filter(os.path.isdir, SYSTEM_PATH.split(":")):
        for tool in Path(folder).iterdir():
            if tool.name != "rsync" and not (tools / tool.name).is_symlink():
                (tools / tool.name).symlink_to(tool)
    (machine.home / ".bashrc").write_text(f"export PATH={tools}\n")
    jobs = Jobs(user, static_cluster(user, [machine]).config)
    jobs.settings(host=controller.address)
    id = jobs.detach("""! type rsync || exit; mkdir -p out; echo $CLUSTERHOST_JOB_ATTEMPT |
        tee -a out/steps >>file; [ $CLUSTERHOST_JOB_ATTEMPT = 2 ] || sleep 300""",
                     "--output", "out", "--output", "file", "--output-interval", 1)
    await_fetch(jobs, id, {"rank-0/out/steps": "1\n", "rank-0/file": "1\n"})
    machine.power_off()
    shutil.rmtree(machine.home / "out")
    (machine.home / "file").unlink()
    machine.power_on()
    user.run("jobs", "wait", id)
    user.run("jobs", "fetch", id, "got")
    assert tree(user.cwd / "got") == {"rank-0/out/steps": "1\n2\n", "rank-0/file": "1\n2\n"}
    user.run("controller", "down", "-y")


def test_results_that_the_controller_missed_are_said_to_be_on_their_host(fleet, user):
    controller, machine = fleet.add_many(2)
    jobs = Jobs(user, static_cluster(user, [machine]).config)
    jobs.settings(host=controller.address, orphan_minutes=0.3, grace_minutes=0.05)
    id = jobs.detach(f"{jobs.held('running')}; echo precious >result", "--output", "result")
    jobs.await_mark("running")
    controller.power_off()
    jobs.release()
    wait_until(machine.is_free, "its release", 120)
    controller.power_on()
    assert "may still have the files" in user.run("jobs", "wait", id, status=1).stderr
    assert (machine.home / "result").read_text() == "precious\n"
