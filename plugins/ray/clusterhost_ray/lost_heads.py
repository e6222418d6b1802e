"""The heads that have gone without this computer's doing.

A head takes its notices with it, so for a while nobody can be sure that no worker is to come.
"""

import time
from typing import Dict, Iterable, List, Optional

import clusterhost_sdk as sdk

from . import store
from .settings import Settings


def _key(head: sdk.Node) -> str:
    return f"{head.id} {head.tags.get(sdk.Tag.token, '')}"  # An id may pass to the next head.


class LostHeads:
    def __init__(self, settings: Settings) -> None:
        self._path = settings.state_dir(settings.own_section) / "heads.json"
        self._keep_s = settings.boot_timeout_s

    def _load(self) -> Dict[str, Optional[float]]:
        """Since when each has been missed. None for one that was in the last listing."""
        heads = store.load(self._path).get("heads", {})
        return {key: at for key, at in heads.items() if not at or time.time() < at + self._keep_s}

    def ids(self) -> List[sdk.NodeId]:
        return [key.rpartition(" ")[0] for key, missed_at in self._load().items() if missed_at]

    def note(self, listed: Iterable[sdk.Node]) -> None:
        missed = {key: missed_at or time.time() for key, missed_at in self._load().items()}
        self._save({**missed, **dict.fromkeys(map(_key, listed))})

    def forget(self, removed: Iterable[sdk.Node]) -> None:
        keys = set(map(_key, removed))
        self._save({key: at for key, at in self._load().items() if key not in keys})

    def _save(self, heads: Dict[str, Optional[float]]) -> None:
        if heads != store.load(self._path).get("heads", {}):
            store.save_or_drop(self._path, {"heads": heads})
