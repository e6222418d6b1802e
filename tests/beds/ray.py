"""Real Ray on fleet hosts, kept small and from reaching out."""
import os
import shlex

from beds import tool_bin

# Ray finds a node's own address by "connecting" a UDP socket to a public DNS server, which fails
# where there is no default route. This points it at the test's end of the bridge.
SITECUSTOMIZE = """
import contextlib, importlib.abc, importlib.machinery, os, pathlib, sys

# `ray start` gives its raylet a fixed 30 s, which other tests' load must not use up.
if {hurries} and os.geteuid() == 0 and sys.orig_argv[2:3] == ["start"]:
    os.nice(-5)
    # Linux may share the processor out by session first. One that is not the host's own has id 0.
    if os.getsid(0):
        with contextlib.suppress(OSError):
            pathlib.Path("/proc/self/autogroup").write_text("-10")


class Hook(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name != "ray._private.services":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        run = spec.loader.exec_module

        def exec_module(module):
            run(module)
            find = module.node_ip_address_from_perspective
            module.node_ip_address_from_perspective = lambda address=None: find("{bridge}:53")

        spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, Hook())
"""

SMALL = "--num-gpus 0 --object-store-memory 80000000 --node-ip-address $CLUSTERHOST_NODE_IP"


def head_commands(cpus=1):
    return [
        "ray stop",
        "ulimit -c unlimited; ray start --head --port=6379 --include-dashboard=false"
        f" --autoscaling-config=~/ray_bootstrap_config.yaml --num-cpus {cpus} {SMALL}",
    ]


def worker_commands(cpus=1):
    return ["ray stop", f"ray start --address=$RAY_HEAD_IP:6379 --num-cpus {cpus} {SMALL}"]


def install(host):
    """Puts Ray on a fleet host's PATH."""
    hooks = host.dir / "python"
    hooks.mkdir(exist_ok=True)
    (hooks / "sitecustomize.py").write_text(SITECUSTOMIZE.format(
        bridge=host.fleet.client_address, hurries="PYTEST_CURRENT_TEST" in os.environ))
    with (host.home / ".bashrc").open("a") as bashrc:
        bashrc.write(
            f"export PATH={shlex.quote(str(tool_bin('ray')))}:$PATH PYTHONPATH={hooks}\n"
            "export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9\n"
            "export AWS_EC2_METADATA_DISABLED=true GCE_METADATA_HOST=127.0.0.1:9\n"
            "export RAY_enable_worker_prestart=0\n"
        )


def processes(host):
    """Ray's daemons and workers on a host: their command lines by pid."""
    words = ("ray::", "raylet", "gcs_server", "/ray/")
    return {pid: args for pid, args in host.processes().items() if any(w in args for w in words)}


def daemons(host):
    """The ids of the processes that only a restart of Ray would change."""
    return {
        pid
        for pid, args in processes(host).items()
        if args.split()[0].endswith(("/raylet", "/gcs_server"))
    }
