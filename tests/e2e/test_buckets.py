"""Mounts from buckets, with the real `aws` against moto."""
import shutil

import pytest

from beds import require
from beds.aws.tools import start, witness
from beds.bare import add_script
from beds.clusters import Queue
from beds.fleet import SYSTEM_PATH


@pytest.fixture
def cluster(sandbox):
    for name in ("cpu", "gpu"):
        sandbox.config["available_node_types"][name]["min_workers"] = 0
    return sandbox


@pytest.fixture
def put(scratch, user):
    """Puts an object in the bucket "store", which only a client with credentials may read."""
    aws = shutil.which("aws", path=SYSTEM_PATH)
    require(aws, "awscli")
    moto = start("emulator.py")  # The shared one checks signatures, and S3's wrongly.
    url = f"http://127.0.0.1:{int(moto.stdout.readline())}"
    # Debian's client has no variable for the endpoint.
    add_script(scratch / "aws", f'exec {aws} --endpoint-url {url} "$@"')
    user.env["PATH"] = f"{scratch}:{SYSTEM_PATH}"
    where = ["s3", "us-east-1", url, "bed", "bed"]
    witness("call", where, "create_bucket", {"Bucket": "store"})
    yield lambda key, body: witness(
        "call", where, "put_object", {"Bucket": "store", "Key": key, "Body": body})
    moto.kill()


@pytest.mark.long
def test_s3(put, cluster):
    for name in ("set/a", "set/deep/b", "set2/c", "model"):
        put(name, name + "\n")
    queue = Queue(cluster)
    cluster.config.update(
        envs={"AWS_ACCESS_KEY_ID": "ann"}, secrets={"AWS_SECRET_ACCESS_KEY": "hush"},
        file_mounts={"~/my data": "s3://store/se/"}, setup_commands=["test -e my\\ data/a"])
    assert "there is nothing at s3://store/se/," in cluster.up(status=1).stderr

    cluster.config["file_mounts"] = {"~/my data": "s3://store/set", "~/m/": "s3://store/model"}
    cluster.up("--no-autoscaler")
    cluster.config["file_mounts"] = {"~/my data": "s3://store/set"}
    cluster.up()
    assert cluster.exec("cat m/model; cd my*; find . -type f | sort") == "model\n./a\n./deep/b\n"

    put("set/a", "SET/A\n")
    assert cluster.plan() == []
    assert cluster.run("run", "cat my*/a").stdout == "SET/A\n"
    queue.set(1, CPU=2)
    cluster.await_workers(1)


@pytest.mark.parametrize("url, tool",
                         [("s3://store/set", "aws"), ("gs://store", "gcloud or gsutil")])
def test_a_node_without_the_tool(scratch, cluster, url, tool):
    (scratch / "bash").symlink_to(shutil.which("bash"))
    cluster.config.update(envs={"PATH": str(scratch)}, file_mounts={"~/data": url})
    assert f"the node has no {tool} command" in cluster.up(status=1).stderr


@pytest.mark.parametrize("mounts, complaint", [
    ({"~/data": "s3://"}, "names no bucket"),
    ({"$DATA/x": "gs://store"}, "is not expanded"),
    ({"~/data": "gs://store", "$HOME/data": "."}, "two mounts"),
])
def test_wrong_mounts(cluster, mounts, complaint):
    cluster.config["file_mounts"] = mounts
    assert complaint in cluster.run("validate", status=2).stderr
