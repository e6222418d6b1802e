"""The nodes that this computer has launched within the last `listing_lag_s`.

Where listings lag, such a node may be in one listing and missing from the next.
"""

import time
from typing import Container, Dict, Iterable, List

import clusterhost_sdk as sdk

from . import store
from .settings import Settings


class Newcomers:
    def __init__(self, settings: Settings) -> None:
        self._path = settings.state_dir(settings.own_section) / "new.json"
        self._lag_s = settings.listing_lag_s

    def _load(self) -> Dict[sdk.NodeId, sdk.Json]:
        nodes = store.load(self._path).get("nodes", {})
        return {id: node for id, node in nodes.items() if time.time() < node["until"]}

    def add(self, nodes: List[sdk.Node]) -> None:
        if nodes and self._lag_s:
            until = time.time() + self._lag_s
            self._save({**self._load(), **{x.id: {"tags": x.tags, "until": until} for x in nodes}})

    def forget(self, ids: Iterable[sdk.NodeId]) -> None:
        nodes = self._load()
        if gone := nodes.keys() & ids:
            self._save({id: node for id, node in nodes.items() if id not in gone})

    def missing_from(self, ids: Container[sdk.NodeId]) -> Dict[sdk.NodeId, sdk.Node]:
        return {
            id: sdk.Node(id, sdk.State.pending, "it is new, and not listed just now", node["tags"])
            for id, node in self._load().items() if id not in ids
        }

    def _save(self, nodes: Dict[sdk.NodeId, sdk.Json]) -> None:
        store.save_or_drop(self._path, {"nodes": nodes})
