"""Large copies cross a distant client's link once, and the head passes them on."""
import os
import shutil

import pytest

from beds.bare import add_script
from beds.clusters import static_cluster
from beds.containers import IMAGES, Engine, make_root
from beds.fleet import ip
from beds.jobs import Jobs
from bench.far import FarClient

SIZE = 6_000_000


class Laptop(FarClient):
    def copies(self, command, *arguments, **options):
        """Runs the command. Returns how many times SIZE it has sent, and what it has said."""
        before = self.sent()
        said = command(*arguments, **options).stderr
        return (self.sent() - before) / SIZE, said


@pytest.fixture
def laptop(fleet, user):
    laptop = Laptop(fleet, round_trip=0.01)
    user.prefix = laptop.prefix
    yield laptop
    laptop.close()


def write_blob(user, name="data/blob"):
    content = os.urandom(SIZE)
    user.write("", name).write_bytes(content)
    return content


def mounting(user, hosts):
    cluster = static_cluster(user, hosts)
    cluster.config["file_mounts"] = {"~/data": "./data"}
    return cluster


def have(hosts, content, name="data/blob"):
    return [(host.home / name).read_bytes() == content for host in hosts] == [True] * len(hosts)


def tree(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*"))


def add_host(fleet, **programs):
    """A host that has these scripts in the place of its programs."""
    directory = fleet.dir / f"bin{len(fleet.hosts)}"
    directory.mkdir()
    for name, script in programs.items():
        add_script(directory / name, script)
    return fleet.add(path=[directory])


@pytest.mark.long
def test_a_mount_leaves_the_client_once_for_nine_nodes(fleet, user, laptop):
    head, *workers = hosts = fleet.add_many(9)
    blob = write_blob(user)
    texts = {"conf": "mine", "old": "", "a.tmp": "", ".gitignore": "*.o", "a.o": ""}
    for name, text in texts.items():
        user.write(text, f"data/{name}")
    cluster = mounting(user, hosts)
    cluster.config.update(
        rsync_exclude=["*.tmp"], rsync_filter=[".gitignore"], file_mounts_delete=True,
        worker_setup_commands=[cluster.mark("setup")],
        # It ends only if the workers set up meanwhile.
        head_setup_commands=[
            "echo -n head >data/conf; touch data/built; for _ in {1..1200}; do"
            f" [ $(grep -c setup {cluster.trace}) = 8 ] && exit; sleep 0.1; done; false"])
    assert 1 < laptop.copies(cluster.up)[0] < 1.5
    assert have(hosts, blob) and have(workers, b"mine", "data/conf")
    for host in workers:
        assert tree(host.home / "data") == [".gitignore", "blob", "conf", "old"]

    # The head has these files already, though its commands have changed one.
    for host in workers[:2]:
        shutil.rmtree(host.home / "data")
    head.run("rm -r .clusterhost/nodes/*/*/relay")
    assert laptop.copies(cluster.up)[0] < 0.5
    assert have(hosts, blob) and have(workers, b"mine", "data/conf")

    blob = write_blob(user)
    (user.cwd / "data/old").unlink()
    assert 1 < laptop.copies(cluster.run, "rsync-up", "-A")[0] < 1.5
    assert have(hosts, blob) and not any((host.home / "data/old").exists() for host in hosts)

    user.write("edited", "data/conf")
    said = cluster.up("-v").stderr
    assert "from the head" not in said and "a round trip takes" not in said
    assert have(hosts, b"edited", "data/conf") and cluster.plan() == []


def test_a_path_leaves_the_client_once(fleet, user, laptop):
    head, *workers = hosts = fleet.add_many(4)
    cluster = static_cluster(user, hosts)
    cluster.config["rsync_exclude"] = ["*.tmp"]
    cluster.up()
    blob = write_blob(user, "it's here/blob")
    user.write("", "it's here/a.tmp")
    for host in hosts:
        host.run("mkdir to && touch to/extra to/own.tmp")
    assert laptop.copies(cluster.run, "rsync-up", "-A", "--delete", "it's here/", "~/to")[0] < 1.5
    assert all(tree(host.home / "to") == ["blob", "own.tmp"] for host in hosts)
    for source, target, name in [("it's here", "a b/", "a b/it's here/blob"),
                                 ("it's here/blob", "new/renamed", "new/renamed")]:
        assert laptop.copies(cluster.run, "rsync-up", "-A", source, target)[0] < 1.5
        assert have(hosts, blob, name)
    assert head.run("find .clusterhost -name 'copy-*'") == ""

    user.write("small", "it's here/note")
    assert "from the head" not in cluster.run("rsync-up", "-A", "it's here/", "~/to").stderr
    assert have(hosts, b"small", "to/note")


def test_a_relay_that_fails_midway_or_cannot_reach_a_worker(fleet, user, laptop):
    head, sound, walled = fleet.add_many(3)
    # Its rsync gets only the start of what the head sends, and later of what anybody does.
    cut = add_host(fleet, rsync=(
        f'[ "${{SSH_CLIENT%% *}}" = {head.address} -o -e ~/broken ] || exec /usr/bin/rsync "$@"\n'
        'exec bash -c \'exec /usr/bin/rsync "$@" < <(dd bs=1 count=200000 status=none)\''
        ' bash "$@"'))
    ip(f"route add unreachable {walled.address}", pid=head.process.pid)
    hosts = [head, sound, walled, cut]
    blob = write_blob(user)
    cluster = mounting(user, hosts)
    copies, said = laptop.copies(cluster.up)
    assert 3 < copies < 3.5 and have(hosts, blob)
    for host in (walled, cut):
        assert f"{host.address}: the head cannot pass on ~/data, so it is sent directly" in said

    (cut.home / "broken").touch()
    blob = write_blob(user)
    assert "while copying" in cluster.up(status=1).stderr
    assert cluster.verbs() == [("update", cut.address)]
    (cut.home / "broken").unlink()
    cluster.up()
    assert have(hosts, blob)


def test_a_stage_that_somebody_changes_meanwhile_is_not_trusted(fleet, user, laptop):
    head = add_host(fleet, rsync=(
        'case "$*" in *HostKeyAlias*) for token in relay/*.token; do'
        ' echo other >"$token"; rm "${token%.token}/blob"; done; esac\nexec /usr/bin/rsync "$@"'))
    hosts = [head, fleet.add()]
    blob = write_blob(user)
    assert "its copy has changed meanwhile" in mounting(user, hosts).up().stderr
    assert have(hosts, blob)


@pytest.mark.parametrize("spoil, reason", [
    ("mkdir -p .clusterhost && mount -t tmpfs -o size=2m tmpfs .clusterhost", "too little free"),
    ("mount --bind /dev/null /usr/bin/ssh", "ssh is not installed")], ids=["full", "no ssh"])
def test_a_head_that_cannot_relay(fleet, user, laptop, spoil, reason):
    hosts = fleet.add_many(3)
    hosts[0].run(spoil)
    blob = write_blob(user)
    assert mounting(user, hosts).up().stderr.count(reason) == 1
    assert have(hosts, blob)


def test_workers_get_the_mount_from_the_head_that_replaces_theirs(fleet, user, laptop):
    old, new, *workers = fleet.add_many(4)
    write_blob(user)
    cluster = mounting(user, [old, *workers])
    cluster.up()
    blob = write_blob(user)
    cluster.config["provider"].update(head_ip=new.address,
                                      worker_ips=[host.address for host in (old, *workers)])
    cluster.config["min_workers"] = cluster.config["max_workers"] = 2
    assert laptop.copies(cluster.up)[0] < 1.5
    ids = cluster.ids()
    assert cluster.head() == new.address and len(ids) == 3
    assert have([host for host in fleet.hosts if host.address in ids], blob)


def test_in_a_shared_home_and_by_openssh(fleet, user, laptop, scratch):
    hosts = fleet.add_many(3, home=scratch / "shared")
    blob = write_blob(user)
    cluster = mounting(user, hosts)
    cluster.config["auth"]["ssh_transport"] = "openssh"
    copies, said = laptop.copies(cluster.up)
    assert copies < 1.5 and "directly" not in said and have(hosts, blob)


def test_in_containers(fleet, user, laptop, scratch):
    root = make_root(scratch)
    engines = [Engine("docker", host, root) for host in fleet.add_many(2)]
    try:
        write_blob(user)
        cluster = mounting(user, fleet.hosts)
        cluster.config.update(
            docker={"image": IMAGES[0], "container_name": "work", "pull_before_run": False},
            head_start_commands=[], worker_start_commands=[])
        assert laptop.copies(cluster.up)[0] < 1.5
        assert laptop.copies(cluster.run, "rsync-up", "-A", "data/blob", "~/inside")[0] < 1.5
        assert cluster.exec("-A", "cmp inside data/blob && wc -c <inside").count(str(SIZE)) == 2
        assert not any((host.home / "inside").exists() for host in fleet.hosts)
    finally:
        for engine in engines:
            engine.close()


def test_a_jobs_inputs_leave_the_client_once(fleet, user):
    controller, *hosts = fleet.add_many(4)
    jobs = Jobs(user, static_cluster(user, hosts).config)
    jobs.settings(host=controller.address)
    jobs.launch("true")  # The controller gets its program from nearby.
    blob = write_blob(user)
    jobs.config["file_mounts"] = {"~/data": "./data"}
    laptop = Laptop(fleet, round_trip=0.01)
    try:
        user.prefix = laptop.prefix
        assert 1 < laptop.copies(jobs.launch, "test -s data/blob")[0] < 1.5
    finally:
        user.prefix = []
        laptop.close()
    assert have(hosts, blob)
    user.run("controller", "down", "-y")


@pytest.mark.parametrize("has_gzip", [True, False])
def test_the_program_is_sent_while_the_head_sets_up(fleet, user, laptop, has_gzip):
    head = fleet.add()
    if not has_gzip:
        head.run("mount --bind /dev/null /usr/bin/gzip")
    cluster = static_cluster(user, [head])
    cluster.config.update(autoscaler={"enabled": True}, head_setup_commands=[
        "for _ in {1..1200}; do [ -e .clusterhost/bin ] && exit; sleep 0.1; done; false"])
    cluster.up()
    size = sum(file.stat().st_size for file in (head.home / ".clusterhost/files").iterdir())
    assert laptop.sent() < 0.6 * size if has_gzip else size < laptop.sent() < 1.2 * size
    cluster.down()
