"""The deletions that this computer has begun, for every process on it to see.

A provider may list a node as running until the moment that it is gone. A later command must not
count on such a node, even if the command that asked for its deletion has been killed.
"""

import fcntl
import os
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Dict, Iterator, List, Set

import clusterhost_sdk as sdk
from clusterhost_sdk import State, Tag

from . import store
from .settings import Settings

#: Tells other computers. Its value names the launch, since a stopped machine may be revived.
DOOMED = "clusterhost-deleting"
LIFE = "clusterhost-life"  # The host's tag, which tells one making of a cluster from the next.


def doom_of(tags: sdk.Tags) -> str:
    return tags.get(Tag.token, "yes")


def is_doomed(node: sdk.Node) -> bool:
    return node.tags.get(DOOMED) == doom_of(node.tags)


def heeding_doom(node: sdk.Node) -> sdk.Node:
    """What replaces a doomed node must not carry on its life, which its `down` is still ending."""
    if not is_doomed(node):
        return node
    tags = {key: value for key, value in node.tags.items() if key != LIFE}
    return replace(node, state=State.failed, reason="its deletion was asked for", tags=tags)


def is_same(one: sdk.Node, other: sdk.Node) -> bool:
    """An id may pass to another node."""
    return one.tags.get(Tag.token) == other.tags.get(Tag.token)


@dataclass
class Deletion:
    name: str
    section: str  # A digest of the provider section.
    tags: Dict[sdk.NodeId, sdk.Tags]  # Of each node that the provider has not refused to delete.
    until: float  # When it is forgotten, unless it still runs.
    has_returned: bool = False
    is_running: bool = True

    def nodes(self) -> List[sdk.Node]:
        reason = "an earlier command is deleting it"
        return [sdk.Node(id, State.terminating, reason, tags) for id, tags in self.tags.items()]

    def among(self, nodes: Dict[sdk.NodeId, sdk.Node]) -> List[sdk.NodeId]:
        return [x.id for x in self.nodes() if x.id in nodes and is_same(x, nodes[x.id])]

    def mark(self, nodes: Dict[sdk.NodeId, sdk.Node]) -> None:
        """Once nobody is at work on it, a node is `failed`, which the host removes or replaces."""
        if self.is_running:
            nodes.update({x.id: x for x in self.nodes() if is_same(x, nodes.get(x.id, x))})
            return
        reason = "its deletion was " + ("asked for" if self.has_returned else "cut short")
        for id in self.among(nodes):
            if nodes[id].state != State.terminating:
                nodes[id] = replace(nodes[id], state=State.failed, reason=reason)


class Deletions:
    """Each is a JSON file, and a second file that is locked for as long as it runs.

    Nothing here fails, since a full disk must not keep `down` from deleting.
    """

    def __init__(self, settings: Settings) -> None:
        self.dir = settings.state_dir(*settings.service) / "deletions"
        self._section = settings.section_digest
        self._keep_s = settings.boot_timeout_s
        self.own: Set[str] = set()  # The names of this process's.

    @contextmanager
    def running(self, nodes: List[sdk.Node]) -> Iterator[Deletion]:
        tags = {node.id: node.tags for node in nodes}
        deletion = Deletion(uuid.uuid4().hex, self._section, tags, 0)
        self.own.add(deletion.name)
        lock = None
        with suppress(OSError):
            self.dir.mkdir(parents=True, exist_ok=True)
            lock = os.open(self.dir / f"{deletion.name}.lock", os.O_WRONLY | os.O_CREAT, 0o600)
            fcntl.flock(lock, fcntl.LOCK_EX)
        self.save(deletion)
        try:
            yield deletion
        finally:
            self.save(deletion)
            if lock is not None:
                os.close(lock)

    def save(self, deletion: Deletion) -> None:
        deletion.until = time.time() + self._keep_s
        with suppress(sdk.Error):
            store.save(self.dir / f"{deletion.name}.json", asdict(deletion))

    def read(self) -> List[Deletion]:
        deletions = []
        for path in self.dir.glob("*.json"):
            with suppress(OSError, TypeError), open(path.with_suffix(".lock")) as lock:
                is_running = store.is_held(lock.fileno())
                deletion = replace(Deletion(**store.load(path)), is_running=is_running)
                if deletion.section != self._section:  # The id alone may mean another node there.
                    deletion.tags = {id: x for id, x in deletion.tags.items() if Tag.token in x}
                if is_running or time.time() < deletion.until:
                    deletions.append(deletion)
                else:
                    store.remove(path)
        return deletions

    def drop_finished(self, deletions: List[Deletion], nodes: Dict[sdk.NodeId, sdk.Node]) -> None:
        for deletion in deletions:
            is_over = not deletion.is_running and not deletion.among(nodes)
            if is_over and deletion.section == self._section:
                store.remove(self.dir / f"{deletion.name}.json")
