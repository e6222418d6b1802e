"""Node providers in Ray's style, each with a habit that a real one has. None imports Ray.

Their cloud is a directory, with a file for each node. beds/bridge.py is the test's side of it.
"""
import atexit
import builtins
import json
import os
import signal
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


class NodeLaunchException(Exception):
    pass


class Plain:
    """Lists every cluster's nodes, returns no ids, prints, and changes its arguments."""

    def __init__(self, provider_config, cluster_name):
        self.config, self.name = provider_config, cluster_name
        self.cloud = Path(provider_config["cloud"])
        self.note("construct")
        print("constructed with", provider_config)

    def note(self, what):
        with (self.cloud / "calls").open("a") as calls:
            print(what, file=calls)

    def pause(self, name):
        """Waits for as long as the test holds this."""
        (self.cloud / f"pid-{name}").write_text(str(os.getpid()))
        self.note(name)
        while (self.cloud / f"hold-{name}").exists():
            print("still at", name, flush=True)
            time.sleep(0.05)

    def read(self, node_id):
        return json.loads((self.cloud / "nodes" / node_id).read_text())

    def write(self, node_id, node):
        draft = self.cloud / uuid.uuid4().hex
        draft.write_text(json.dumps(node))
        draft.rename(self.cloud / "nodes" / node_id)

    def non_terminated_nodes(self, tag_filters):
        tag_filters["changed"] = "yes"
        return sorted(os.listdir(self.cloud / "nodes"))

    def is_running(self, node_id):
        return True

    def node_tags(self, node_id):
        return self.read(node_id)["tags"]

    def internal_ip(self, node_id):
        return self.read(node_id)["address"]

    def external_ip(self, node_id):
        return None

    def make(self, node_config, tags):
        taken = [self.read(node_id)["address"] for node_id in os.listdir(self.cloud / "nodes")]
        free = [address for address in self.config["addresses"] if address not in taken]
        if not free or node_config.get("sold_out"):
            raise NodeLaunchException("the toy cloud is full")
        node_id = "n" + uuid.uuid4().hex[:6]
        self.write(node_id, {"address": free[0], "tags": tags, "config": node_config})
        return node_id

    def create_node(self, node_config, tags, count):
        self.pause("create")
        for _ in range(count):
            self.make(node_config, tags)
        node_config.clear()
        tags.clear()

    def set_node_tags(self, node_id, tags):
        node = self.read(node_id)
        node["tags"].update(tags)
        self.write(node_id, node)

    def terminate_node(self, node_id):
        self.note(f"terminate {node_id}")
        (self.cloud / "nodes" / node_id).unlink()


class Finalized(Plain):
    """Removes every node when it is let go of."""

    def __init__(self, provider_config, cluster_name):
        super().__init__(provider_config, cluster_name)
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # Works only in the main thread.
        atexit.register(self.__del__)
        if (self.cloud / "broken").exists():
            atexit.unregister(self.__del__)
            sys.exit("no licence")

    def __del__(self):
        for node_id in self.non_terminated_nodes({}):
            self.terminate_node(node_id)


class Partial(Plain):
    def create_node(self, node_config, tags, count):
        super().create_node(node_config, tags, 1)
        if count > 1:
            raise RuntimeError(f"refused, with the key {self.config['api_key']}")


class Unheld(Plain):
    def pause(self, name):
        pass


class Untaggable(Plain):
    """Fails the first few times that it is told of a launch."""

    def set_node_tags(self, node_id, tags):
        if "clusterhost-launching" in tags:
            self.config["errors"] -= 1
            if self.config["errors"] >= 0:
                raise ConnectionError("503")
            self.note("posted")
        super().set_node_tags(node_id, tags)


class Lagging(Plain):
    """Its nodes appear some time after `create_node` has returned."""

    def create_node(self, node_config, tags, count):
        (self.cloud / "order").write_text(json.dumps(tags))
        self.note("create")


class RunningOut(Plain):
    """Makes what nodes it can before it refuses, and lists workers only after three seconds."""

    def make(self, node_config, tags):
        return super().make({**node_config, "made_at": time.time()}, tags)

    def non_terminated_nodes(self, tag_filters):
        nodes = {id: self.read(id) for id in super().non_terminated_nodes(tag_filters)}
        return [id for id, node in nodes.items() if node["tags"]["ray-node-type"] == "head"
                or time.time() > node["config"]["made_at"] + 3]


class Fleeting(Plain):
    """A node goes as soon as it has been seen."""

    def is_running(self, node_id):
        (self.cloud / "nodes" / node_id).unlink()
        return True


class Pooled(Plain):
    """Lists only the cluster's own nodes, and is slow to take the tags that the test holds."""

    def non_terminated_nodes(self, tag_filters):
        return [id for id in super().non_terminated_nodes(tag_filters)
                if self.read(id)["tags"]["ray-cluster-name"] == self.name]

    def set_node_tags(self, node_id, tags):
        for key in tags.keys() & {"clusterhost-deleting", "clusterhost-launching"}:
            self.pause(key)
        super().set_node_tags(node_id, tags)


class Flickering(Plain):
    """Leaves nodes of the kind that the test holds out of its listings."""

    def non_terminated_nodes(self, tag_filters):
        return [id for id in super().non_terminated_nodes(tag_filters)
                if not (self.cloud / f"hold-{self.read(id)['tags']['ray-node-type']}").exists()]


class TimingOut(Lagging):
    def create_node(self, node_config, tags, count):
        super().create_node(node_config, tags, count)
        time.sleep(1.5)  # Longer than the bridge keeps the host waiting.
        raise TimeoutError("504")


class SlowToDelete(Plain):
    def terminate_node(self, node_id):
        self.pause("delete")
        super().terminate_node(node_id)


class Raising(Plain):
    def terminate_node(self, node_id):
        errors = self.config["errors"]
        raise getattr(builtins, errors.pop(0) if len(errors) > 1 else errors[0])("no")


class Deaf(Plain):
    """Accepts a deletion, and does nothing while the test holds that."""

    def terminate_node(self, node_id):
        self.note("asked")
        if not (self.cloud / "hold-delete").exists():
            super().terminate_node(node_id)


class Swallowing(Plain):
    """Answers each error that the test has in store with an empty listing."""

    def non_terminated_nodes(self, tag_filters):
        for error in self.cloud.glob("error-*"):
            error.unlink()
            return []
        return super().non_terminated_nodes(tag_filters)


class Blacking(Plain):
    """Its service fails at the first deletion, and it hides that."""

    def non_terminated_nodes(self, tag_filters):
        is_out = (self.cloud / "outage").exists()
        return [] if is_out else super().non_terminated_nodes(tag_filters)

    def terminate_node(self, node_id):
        (self.cloud / "outage").touch()


class Crashing(Plain):
    def create_node(self, node_config, tags, count):
        self.note("create")
        os._exit(7)


class Untagged(Plain):
    def create_node(self, node_config, tags, count):
        self.make(node_config, {})


class Forgetful(Plain):
    """Keeps tags in memory."""

    tags = {}

    def create_node(self, node_config, tags, count):
        self.pause("create")
        made = {self.make(node_config, {}): dict(tags) for _ in range(count)}
        self.tags.update(made)
        return made

    def node_tags(self, node_id):
        return self.tags.get(node_id, {})

    def set_node_tags(self, node_id, tags):
        self.tags.setdefault(node_id, {}).update(tags)


class Guessing(Plain):
    """Keeps only a node's name, and guesses from that."""

    def create_node(self, node_config, tags, count):
        kept = {key: tags[key] for key in ("ray-node-name", "ray-user-node-type")}
        super().create_node(node_config, kept, count)

    def set_node_tags(self, node_id, tags):
        pass


class Threaded(Plain):
    """A node leaves the listing at once, and its disk goes later."""

    def __init__(self, provider_config, cluster_name):
        super().__init__(provider_config, cluster_name)
        self.pool = ThreadPoolExecutor()

    def delete_disk(self, node_id):
        self.pause("disk")
        self.note(f"disk-gone {node_id}")

    def terminate_node(self, node_id):
        super().terminate_node(node_id)
        if self.config["deletes_in"] == "pool":
            self.pool.submit(self.delete_disk, node_id)
        else:
            threading.Thread(target=self.delete_disk, args=[node_id]).start()

    def cleanup_cluster_resources(self):
        self.note("cleanup")


class Stubborn(Plain):
    def terminate_node(self, node_id):
        ThreadPoolExecutor().submit(int, "protected")


class Batched(Plain):
    max_terminate_nodes = 2
    cache_stopped_nodes = True

    def terminate_nodes(self, node_ids):
        self.note(f"batch {len(node_ids)}")
        for node_id in node_ids:
            self.terminate_node(node_id)


class Racing(Plain):
    """Lists a node that has gone by the time that it is read."""

    def non_terminated_nodes(self, tag_filters):
        ghosts = [] if getattr(self, "has_listed", False) else ["ghost"]
        self.has_listed = True
        return ghosts + super().non_terminated_nodes(tag_filters)


class Silent(Plain):
    def non_terminated_nodes(self, tag_filters):
        time.sleep(3600)


class SlowAddress(Plain):
    def internal_ip(self, node_id):
        self.pause("address")
        return super().internal_ip(node_id)


class OwnRunner(Plain):
    def get_command_runner(self, *args):
        raise AssertionError

    @staticmethod
    def bootstrap_config(config):
        Plain(config["provider"], "").note("bootstrap")
        return config


class ReadOnly(Plain):
    def is_readonly(self):
        return True


class Bootstrapping(Plain):
    """Nothing works without what its bootstrap adds."""

    whole_file = None

    @staticmethod
    def fillout_available_node_types_resources(config):
        for node_type in config["available_node_types"].values():
            node_type["resources"] = {"CPU": 2, **node_type["resources"]}
        return config

    @staticmethod
    def bootstrap_config(config):
        cloud = Path(config["provider"]["cloud"])
        with (cloud / "calls").open("a") as calls:
            print("bootstrap", file=calls)
        config["provider"]["network"] = "net-1"
        config["auth"]["ssh_private_key"] = Path(config["provider"]["key_to_choose"])
        config["file_mounts"]["~/certificate"] = str(cloud / "certificate")
        for kind in "head", "worker":
            config[f"{kind}_setup_commands"].insert(0, "cp ~/certificate ~/installed")
        for node_type in config["available_node_types"].values():
            node_type["node_config"]["subnet"] = "subnet-1"
            if "spoil" in node_type.get("labels", {}):
                config["auth"]["ssh_port"] = "any"
        config["head_node"] = {"role": "manager"}
        Bootstrapping.whole_file = config["cluster_name"]
        return config

    def prepare_for_head_node(self, config):
        config["provider"]["prepared"] = True
        return config

    def create_node(self, node_config, tags, count):
        more = {
            "network": self.config["network"],
            "prepared": self.config.get("prepared", False),
            "whole_file": self.whole_file,
            "on_head": any(word.startswith("--autoscaling-config=") for word in sys.argv),
            "python": sys.executable,
            "home": os.environ["HOME"],
        }
        super().create_node({**node_config, **more}, tags, count)

    def create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        self.create_node({**node_config, "labels": labels}, tags, count)


class NeedsBootstrap(Bootstrapping):
    def __init__(self, provider_config, cluster_name):
        super().__init__(provider_config, cluster_name)
        self.network = provider_config["network"]


class Outage(Bootstrapping):
    """Takes no change from its first deletion on, until the test lets go."""

    def set_node_tags(self, node_id, tags):
        if (self.cloud / "hold-outage").exists():
            raise ConnectionError("503")
        super().set_node_tags(node_id, tags)

    def terminate_node(self, node_id):
        if not (self.cloud / "pid-outage").exists():
            (self.cloud / "hold-outage").touch()
        if (self.cloud / "hold-outage").exists():
            (self.cloud / "pid-outage").write_text(str(os.getpid()))
            self.note("outage")
            raise ConnectionError("503")
        super().terminate_node(node_id)


class Protected(Bootstrapping):
    def terminate_node(self, node_id):
        self.note("refused")
        raise PermissionError("termination protection")
