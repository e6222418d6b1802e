"""`plan`, `jobs launch` and `run` with task files."""
import json
import shutil

from beds.aws import aws_fixture  # noqa: F401
from beds.bare import add_script
from beds.clusters import static_cluster
from beds.containers import IMAGES, Engine, make_root
from beds.fleet import SYSTEM_PATH
from beds.jobs import Jobs, sandbox_jobs  # noqa: F401
from beds.remote import offer
from beds.user import SOURCE

# What a substitution, a format or one level of quoting too few would change.
ODD_TEXT = r"""it's "$HOME" ${X} {0} {{a}} %s \n `id` !! ~ $RAY_HEAD_IP é"""
SAY_ODD_TEXT = f"cat <<'END'\n{ODD_TEXT}\nEND\n"


def launch(jobs, task, *flags, **options):
    file = jobs.user.write(task, "tasks/task.yaml")
    return jobs.user.run("jobs", "launch", "-y", file, "--provider", jobs.file, *flags, **options)


def test_a_job_on_two_nodes_is_set_up_once_and_again_after_a_loss(jobs):
    user = jobs.user
    user.write("code", "src/main")
    user.write("big", "src/cache")
    user.write("cache\n", "src/.skyignore")
    user.write("one", "one.conf")
    user.env["TOKEN"] = "hush-hush"
    task = {
        "name": "two ranks", "num_nodes": 2, "workdir": "src",
        "resources": {"accelerators": "L4:2", "job_recovery": {"max_restarts_on_errors": 1}},
        "envs": {"FROM_FILE": "1.10", "WHERE": None}, "secrets": {"TOKEN": None},
        "file_mounts": {"~/${WHERE}/one": "one.conf"},
        "setup": f"""{jobs.mark('setup')}
            echo 'greet() {{ echo hello from bashrc; }}' >>~/.bashrc
            echo setup $SKYPILOT_SETUP_NODE_RANK/$SKYPILOT_NUM_NODES $TOKEN $(ls)
            echo $SKYPILOT_SETUP_NODE_IPS $SKYPILOT_SETUP_NUM_GPUS_PER_NODE >~/seen
            sleep 300 &""",
        "run": f"""set -eu
            echo id $SKYPILOT_TASK_ID
            [ $CLUSTERHOST_JOB_ATTEMPT != 1 ] || exit 3
            if [ $CLUSTERHOST_JOB_ATTEMPT = 2 ]; then {jobs.mark('began')}; sleep 300; fi
            [ "$(echo $SKYPILOT_NODE_IPS $SKYPILOT_NUM_GPUS_PER_NODE)" = "$(cat ~/seen)" ]
            own=$(sed -n $((SKYPILOT_NODE_RANK + 1))p <<<"$SKYPILOT_NODE_IPS")
            [ $own = $CLUSTERHOST_NODE_IP ]
            greet
            echo ${{PWD#~}} $FROM_FILE $(cat main ~/etc/one) $SKYPILOT_NUM_GPUS_PER_NODE \\
                ${{OMP_NUM_THREADS-all}} $#
            mkdir out; echo "$SKYPILOT_CLUSTER_INFO" >out/info\n{SAY_ODD_TEXT}""",
    }
    assert "--secret TOKEN" in launch(jobs, task, "--env", "WHERE=etc", status=2).stderr
    assert jobs.machines("") == []
    launch(jobs, task, "--detach", "--env", "WHERE=etc", "--secret", "TOKEN", "--output", "out")
    jobs.await_mark("began", 2)
    assert list(jobs.ran().values()) == [["setup", "began"]] * 2
    assert len(user.nodes(jobs.job(1)["cluster"])) == 2
    (victim,) = [m for m in jobs.machines() if '"ray-node-type":"worker"' in
                 (m / "node.json").read_text()]
    jobs.kill_processes_of(victim)
    shutil.rmtree(victim)

    job = jobs.await_state(1, "succeeded")
    assert (job["name"], job["restarts"], job["recoveries"]) == ("two ranks", 1, 1)
    assert job["command"].startswith("set -eu") and list(jobs.ran().values()) == [["setup"]] * 2
    for rank in (0, 1):
        lines = user.run("jobs", "logs", 1, "--rank", rank).stdout.splitlines()
        assert lines.count(f"setup {rank}/2 *** main") == 2
        assert lines[-3:] == ["hello from bashrc", "/sky_workdir 1.10 codeone 2 all 0", ODD_TEXT]
        assert len({line for line in lines if line.startswith("id ")}) == 1
    user.run("jobs", "fetch", 1, "results")
    info = json.loads((user.cwd / "results/rank-1/out/info").read_text())
    assert (info["cluster_name"], info["cloud"]) == (job["cluster"], "local")


def test_how_jobs_end(jobs):
    task = {"setup": "echo no such package; exit 9", "run": jobs.mark("run")}
    done = launch(jobs, task, "--max-restarts", 1, status=1)
    assert done.stdout == "1\nno such package\n"
    assert "setup failed with exit status 9" in done.stderr
    job = jobs.job(1)
    assert (job["name"], job["exit_status"], job["failures"][0]["exit_status"]) == ("task", None, 9)
    assert jobs.ran() == {}

    done = launch(jobs, {"name": 1, "setup": "printf only"})
    assert done.stdout == "2\nonly\n" and "will mean the job with the id 1" in done.stderr
    sweep = {"envs": {"N": None}, "run": "exit $((N + SKYPILOT_JOB_RANK * SKYPILOT_NUM_JOBS))"}
    launch(jobs, sweep, "--each", "N=0,5", status=7)
    assert [(j["exit_status"], j["failures"]) for j in jobs.queue()[2:]] == [(0, []), (7, [])]

    shutil.copytree(SOURCE / "examples/tasks", jobs.user.cwd, dirs_exist_ok=True)
    jobs.user.run("jobs", "launch", "-y", "train.yaml", "--output", "checkpoints",
                  "--provider", SOURCE / "examples/sandbox/cluster.yaml")
    jobs.user.run("jobs", "fetch", "train", "results")
    model = json.loads((jobs.user.cwd / "results/rank-0/checkpoints/model.json").read_text())
    assert (model["step"], round(model["slope"])) == (300, 3)


def test_what_cannot_run_launches_nothing(jobs):
    user = jobs.user
    user.write("", "data/a")
    for task, place, words in [
        ("run: ls\nfile_mounts:\n  /data: data\n", "task.yaml:3:3", "outside the node's HOME"),
        ("name: a\nsetup: ray stop\n", "task.yaml:2:1", "`ray stop` is refused"),
        ("run: " + "long " * 30_000, "task.yaml:1:1", "more than 100 KiB"),
    ]:
        said = launch(jobs, task, status=2).stderr
        assert place in said and words in said
    varied = {"envs": {"SET": "data"}, "file_mounts": {"~/data": "$SET"}, "run": "ls"}
    assert "cannot vary SET" in launch(jobs, varied, "--each", "SET=data,more", status=2).stderr
    assert "its own `run`" in launch(jobs, "run: ls", "--", "ls", status=2).stderr
    assert "CMD... is missing" in user.run("jobs", "launch", jobs.file, status=2).stderr
    assert "--provider does not apply" in jobs.launch("ls", "--provider", "x", status=2).stderr
    assert jobs.machines("") == []


def test_plan_lists_the_candidates_and_says_what_is_left_out(user, service, scratch):
    gpu = {"accelerator": "L4", "accelerator_count": 1}
    service.sell(offer("unpriced", "east", **gpu), offer("dear", "north", 2, **gpu),
                 offer("cheap", "south", 0.5, **gpu))
    service.can["shares_computer"] = False
    user.env["CLUSTERHOST_CONFIG"] = str(user.write({"places": [
        {"provider": service.provider}, {"provider": {"type": "local", "sandbox": True}}]},
        "settings.yaml"))
    user.write("", "data/a")
    task = user.write({"num_nodes": 2, "resources": {"accelerators": "L4"}, "envs": {"LATER": None},
                       "file_mounts": {"/data": "data"}, "run": "ls"}, "task.yaml")
    assert "is valid: a task on 2 nodes" in user.run("validate", task).stdout and not service.calls

    plan = user.json("plan", task)
    assert [(c["machine_type"], c["region"], c["price_per_hour"]) for c in plan["candidates"]] == [
        ("cheap", "south", 1), ("dear", "north", 4), ("unpriced", "east", None)]
    (omission,) = plan["omissions"]
    assert "/data is outside the node's HOME" in omission["reason"]
    rows = user.run("plan", task).stdout.splitlines()
    assert [row.split()[-1] for row in rows[1:4]] == ["$1.00", "$4.00", "unknown"]
    assert "/data is outside" in rows[-1] and service.called("launch") == []
    assert "does not apply to a task" in user.run("plan", task, "--no-restart", status=2).stderr


def test_run_on_a_cluster_takes_the_nodes_that_fit(sandbox):
    user = sandbox.user
    types = sandbox.config["available_node_types"]
    for name, resources in {"boss": {"CPU": 2}, "cpu": {"CPU": 4},
                            "gpu": {"CPU": 4, "GPU": 2, "accelerator_type:L4": 1}}.items():
        types[name]["resources"] = resources
    types["cpu"]["min_workers"] = 1
    sandbox.config["envs"] = {"OURS": "cluster", "BOTH": "cluster"}

    def run(task, *flags, **options):
        return sandbox.run("run", user.write(task, "task.yaml").name, *flags, **options)

    user.write("code", "src/main")
    script = "".join(f": 'a' 'b' '{number}'\n" for number in range(1500))
    script += "echo $CLUSTERHOST_NODE_ID $OURS $BOTH $(cat main) $SKYPILOT_NUM_GPUS_PER_NODE\n"
    done = run({"workdir": "src", "envs": {"BOTH": "task"}, "setup": "echo from setup",
                "resources": {"accelerators": "l4", "use_spot": True},
                "run": script + SAY_ODD_TEXT}, "--start")
    assert done.stdout == f"{sandbox.ids(type='gpu')[0]} cluster task code 1\n{ODD_TEXT}\n"
    assert "from setup" in done.stderr and "resources: use_spot\n" in done.stderr
    assert sandbox.plan() == []
    sandbox.ran()

    marks = {"setup": sandbox.mark("setup"), "run": sandbox.mark("run")}
    for more, words in [({"num_nodes": 4}, "needs 4 nodes"),
                        ({"resources": {"accelerators": "A100"}}, "lacks A100:1"),
                        ({"resources": {"image_id": "docker:python"}}, "a container of python"),
                        ({"num_nodes": 3, "resources": {"cpus": "4+"}}, "lacks 4 CPUs"),
                        ({"setup": "exit 9"}, "setup failed with exit status 9"),
                        ({"num_nodes": 2, "file_mounts": {"~/.bashrc/main": "src/main"}},
                         "the task has not been started")]:
        assert words in run({**marks, **more}, status=1).stderr
    assert "cannot read" in sandbox.run("run", "missing.yaml", status=2).stderr
    assert sandbox.ran() == {}

    # Rank 1 fails once rank 0 has begun, which is then ended.
    said = run({"num_nodes": 2, "run": f"""if [ $SKYPILOT_NODE_RANK = 0 ]; then
        {sandbox.mark('began')}; exec sleep 300; fi
        until [ -s {sandbox.trace} ]; do sleep 0.05; done; echo bad; exit 5"""}, status=5)
    assert said.stdout == "rank 1 | bad\n" and "status 5 on rank 1" in said.stderr
    assert list(sandbox.ran()) == [sandbox.head()]


def test_a_full_disk_is_not_blamed_on_the_setup(fleet, user):
    host = fleet.add()
    host.run("mkdir .clusterhost && mount -t tmpfs -o size=1m tmpfs .clusterhost")
    cluster = static_cluster(user, [host])
    cluster.up("--no-autoscaler")
    task = user.write({"setup": "cat /dev/zero >~/.clusterhost/all", "run": "true"}, "task.yaml")
    said = cluster.run("run", task, status=1).stderr
    assert "the node's disk is full" in said and "correct `setup`" not in said


def test_run_keeps_secrets_and_warns_only_of_what_is_lost(sandbox):
    user = sandbox.user
    sandbox.config["available_node_types"] = {"boss": {}}
    sandbox.config["secrets"] = {"TOKEN": "the-first"}

    def run(task, *flags, **options):
        return sandbox.run("run", user.write(task, "task.yaml").name, *flags, **options)

    assert "cannot mount" in run({"workdir": "typo", "run": "ls"}, "--start", status=2).stderr
    assert sandbox.nodes() == []

    done = run({"resources": {"infra": "Sandbox"}, "setup": "compgen -e SKYPILOT_ >names",
                "run": "compgen -e SKYPILOT_ | sort -u - names"}, "--start")
    assert "not checked" not in done.stderr
    names = done.stdout.split()
    said = run({"resources": {"infra": "ssh"}, "envs": dict.fromkeys(names[1:], "mine")},
               "--env", f"{names[0]}=mine").stderr
    assert "resources: cloud\n" in said
    assert said.count("is replaced, since clusterhost sets") == len(names) > 0

    user.env["TOKEN"] = "the-second"
    task = {"envs": {"TOKEN": None, "SKYPILOT_DOCKER_PASSWORD": "the-third"},
            "run": "echo $TOKEN $SKYPILOT_DOCKER_PASSWORD"}
    assert run(task, "--env", "TOKEN").stdout == "*** ***\n"
    assert "--secret TOKEN" in run(task, "--env", "TOKEN=shown", status=2).stderr


def test_hosts_that_share_a_home_take_turns_and_a_killed_controller_repeats_no_setup(
        fleet, user, scratch):
    home = scratch / "shared"
    hosts = fleet.add_many(2, home=home)
    jobs = Jobs(user, static_cluster(user, hosts).config)
    controller = fleet.add()
    jobs.settings(host=controller.address)
    user.write("code", "src/main")
    task = {"num_nodes": 3, "workdir": "src", "run": "echo $(hostname) $PWD $(cat main)",
            "setup": f"""mkdir ~/busy || exit
                trap 'rmdir ~/busy' EXIT
                if ! mkdir ~/first; then {jobs.held('second')}; else {jobs.mark('first')}; fi"""}
    assert "needs 3 nodes" in launch(jobs, task, status=2).stderr

    launch(jobs, {**task, "num_nodes": 2}, "--detach")
    jobs.await_mark("second")
    runner = min(pid for pid, args in controller.processes().items() if "__controller run" in args)
    controller.run(f"kill -KILL {runner}")
    jobs.await_mark("second", 2)
    jobs.release()
    jobs.await_state(1, "succeeded")
    assert sorted(jobs.ran().values()) == [["first"], ["second", "second"]]
    for rank, host in enumerate(hosts):
        assert f"rank {rank} | {host.name} {home}/sky_workdir code\n" in jobs.logs(1)
    user.run("controller", "down", "-y")


def test_a_private_image_on_a_host_of_ones_own(fleet, user, scratch):
    # There is no registry, so its two commands are only noted.
    registry = scratch / "registry"
    (scratch / "bin").mkdir()
    docker = shutil.which("docker", path=SYSTEM_PATH)
    add_script(scratch / "bin/docker", f"""case $1 in
        login) echo "$* $(cat)" >>{registry} ;;
        pull) echo "$*" >>{registry} ;;
        run) shift; exec {docker} run -v /usr/bin/flock:/bin/flock "$@" ;;
        *) exec {docker} "$@" ;; esac""")
    engine = Engine("docker", fleet.add(path=[scratch / "bin"]), make_root(scratch))
    jobs = Jobs(user, static_cluster(user, [engine.host]).config)
    jobs.settings(host=fleet.add().address)
    user.write("code", "src/main")
    task = {"resources": {"image_id": f"docker:{IMAGES[0]}"}, "workdir": "src",
            "envs": {"SKYPILOT_DOCKER_USERNAME": "ann", "SKYPILOT_DOCKER_SERVER": "localhost",
                     "SKYPILOT_DOCKER_PASSWORD": "hush"}, "file_mounts": {"/data": "src"},
            "setup": "cp /data/main ~/made", "run": "echo $PWD $(cat main ~/made)"}
    assert "\n/home/inner/sky_workdir codecode\n" in launch(jobs, task).stdout
    assert registry.read_text().splitlines() == [
        "login --username ann --password-stdin localhost hush", f"pull {IMAGES[0]}"]
    assert engine.containers() == {}
    user.run("controller", "down", "-y")


def test_on_aws_a_task_needs_no_other_file(aws, user):
    user.write("one", "data/a")
    task = user.write({
        "resources": {"infra": "aws/us-west-2", "accelerators": "T4", "labels": {"team": "vision"}},
        "file_mounts": {"/run/task/data": "data", "/run/task/data/b": "data/a"},
        "run": 'cat /run/task/data/{a,b}; echo; echo "$SKYPILOT_CLUSTER_INFO"'}, "task.yaml")
    _, read, info = user.run("jobs", "launch", "-y", task).stdout.splitlines()
    (controller,), (node,) = aws.instances(), aws.instances("terminated")
    assert read == "oneone" and json.loads(info) == {
        "cloud": "aws", "region": "us-west-2", "zone": node["Placement"]["AvailabilityZone"],
        "cluster_name": node["Tags"]["ray-cluster-name"]}
    assert node["InstanceType"].startswith("g4dn") and node["Tags"]["team"] == "vision"
    assert controller["InstanceType"].startswith("m") and "team" not in controller["Tags"]
    user.run("controller", "down", "-y")
    assert aws.instances() == [] and aws.resources() == set()


def test_on_slurm_each_launch_has_its_own_directory(slurm):
    jobs = slurm.cluster(slurm.user("outside"), kind=Jobs)
    task = {"resources": {"cpus": 1, "memory": "100MB"}, "workdir": "src",
            "run": jobs.held("began") + "; cp main out"}
    for count, text in enumerate(["first", "second"], 1):
        jobs.user.write(text, "src/main")
        launch(jobs, task, "--detach", "--output", "out")
        jobs.await_mark("began", count)
    jobs.release()
    jobs.user.run("jobs", "wait", 1, 2)
    jobs.user.run("jobs", "fetch", 1, 2, "results")
    results = sorted(jobs.user.cwd.glob("results/job-*/rank-0/out"))
    assert [path.read_text() for path in results] == ["first", "second"]
    jobs.user.run("controller", "down", "-y")
