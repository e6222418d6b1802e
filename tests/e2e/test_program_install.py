"""`plugin install` of scripts, directories and archives, and `plugin new` for sh."""
import hashlib
import io
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest
import yaml

from beds.clusters import TestCluster, await_own_removal
from beds.programs import project, script
from beds.providers import FOLDERS, cluster_file


def directory(user):
    return user.home / ".local/share/clusterhost/plugins"


def installed(user):
    return sorted(str(path.relative_to(directory(user))) for path in directory(user).rglob("*"))


def works(user):
    return [node["id"] for node in user.nodes(cluster_file(user, {"type": "tiny"}))] == ["n1"]


def archive(source, *extra, top="tiny", mode="w:gz"):
    """`extra` are the fields of further members."""
    path = source.with_name("release.tgz")
    with tarfile.open(path, mode) as tar:
        tar.add(source, top)
        for fields in extra:
            member = tarfile.TarInfo()
            for name, value in fields.items():
                setattr(member, name, value)
            tar.addfile(member, io.BytesIO(bytes(member.size)))
    return path


FILES = ["tiny", "tiny/bin", "tiny/bin/helper", "tiny/bin/main", "tiny/listing", "tiny/plugin.json"]


def test_a_directory_installs_as_one_without_what_is_the_authors(user):
    source = project(user)
    user.write("x", "tiny/.git/config")
    user.write("x", "tiny/bin/__pycache__/a.pyc")
    (source / "listing").rename(source / ".git/listing")
    (source / "listing").symlink_to(".git/listing")
    checksum = user.json("plugin", "info", "tiny")["sha256"]
    user.run("plugin", "install", "tiny/", "--sha256", "0" * 64, status=1)
    user.run("plugin", "install", "tiny/", "--sha256", checksum)
    shutil.rmtree(source)
    assert installed(user) == FILES and works(user)
    assert not os.access(directory(user) / "tiny/listing", os.X_OK)
    assert user.json("plugin", "info", "tiny")["sha256"] == checksum
    user.run("plugin", "install", directory(user) / "tiny")
    assert installed(user) == FILES
    user.run("plugin", "remove", "tiny")
    assert installed(user) == []


def test_each_kind_replaces_any_other_of_its_name(user):
    several = project(user, "project", version="2")
    manifest = several / "plugin.json"
    manifest.write_text(manifest.read_text().replace('"tiny"', '"folders"'))
    single = user.write(script(name="folders"), "provider.sh")
    for source in [several, several, single, several, FOLDERS, single, FOLDERS, several]:
        user.run("plugin", "install", source)
        (path,) = directory(user).iterdir()
        assert path.is_dir() == source.is_dir()
        assert path.is_dir() or path.read_bytes() == source.read_bytes()


@pytest.mark.parametrize("top, mode", [("tiny-1.0", "w:gz"), (".", "w"), ("a b\n\"c", "w:xz")])
def test_an_archive_installs_once_its_checksum_matches(user, top, mode):
    file = archive(project(user), top=top, mode=mode)
    checksum = hashlib.sha256(file.read_bytes()).hexdigest()
    assert checksum in user.run("plugin", "install", file, "--sha256", "0" * 64, status=1).stderr
    assert installed(user) == []
    user.run("plugin", "install", file, "--sha256", checksum)
    assert installed(user) == FILES and works(user)


def link(name, target, kind=tarfile.SYMTYPE):
    return {"name": name, "linkname": target, "type": kind}


# OUT is a directory of the test's, beside the user's home.
REFUSED = {
    "dots": ([{"name": "tiny/../../../../../../../out/file"}], ".."),
    "absolute": ([{"name": "OUT/file"}], "absolute"),
    "link": ([link("tiny/a", "OUT"), {"name": "tiny/a/file"}], "leads outside"),
    "relative-link": ([link("tiny/a", "../../x")], "leads outside"),
    "beside": ([{"name": "other"}, link("tiny/a", "../other")], "leads outside"),
    "chain": ([link("tiny/here", "."), link("tiny/a", "here/here/../..")], "is a link"),
    "hard-link": ([link("tiny/a", "OUT/mine", tarfile.LNKTYPE)], "leads outside"),
    "pipe": ([{"name": "tiny/a", "type": tarfile.FIFOTYPE}], "no file"),
    "many": ([{"name": f"tiny/{i}"} for i in range(5000)], "5000 files"),
    "two-plugins": ([{"name": "other/plugin.json"}], "one plugin.json"),
    "no-program": ([{"name": "tiny/bin/main"}], "#!"),
}


@pytest.mark.parametrize("flaw", REFUSED)
def test_a_refused_archive_changes_nothing(user, flaw):
    out = user.home.parent / "out"
    out.mkdir()
    (out / "mine").touch()
    source = project(user)
    user.run("plugin", "install", source)
    members, cause = REFUSED[flaw]
    file = archive(source, *[
        {key: value.replace("OUT", str(out)) if isinstance(value, str) else value
         for key, value in member.items()} for member in members])
    error = user.run("plugin", "install", file.name, status=1).stderr
    assert file.name in error and cause in error and str(directory(user)) not in error
    assert installed(user) == FILES and works(user) and os.listdir(out) == ["mine"]


def test_an_archive_that_is_cut_short_too_large_or_a_zip_file(user):
    source = project(user)
    file = archive(source)
    file.write_bytes(file.read_bytes()[:-60])
    assert "cannot unpack" in user.run("plugin", "install", file, status=1).stderr
    zipped = shutil.make_archive(user.cwd / "release", "zip", source)
    assert "unzip it" in user.run("plugin", "install", zipped, status=1).stderr
    with open(source / "sparse", "w") as sparse:
        sparse.truncate(257 << 20)
    subprocess.run(["tar", "-cSf", file, "tiny"], cwd=user.cwd, check=True)
    for large in (file, source):
        assert "256 MiB" in user.run("plugin", "install", large, status=1).stderr
    assert installed(user) == []


@pytest.mark.parametrize("target, cause", [
    ("../cluster.yaml", "outside"), ("absent", "nowhere"), (".", "above")])
def test_a_directory_must_hold_its_own_files(user, target, cause):
    cluster_file(user, {"type": "tiny"})
    (project(user) / "link").symlink_to(target)
    error = user.run("plugin", "install", "tiny", status=1).stderr
    assert "tiny/link" in error and cause in error and installed(user) == []


def test_a_program_that_does_not_start_leaves_the_old_one(user):
    user.run("plugin", "install", project(user))
    broken = user.write(script(on_open="exit 4"), "broken.sh")
    assert "status 4" in user.run("plugin", "install", broken, status=1).stderr
    assert installed(user) == FILES and works(user)


@pytest.mark.parametrize("name", ["", ".", ".."])
def test_remove_takes_only_a_plugins_name(user, name):
    user.run("plugin", "install", project(user))
    user.run("plugin", "remove", name, status=1)
    assert installed(user) == FILES


def test_new_knows_its_languages(user):
    assert "python" in user.run("plugin", "new", "rack", "--language", "cobol", status=2).stderr
    assert not list(user.cwd.iterdir())
    assert user.json("plugin", "new", "rack")["plugin"] == f"{user.cwd}/rack/build/rack.so"


@pytest.mark.long
def test_the_sh_template_passes_the_check_and_autoscales_untouched(user):
    made = user.json("plugin", "new", "my-rack", "--language", "sh")
    assert os.access(made["plugin"], os.X_OK)
    user.run("plugin", "check", "-y", made["plugin"], made["cluster_file"])
    user.run("plugin", "install", made["plugin"])
    cluster = TestCluster(user, yaml.safe_load(Path(made["cluster_file"]).read_text()))
    try:
        cluster.up()
        demand = '{"demand": [{"resources": {"CPU": 1}, "count": 9}]}'
        cluster.exec("cat >demand.json", input=demand)
        cluster.await_workers(4)
    finally:
        cluster.down()
    assert cluster.nodes() == []
    await_own_removal(user, made["cluster_file"])
    assert os.listdir(user.home / ".my-rack-machines") == ["machines.json"]
