"""The nodes that this computer saw last, and has not removed.

Some providers answer an error of their service with an empty listing. Only this tells such a
listing from that of a cluster that never was.
"""

import time
from typing import List, Set

import clusterhost_sdk as sdk

from . import store
from .settings import Settings


class Sightings:
    def __init__(self, settings: Settings) -> None:
        self.path = settings.state_dir(settings.own_section) / "seen.json"
        self.own: Set[sdk.NodeId] = set()  # Those that this process has seen.
        self._keep_s = settings.boot_timeout_s
        self._reuses_ids = settings.reuses_machines

    def ids(self) -> List[sdk.NodeId]:
        saved = store.load(self.path)
        is_stale = time.time() > saved.get("missed_at", time.time()) + self._keep_s
        return [] if is_stale else saved.get("ids", [])

    def are_missed(self) -> bool:
        return "missed_at" in store.load(self.path)

    def note(self, ids: Set[sdk.NodeId], anonymous: List[sdk.NodeId]) -> None:
        """A node that has lost its tags is still the same, unless ids pass to other nodes."""
        self.own |= ids
        untagged = set() if self._reuses_ids else set(self.ids()).intersection(anonymous)
        self._save({"ids": sorted(ids | untagged)})

    def note_empty_listing(self) -> None:
        if self.ids():
            self._save({"missed_at": time.time(), **store.load(self.path)})

    def forget(self, ids: List[sdk.NodeId]) -> None:
        self._save({"ids": sorted(set(self.ids()) - set(ids))})

    def _save(self, content: sdk.Json) -> None:
        if content != (store.load(self.path) or {"ids": []}):
            store.save_or_drop(self.path, content)
