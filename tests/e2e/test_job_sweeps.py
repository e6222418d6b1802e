"""Sweeps, and the commands that take several jobs."""
import pytest

from beds import wait_until
from beds.aws import aws_fixture, cluster  # noqa: F401
from beds.jobs import Jobs, sandbox_jobs  # noqa: F401


def test_a_sweep_from_launch_to_fetch(jobs):
    user = jobs.user
    user.write("shared\n", "data/input")
    jobs.config["file_mounts"] = {"~/data": "./data"}
    jobs.config["available_node_types"] = {"head": {"price_per_hour": 3600}}
    jobs.config["max_workers"] = 0
    command = f'{jobs.held("job")}; sleep 1; echo "$TEXT" $(<data/input) | tee out$END; exit $END'
    said = jobs.launch(command, "-d", "--name", "grid", "--each", "END=0,4",
                       "--each", r"TEXT=$(a)\,b,it's", "--output", "out${END}")
    assert said.stdout == "1\n2\n3\n4\n"
    (controller,) = jobs.machines("jobs-controller")
    assert len([path for path in controller.rglob("input") if "sweeps" in path.parts]) == 1
    jobs.release()

    ended = user.json("jobs", "wait", "grid", status=4)["jobs"]
    assert [(job["name"], job["exit_status"]) for job in ended] == [
        ("grid-1", 0), ("grid-2", 0), ("grid-3", 4), ("grid-4", 4)]
    assert ended[1]["each"] == {"END": "0", "TEXT": "it's"} and ended[1]["command"] == command
    assert all(1 <= job["run_seconds"] <= job["cost"] for job in ended)
    assert "END=4 TEXT=it's echo" in user.run("jobs", "queue").stdout
    user.run("jobs", "wait", 1, "grid-2")
    user.run("jobs", "wait", status=4)
    assert user.run("jobs", "logs", "grid-2", 3).stdout == (
        "==> job 2 (grid-2) <==\nit's shared\n==> job 3 (grid-3) <==\n$(a),b shared\n")
    user.run("jobs", "fetch", "grid", "got")
    assert (user.cwd / "got/job-4/rank-0/out4").read_text() == "it's shared\n"
    wait_until(lambda: not list(controller.glob("**/sweeps/*")), "the mounts to go")


def test_a_name_never_cancels_the_wrong_job(jobs):
    user = jobs.user
    jobs.settings(resources={"cpus": 1})
    jobs.config["available_node_types"]["worker"]["min_workers"] = 0
    lone = jobs.detach("sleep 300", "--name", "train")
    jobs.launch("sleep 300", "-d", "--name", "train", "--each", "SEED=1,2,3,4,5")
    assert "could mean job 1" in user.run("jobs", "cancel", "train", status=2).stderr
    assert 'did you mean "train"' in user.run("jobs", "cancel", 2, "trian", status=1).stderr
    assert "cancel" not in str([job["state"] for job in jobs.queue()])
    user.run("jobs", "cancel", lone, "train-5")
    assert [job["id"] for job in jobs.queue() if job["state"] == "cancelled"] == [1, 6]
    user.run("jobs", "cancel", "train")
    assert {job["state"] for job in jobs.queue()} == {"cancelled"}
    assert "no saved results" in user.run("jobs", "fetch", lone, status=1).stderr
    assert "the job with the id 2, and not this one" in jobs.launch("true", "--name", 2).stderr


@pytest.mark.parametrize("sweeps", [
    ["LR"], ["=1"], ["2X=1"], ["LR=1,,2"], ["LR=1", "LR=2"],
    [f"{name}=1,2,3,4,5,6,7,8" for name in "ABC"],
])
def test_a_wrong_sweep_launches_nothing(jobs, sweeps):
    assert "--each" in jobs.launch("true", *(f"--each={text}" for text in sweeps), status=2).stderr
    assert jobs.machines("") == []


@pytest.mark.long
def test_on_aws_each_job_is_prepared_for_or_none_is(aws, user):
    jobs = Jobs(user, cluster())
    assert jobs.launch("[ $N -gt 0 ]", "--each", "N=1,2").stdout == "1\n2\n"
    of_controller = aws.resources()

    (controller,) = aws.instances()
    aws.machines.hosts[controller["InstanceId"]].run(
        "cd .clusterhost/nodes/*/*/controller-* && mv notes notes.old && touch notes")
    assert "/notes" in jobs.launch("true", "--each", "N=1,2,3", status=1).stderr
    assert len(jobs.queue()) == 2 and aws.resources() == of_controller
    user.run("controller", "down", "-y")
    assert aws.instances() == [] and aws.resources() == set()
