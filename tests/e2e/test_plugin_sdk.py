"""A provider's author, with an installation that has been moved and no source tree."""
import json
import shlex
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from beds import require_root
from beds.clusters import TestCluster, await_own_removal
from beds.manual import code_blocks
from beds.providers import running_pool
from beds.user import BUILD, SOURCE


@pytest.fixture(scope="module")
def prefix():
    with tempfile.TemporaryDirectory(prefix="ch-", dir="/var/tmp") as directory:
        staged = Path(directory, "staged")
        subprocess.run(["meson", "install", "-C", BUILD, "--no-rebuild", "--quiet",
                        "--destdir", staged], check=True)
        [binary] = staged.rglob("bin/clusterhost")
        yield binary.parents[1].rename(Path(directory, "moved here"))


@pytest.fixture
def sh(user, prefix):
    """Runs a script as the author, for whom the source and build directories are empty."""
    require_root()
    del user.env["CLUSTERHOST_PLUGIN_PATH"]
    user.env.update(PREFIX=str(prefix), PATH=f"{prefix}/bin:{user.env['PATH']}",
                    PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig")
    hide = "".join(f"[ ! -d {path} ] || mount -t tmpfs tmpfs {path}\n"
                   for path in map(shlex.quote, [str(SOURCE), str(BUILD)]))

    def run(script):
        done = subprocess.run(["unshare", "--mount", "bash", "-ec", hide + script], cwd=user.cwd,
                              env=user.env, input="", capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def exports(sh, plugin):
    return sh(f"nm -D --defined-only --format=just-symbols {plugin}").split()


def test_from_nothing_to_an_installed_provider(user, sh):
    sh("""clusterhost plugin new my-rack
          cd my-rack
          meson setup build -Dwerror=true -Dbuildtype=plain && meson compile -C build
          clusterhost plugin check -y build/my-rack.so cluster.yaml
          clusterhost plugin install build/my-rack.so
          mv build/my-rack.so cluster.yaml ..""")
    assert exports(sh, "my-rack.so") == ["clusterhost_provider_v1"]

    sh("clusterhost up -y cluster.yaml")
    try:
        nodes = json.loads(sh("clusterhost --json status cluster.yaml"))["nodes"]
        assert [node["status"] for node in nodes] == ["up-to-date"] * 3
        worker = next(node for node in nodes if node["kind"] == "worker")
        user.write("for one node", "note.txt")
        there = f"--node-ip {worker['internal_ip']} cluster.yaml"
        sh(f"clusterhost rsync-up {there} note.txt '~/note.txt'")
        assert sh(f"clusterhost exec {there} 'cat setup.txt note.txt'") == (
            f"set up {worker['id']}\nfor one node")
        assert len(list(user.home.glob(".my-rack-machines/*/home/note.txt"))) == 1
    finally:
        sh("clusterhost down -y cluster.yaml")
    await_own_removal(user, user.cwd / "cluster.yaml")
    assert not list((user.home / ".my-rack-machines").iterdir())

    sh("clusterhost plugin remove my-rack")
    plugins = json.loads(sh("clusterhost --json plugin list"))["plugins"]
    names = [plugin["name"] for plugin in plugins]
    assert "local" in names and "my-rack" not in names


@pytest.mark.long
def test_the_template_builds_with_clang(sh):
    sh("""clusterhost plugin new rack
          cd rack
          CXX=clang++ meson setup build -Dwerror=true -Dbuildtype=plain && meson compile -C build
          clusterhost plugin check -y build/rack.so cluster.yaml""")


def test_the_c_example_needs_only_provider_h(user, sh):
    sh("""mkdir -p only/clusterhost && cp "$PREFIX/include/clusterhost/provider.h" only/clusterhost
          cp "$PREFIX"/share/doc/clusterhost/examples/c-provider/* .
          cc -std=c11 -O2 -Wall -Wextra -Werror -shared -fPIC -I only provider.c -o folders.so
          clusterhost plugin check -y folders.so cluster.yaml
          trap 'clusterhost --plugin folders.so down -y cluster.yaml' EXIT
          clusterhost --plugin folders.so up -y cluster.yaml
          clusterhost plugin install folders.so""")
    await_own_removal(user, user.cwd / "cluster.yaml")


def tutorial(language):
    return code_blocks("writing-a-provider", language)


@pytest.mark.long
def test_the_tutorial_word_for_word(user, sh):
    example = (SOURCE / "examples/rest-pool/provider.cpp").read_text()
    assert "".join(tutorial("cpp")).split() == example.split("\n", 1)[1].split()
    user.write("".join(tutorial("cpp")), "typed.cpp")
    _, *before, check, use = tutorial("sh")  # The first block installs packages.
    lines = sh("".join(["unset PREFIX PKG_CONFIG_PATH; trap 'kill %1 || :' EXIT\n", *before,
                        "cp ../typed.cpp provider.cpp\n", check, use]))
    assert lines.count("set up m-") == 3
    assert exports(sh, "pool/build/pool.so") == ["clusterhost_provider_v1"]


@pytest.mark.long
def test_the_tutorials_provider_builds_with_cmake(user, sh, prefix):
    example = prefix / "share/doc/clusterhost/examples/rest-pool"
    user.write(tutorial("cmake")[0], "CMakeLists.txt")
    with running_pool(user.env, script=example / "pool.py") as url:
        sh(f"""cp {shlex.quote(str(example))}/* .
               sed -i 's|http://127.0.0.1:8750|{url}|' cluster.yaml
               cmake -B build -G Ninja "-DCMAKE_PREFIX_PATH=$PREFIX" && cmake --build build
               clusterhost plugin check -y build/pool.so cluster.yaml""")
    assert exports(sh, "build/pool.so") == ["clusterhost_provider_v1"]


def test_the_python_template_passes_and_autoscales_untouched(user):
    made = user.json("plugin", "new", "my-rack", "--language", "python")
    user.run("plugin", "check", "-y", made["plugin"], made["cluster_file"])
    user.run("plugin", "install", made["plugin"])
    cluster = TestCluster(user, yaml.safe_load(Path(made["cluster_file"]).read_text()))
    cluster.up()
    try:
        assert cluster.exec("-A", "cat setup.txt").count("set up m") == 3
        demand = {"demand": [{"resources": {"CPU": 1}, "count": 1}]}
        cluster.exec("cat >demand.json", input=json.dumps(demand))
        idle = {"idle_seconds": dict.fromkeys(cluster.await_workers(4), 90)}
        cluster.exec("cat >demand.json", input=json.dumps(idle))
        cluster.await_workers(2)
    finally:
        cluster.down()
    await_own_removal(user, made["cluster_file"])
    assert not list((user.home / ".my-rack-machines").iterdir())


def test_the_python_tutorial_word_for_word(user, sh):
    example = (SOURCE / "examples/rest-pool/provider.py").read_text()
    typed = "".join(code_blocks("python-providers", "python"))
    assert [*filter(None, typed.splitlines())] == [*filter(None, example.splitlines())]
    assert len(example.splitlines()) < 80
    user.write(typed, "typed.py")
    user.write(*code_blocks("python-providers", "yaml"), "typed.yaml")
    new, pool, *rest = code_blocks("python-providers", "sh")
    [types] = code_blocks("python-providers", "console")
    said = sh("".join([
        "unset PREFIX PKG_CONFIG_PATH; trap 'kill %1 || :' EXIT\n", new, pool,
        "cat ../typed.py >provider.py; cat ../typed.yaml >cluster.yaml\n", *rest,
        types.replace("$ ", "")]))
    assert "adding 2 workers of type worker" in said and "job 1 ran" in said
    assert "terminate(self, ids" in said and "Success: no issues" in said
