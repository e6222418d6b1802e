"""What the bridge reads from the cluster file. Nothing here imports Ray."""

import hashlib
import json
import math
from pathlib import Path
from typing import Any, List

import clusterhost_sdk as sdk

CHOOSE_PYTHON = "CLUSTERHOST_RAY_PYTHON chooses another Python"
#: Ray's BatchingNodeProvider demands all three, so they tell it without an import.
BATCHING_KEYS = ("disable_node_updaters", "disable_launch_config_check", "foreground_node_launch")
SWITCHES = ("bootstrap_creates_nothing", "copy_ssh_key", "ignore_command_runner", "reuses_machines")
SERVICE_KEYS = ("type", "module", "coordinator_address", "region", "location")
CLASS_KEYS = {"external": "module", "local": "coordinator_address"}
#: Without these nothing can be launched, but a template that leaves them open is no wrong file.
PLACE_KEYS = {"azure": ["location", "resource_group"], "aliyun": ["region"]}


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:40]


def is_seconds(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value <= 3600


class Settings:
    def __init__(self, cluster: sdk.Cluster) -> None:
        self.cluster = cluster
        section = self.section = cluster.provider
        #: Without the bridge's keys, of which the provider knows nothing.
        self.own_section = {
            key: section[key] for key in section if key not in (*SWITCHES, "listing_lag_s")
        }
        self.section_digest = digest(self.own_section)
        #: What most edits of the section leave alone.
        self.service = [*map(section.get, SERVICE_KEYS)]
        is_coordinator = self.is_coordinator = cluster.type == "local"
        self.batches = all(section.get(key) is True for key in BATCHING_KEYS)
        self.bootstrap_creates_nothing = section.get("bootstrap_creates_nothing") is True
        self.copies_key = section.get("copy_ssh_key") is not False
        self.ignores_command_runner = section.get("ignore_command_runner") is True
        self.reuses_machines = section.get("reuses_machines", is_coordinator) is True
        #: For how long a new node may be missing from listings.
        self.listing_lag_s = section.get("listing_lag_s", 0 if is_coordinator else 30)
        self.boot_timeout_s = cluster.file.get("boot_timeout_s", 900)

        self.on_head = cluster.runs_on == "head"
        self.container = ""
        self.place = ""  # For messages.
        if self.on_head:
            self.container = cluster.file.get("docker", {}).get("container_name", "")
            self.place = " in the head's container" if self.container else " on the head"

    def state_dir(self, *identity: object) -> Path:
        """For the caches of this cluster's name, and of whatever else tells them apart."""
        root = self.cluster.state_dir or Path.home() / ".local/state/clusterhost/plugins/ray"
        return Path(root, digest([self.cluster.name, *identity]))

    def declared_lag_s(self) -> int:
        """Every `down` waits for so long, which would be too much to ask by default."""
        lag: float = self.section.get("listing_lag_s", 0)
        return math.ceil(lag) if is_seconds(lag) and not self.batches else 0

    def problems(self) -> List[sdk.Problem]:
        problems = []

        def report(key: str, message: str, hint: str = "") -> None:
            problems.append(sdk.Problem(["provider", key], message, hint))

        for key in PLACE_KEYS.get(self.cluster.type, []):
            if not self.section.get(key):
                message = f"Ray's {self.cluster.type} provider needs {key}"
                problems.append(sdk.Problem(["provider", key], message, warning=True))
        if key := CLASS_KEYS.get(self.cluster.type, ""):
            value = self.section.get(key)
            if not isinstance(value, str) or not value:
                report(key, f"with the plugin ray, the type {self.cluster.type} needs {key}")
            elif key == "module" and (len(value.split(".")) < 2 or not all(value.split("."))):
                report(key, f'"{value}" names no class', "write it as package.module.Class")
            elif key == "coordinator_address" and "://" in value:
                report(key, "coordinator_address is no URL", "write it as HOST:PORT")
        for key in SWITCHES:
            if not isinstance(self.section.get(key, False), bool):
                report(key, f"{key} must be true or false")
        if not is_seconds(self.listing_lag_s):
            report("listing_lag_s", "listing_lag_s must be a number of seconds, up to 3600")
        return problems
