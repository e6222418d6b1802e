"""Cluster files that a test edits, with a trace of the commands that their nodes ran."""
import json
import shlex
from pathlib import Path

import yaml

from beds import wait_until


class TestCluster:
    __test__ = False

    def __init__(self, user, config):
        self.user, self.config = user, config
        self.trace = user.cwd.parent / "trace"
        self.trace.touch()

    @property
    def file(self):
        return self.user.write(self.config)

    def mark(self, name):
        """A command that notes in the trace that it ran."""
        return f'echo "$CLUSTERHOST_NODE_ID" {name} >>{shlex.quote(str(self.trace))}'

    def held(self, name):
        """A command that is traced, and then waits until `release` is called."""
        return f"{self.mark(name)}; until [ -e {self.trace}.go ]; do sleep 0.05; done"

    def daemon(self, on_term="exit"):
        """A command that starts a lasting process, which `has_daemon` finds."""
        script = f"trap {shlex.quote(on_term)} TERM; echo $$ >~/daemon; while :; do sleep 0.2; done"
        return (f"rm -f ~/daemon; setsid bash -c {shlex.quote(script)} daemon &>/dev/null &"
                " until [ -s ~/daemon ]; do sleep 0.01; done")

    def release(self):
        self.trace.with_suffix(".go").touch()

    def await_mark(self, name, count=1):
        wait_until(lambda: self.trace.read_text().count(f" {name}\n") >= count, name)

    def ran(self):
        """The marks that each node has run since the last call."""
        marks = {}
        for line in self.trace.read_text().splitlines():
            node, name = line.split()
            marks.setdefault(node, []).append(name)
        self.trace.write_text("")
        return marks

    def run(self, command, *args, **options):
        return self.user.run(command, self.file, *args, **options)

    def start(self, command, *args, **options):
        return self.user.start(command, self.file, *args, **options)

    def up(self, *flags, **options):
        return self.run("up", "-y", *flags, **options)

    def down(self, *flags, **options):
        return self.run("down", "-y", *flags, **options)

    def exec(self, *args, **options):
        return self.run("exec", *args, **options).stdout

    def nodes(self):
        return self.user.nodes(self.file)

    def ids(self, **wanted):
        return sorted(n["id"] for n in self.nodes() if wanted.items() <= n.items())

    def await_workers(self, count, **wanted):
        """Returns their ids, once there are so many and all are ready."""
        def ready():
            workers = [n for n in self.nodes() if {"kind": "worker", **wanted}.items() <= n.items()]
            is_done = [node["status"] for node in workers] == ["up-to-date"] * count
            return is_done and [sorted(node["id"] for node in workers)]

        return wait_until(ready, f"{count} workers", 120, every=0.3)[0]

    def autoscaler(self):
        return self.user.json("status", self.file)["autoscaler"]

    def head(self):
        (head,) = self.ids(kind="head")
        return head

    def plan(self, *flags):
        return self.user.plan(self.file, *flags)

    def verbs(self, *flags):
        return [(action["action"], action["node"]) for action in self.plan(*flags)]


def sandbox_cluster(user):
    """A head, two workers of type cpu and one of type gpu."""
    cluster = TestCluster(
        user,
        {
            "cluster_name": "test",
            "max_workers": 8,
            "provider": {"type": "local", "sandbox": True},
            "autoscaler": {"enabled": False},
            "head_node_type": "boss",
            "available_node_types": {
                "boss": {"node_config": {"size": "small"}},
                "cpu": {"node_config": {"size": "small"}, "min_workers": 2},
                "gpu": {"node_config": {"size": "large"}, "min_workers": 1},
            },
        },
    )
    cluster.config["setup_commands"] = [cluster.mark("setup1"), cluster.mark("setup2")]
    cluster.config["head_start_commands"] = [cluster.mark("start")]
    cluster.config["worker_start_commands"] = [cluster.mark("start")]
    return cluster


class Queue:
    """The work of a cluster that scales on a demand_command. Its workers start at none."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.path = cluster.user.cwd.parent / "demand.json"
        self.set()
        cluster.config["autoscaler"] = {"demand_command": f"cat {self.path}"}
        cluster.config["idle_timeout_minutes"] = 1
        cluster.config["available_node_types"] = {
            "boss": {"node_config": {}},
            "cpu": {"node_config": {}, "resources": {"CPU": 2}, "max_workers": 4},
            "gpu": {"node_config": {}, "resources": {"CPU": 4, "GPU": 1}, "max_workers": 2},
        }

    def set(self, count=0, idle=(), idle_seconds=90, **resources):
        demand = [{"resources": resources, "count": count}] if count else []
        seconds = dict.fromkeys(idle, idle_seconds)
        self.write(json.dumps({"demand": demand, "idle_seconds": seconds}))

    def write(self, text):
        draft = self.path.with_suffix(".new")
        draft.write_text(text)
        draft.rename(self.path)


def machines(cluster):
    """Those of the sandbox, as its provider stores them."""
    return list((cluster.user.home / ".local/share").glob("clusterhost/sandbox/*/*/node.json"))


def await_own_removal(user, file):
    """Gives the cluster in `file` an autostop, which has to remove the head and its processes."""
    cluster = TestCluster(user, yaml.safe_load(Path(file).read_text()))
    cluster.config["available_node_types"]["worker"]["min_workers"] = 0
    cluster.config.update(
        autoscaler={"idle_down_minutes": 0.05, "demand_command": "echo {}"},
        head_start_commands=[f"{cluster.daemon()}; cp ~/daemon {user.cwd}"])
    cluster.up()
    try:
        daemon = Path("/proc", (user.cwd / "daemon").read_text().strip())
        wait_until(lambda: not cluster.nodes(), "its end", 120)
        assert not daemon.exists() or not (daemon / "cmdline").read_text()
    finally:
        cluster.down()


def has_daemon(host):
    """Whether the last process that `TestCluster.daemon` started there still runs."""
    return int((host.home / "daemon").read_text()) in host.processes()


def static_cluster(user, hosts, **auth):
    """The first host is the head."""
    addresses = [h.address if h.port == 22 else f"{h.address}:{h.port}" for h in hosts]
    cluster = TestCluster(
        user,
        {
            "cluster_name": "test",
            "provider": {"type": "local", "head_ip": addresses[0], "worker_ips": addresses[1:]},
            "auth": {"ssh_user": "root", "ssh_private_key": str(hosts[0].fleet.key), **auth},
        },
    )
    cluster.config["head_start_commands"] = [cluster.mark("start")]
    cluster.config["worker_start_commands"] = [cluster.mark("start")]
    return cluster
