"""The docker section, on real Docker and Podman."""
import signal

import pytest

from beds import wait_until
from beds.clusters import static_cluster
from beds.containers import IMAGES, Engine, make_root
from beds.jobs import Jobs
from beds.terminal import Terminal


@pytest.fixture(params=["docker", "podman"])
def engines(request, fleet, scratch):
    root = make_root(scratch)
    engines = [Engine(request.param, host, root) for host in fleet.add_many(2)]
    yield engines
    for engine in engines:
        engine.close()


@pytest.fixture
def cluster(user, engines):
    cluster = static_cluster(user, [engine.host for engine in engines])
    cluster.config["docker"] = {
        "image": IMAGES[0],
        "container_name": "work",
        "pull_before_run": False,
        "use_podman": engines[0].name == "podman",
        "run_options": [f"-v {cluster.trace.parent}:{cluster.trace.parent}", "-e 'WHO=all of us'"],
        "worker_run_options": ["-e ROLE=worker"],
    }
    return cluster


def test_commands_and_copies_work_as_without_a_container(cluster, engines):
    head, worker = (engine.host for engine in engines)
    user = cluster.user
    user.write("a", "my code/a")
    user.write("old", "my code/old")
    user.write("1", "one.conf")
    cluster.config.update(
        file_mounts={"~/my code": "my code", "/etc/one.conf": "one.conf"},
        rsync_exclude=["*.tmp"],
        cluster_synced_files=["~/token"],
        initialization_commands=["touch ~/on-host"],
        setup_commands=["test ! -e ~/on-host && test -e 'my code/a'"],
        head_setup_commands=["echo secret >token"],
        worker_start_commands=["(while echo tick; do sleep 0.1; done; touch died) &"],
    )
    cluster.up()
    assert cluster.plan() == [] and (head.home / "on-host").exists()
    on_worker = ("--node-ip", worker.address)
    assert cluster.exec(*on_worker, "echo $PWD $WHO $ROLE; cat token /etc/one.conf") == (
        "/home/inner all of us worker\nsecret\n1"
    )
    assert cluster.exec("cat; exit 7", input="in", status=7) == "in"
    assert cluster.exec("--run-env", "host", "pwd") == f"{head.home}\n"
    assert "work" in cluster.exec(f"{engines[0].name} ps")

    user.write("2", "one.conf")
    said = cluster.run("run", "-A", "echo $CLUSTERHOST_NODE_RANK $(cat /etc/one.conf)").stdout
    assert said.count(" | 0 2\n") == said.count(" | 1 2\n") == 1
    cluster.config["file_mounts"]["~/new"] = "one.conf"
    assert "made without the mount" in cluster.run("run", "true", status=1).stderr
    del cluster.config["file_mounts"]["~/new"]
    user.write("1", "one.conf")
    cluster.run("run", "true")

    before = [engine.containers() for engine in engines]
    cluster.exec("-A", "rm 'my code/old'")
    (user.cwd / "my code/old").unlink()
    user.write("2", "one.conf")
    user.write("", "my code/b")
    user.write("", "my code/c.tmp")
    cluster.up()
    assert cluster.exec(*on_worker, "ls 'my code'; cat /etc/one.conf") == "a\nb\n2"
    assert [engine.containers() for engine in engines] == before

    cluster.run("rsync-up", *on_worker, "my code", "~/new dir/")
    cluster.run("rsync-down", *on_worker, "new dir/my code/", "back")
    assert sorted(path.name for path in (user.cwd / "back").iterdir()) == ["a", "b"]
    cluster.exec(*on_worker, "test ! -e died")

    terminal = Terminal(user, "attach", cluster.file)
    terminal.type("echo $PWD$((6*7)); exit 3\n")
    terminal.expect("/home/inner42")
    assert terminal.wait() == 3
    cluster.down()
    assert [engine.containers() for engine in engines] == [{}, {}]


@pytest.mark.long
def test_a_changed_image_or_option_restarts_the_container(cluster, engines):
    head, worker = (engine.host.address for engine in engines)
    cluster.config["initialization_commands"] = [cluster.mark("init")]
    cluster.config["setup_commands"] = [cluster.mark("setup")]
    cluster.up()
    cluster.ran()
    docker = cluster.config["docker"]

    docker["worker_image"] = IMAGES[1]
    (action,) = cluster.plan()
    assert action["node"] == worker and "restarts the container" in action["reason"]
    assert f'docker.image changed from "{IMAGES[0]}" to "{IMAGES[1]}"' in action["reason"]
    docker["head_run_options"] = ["-e ROLE=head"]
    cluster.up()
    assert cluster.ran() == {head: ["setup", "start"], worker: ["setup", "start"]}
    assert cluster.exec("echo $ROLE") == "head\n"

    engines[1].run("kill work")
    wait_until(lambda: not engines[1].containers(), "the container to go")
    cluster.up()
    assert cluster.ran() == {worker: ["setup", "start"]}

    before = engines[1].containers()
    docker["worker_image"] = "localhost/bed/absent:1"
    assert "absent" in cluster.up(status=1).stderr
    assert engines[1].containers() == before

    # A container that started in an `up` that then failed is not taken for the one before it.
    docker["worker_image"] = IMAGES[1]
    options = docker["worker_run_options"]
    docker["worker_run_options"] = [f"-e ROLE=other --net=host {IMAGES[1]} bash; exit 1 #"]
    cluster.up(status=1)
    docker["worker_run_options"] = options
    cluster.up()
    assert cluster.exec("--node", worker, "echo $ROLE") == "worker\n"


def test_stop_commands_run_in_the_container_that_was_started(cluster, engines):
    cluster.config["stop_commands"] = [f'[ "$WHO" ] && {cluster.mark("stop")}']
    cluster.up()
    cluster.ran()
    cluster.config["docker"]["container_name"] = "renamed"
    cluster.down()
    assert list(cluster.ran().values()) == [["stop"]] * 2


def test_mounts_follow_when_the_container_goes(cluster, engines):
    cluster.user.write("old", "code/a")
    cluster.config["file_mounts"] = {"~/code": "code"}
    docker = cluster.config.pop("docker")
    cluster.up()
    cluster.user.write("new", "code/a")
    cluster.user.run("up", "-y", cluster.user.write({**cluster.config, "docker": docker}))
    cluster.up()
    assert cluster.exec("cat code/a") == "new" and engines[0].containers() == {}


def test_another_containers_name_and_ctrl_c(cluster, engines):
    cluster.config["docker"]["head_run_options"] = ["--no-such-option"]
    cluster.up(status=1)
    del cluster.config["docker"]["head_run_options"]
    engines[0].run(f"run --rm -d --net=host --name work {IMAGES[0]} sleep 600")
    theirs = engines[0].containers()
    assert "is not this cluster's" in cluster.up(status=1).stderr
    cluster.down()
    assert engines[0].containers() == theirs

    def sleepers():
        return [a for e in engines for a in e.host.processes().values() if a == "sleep 300"]

    cluster.config["docker"]["container_name"] = "other"
    cluster.config["setup_commands"] = ["sleep 300"]
    up = cluster.start("up", "-y")
    wait_until(lambda: len(sleepers()) == 2, "the commands")
    up.send_signal(signal.SIGINT)
    wait_until(lambda: not sleepers(), "the commands to end")


@pytest.mark.long
def test_a_job_whose_container_dies_is_recovered(cluster, engines, fleet):
    jobs = Jobs(cluster.user, cluster.config)
    jobs.settings(host=fleet.add().address)
    assert "needs flock" in jobs.launch("true", status=127).stdout
    jobs.config["docker"]["run_options"].append("-v /usr/bin/flock:/bin/flock")
    id = jobs.detach("""mkdir -p out; echo $CLUSTERHOST_JOB_ATTEMPT | cat out/steps - >steps
        mv steps out; [ $CLUSTERHOST_JOB_ATTEMPT = 2 ] || sleep 300""",
                     "--output", "out", "--output-interval", 1)
    wait_until(lambda: jobs.user.run("jobs", "fetch", id, status=None).returncode == 0, "a save",
               120, every=0.5)
    engines[0].run("kill work")
    assert jobs.await_state(id, "succeeded")["recoveries"] == 1
    jobs.user.run("jobs", "fetch", id)
    assert (jobs.user.cwd / "job-2/rank-0/out/steps").read_text() == "1\n2\n"

    jobs.ran()
    script = f"""echo $CLUSTERHOST_NODE_RANK/$CLUSTERHOST_NODE_COUNT $PWD
        ((CLUSTERHOST_NODE_RANK)) || {{ {jobs.mark('up')}; sleep 300; }}
        until grep -q up {jobs.trace}; do sleep 0.1; done; exit 7"""
    said = jobs.launch(script, "-A", status=7).stdout
    assert "rank 0 | 0/2 /home/inner\n" in said and "rank 1 | 1/2 /home/inner\n" in said
    jobs.user.run("controller", "down", "-y")
