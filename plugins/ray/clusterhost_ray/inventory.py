"""Which of the nodes that a provider lists are the cluster's.

A listing need not be limited to one cluster, and tags may live in one process's memory. So a node
is ours only on evidence: its own tags, or this computer's note of having launched it.
"""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Dict, List, Optional, Set, Tuple

import clusterhost_sdk as sdk
from clusterhost_sdk import Tag

from . import store
from .driver import Driver, ProviderFailed
from .jobs import Job, start_all
from .launches import Launch, Ledger
from .lost_heads import LostHeads
from .newcomers import Newcomers
from .settings import Settings, digest
from .sightings import Sightings


@dataclass
class Listing:
    nodes: Dict[sdk.NodeId, sdk.Node] = field(default_factory=dict)  # The cluster's.
    ids: List[sdk.NodeId] = field(default_factory=list)  # Everybody's.
    anonymous: List[sdk.NodeId] = field(default_factory=list)  # Nothing tells whose they are.
    asked_at: float = 0  # By time.time, which unlike time.monotonic runs on while a laptop sleeps.

    def made_by(self, token: str) -> List[sdk.Node]:
        return [node for node in self.nodes.values() if node.tags.get(Tag.token) == token]

    def heads(self) -> List[sdk.Node]:
        return [node for node in self.nodes.values() if node.tags.get(Tag.kind) == "head"]


def completed(tags: sdk.Tags) -> sdk.Tags:
    """Ray itself sets no tag for the cluster, but it does name a node ray-CLUSTER-KIND."""
    name = re.fullmatch("ray-(.+)-(head|worker)", tags.get(Tag.name, ""), re.DOTALL)
    return {Tag.cluster: name[1], Tag.kind: name[2], **tags} if name else tags


class Notes:
    """The tags that this computer has given to nodes. They fill in what a provider forgets."""

    def __init__(self, settings: Settings) -> None:
        self.dir = settings.state_dir(settings.own_section) / "tags"
        self.own: Dict[sdk.NodeId, sdk.Tags] = {}  # This process's.
        self._unsaved: Set[sdk.NodeId] = set()

    def get(self, id: sdk.NodeId) -> sdk.Tags:
        if id in self._unsaved:
            return self.own.get(id, {})
        tags: sdk.Tags = store.load(self.dir / digest(id)).get("tags", self.own.get(id, {}))
        return tags

    def make_room(self) -> None:
        """Before a launch, since `add` must then do without any."""
        try:
            self.dir.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise store.cannot_write(self.dir, error) from None

    def add(self, id: sdk.NodeId, tags: sdk.Tags, launch: Optional[Path] = None) -> None:
        """On a full disk, the file of the node's `launch` serves as its note. It has the tags."""
        self.own[id] = {**self.get(id), **tags}
        path = self.dir / digest(id)
        try:
            store.save(path, {"tags": self.own[id]})
            self._unsaved.discard(id)
        except sdk.Error:
            self._unsaved.add(id)
            if launch:
                with suppress(OSError):
                    os.link(launch, path)
                    os.utime(path)

    def drop(self, id: sdk.NodeId) -> None:
        self.own.pop(id, None)
        with suppress(OSError):
            (self.dir / digest(id)).unlink()

    def keep_only(self, ids: List[sdk.NodeId], listed_at: float) -> None:
        """An id that has left the listing may come back as somebody else's node."""
        self.own = {id: self.own[id] for id in ids if id in self.own}
        names = set(map(digest, ids))
        for path in self.dir.glob("*"):
            with suppress(OSError):
                if path.name not in names and path.stat().st_mtime < listed_at:
                    path.unlink()


class Inventory:
    def __init__(self, settings: Settings, driver: Driver, ledger: Ledger) -> None:
        self.settings, self.driver, self.ledger = settings, driver, ledger
        self.name = settings.cluster.name
        self.notes = Notes(settings)
        self.sightings = Sightings(settings)
        self.lost_heads = LostHeads(settings)
        self.newcomers = Newcomers(settings)
        self.last = Listing()
        self._native_ids: Dict[sdk.NodeId, Any] = {}

    def native(self, id: sdk.NodeId) -> Any:
        """The id as the provider gave it, which need not be text."""
        return self._native_ids.get(id, id)

    def start_tagging(self, tags: Dict[sdk.NodeId, sdk.Tags]) -> Dict[sdk.NodeId, Job[object]]:
        return start_all({
            id: partial(self.driver.call, "set_node_tags", self.native(id), tags[id]) for id in tags
        })

    def offer_tags(self, tags: Dict[sdk.NodeId, sdk.Tags]) -> bool:
        """Tags for other computers, which must hold nothing up for long. True if all were taken."""
        deadline = time.monotonic() + 5
        for pause_s in 0, 0.1, 0.4:
            time.sleep(pause_s)
            jobs = self.start_tagging(tags)
            if not all(job.wait(deadline - time.monotonic()) for job in jobs.values()):
                return False
            tags = {id: tags[id] for id, job in jobs.items() if job.has_failed()}
            if not tags:
                return True
        return False

    def list(self, launches: List[Launch]) -> Listing:
        listed_at = time.time()
        said = self.driver.promptly("listed the nodes", self._read)
        self.notes.keep_only([*said], listed_at)
        listing = Listing(ids=[*said], asked_at=listed_at)
        claims = {launch.token: 0 for launch in launches}
        tags = {id: self._with_notes(id, own) for id, (own, _) in said.items()}
        for token in (node_tags.get(Tag.token, "") for node_tags in tags.values()):
            claims[token] = claims.get(token, 0) + 1

        for id, (_, state) in said.items():
            launch = next((x for x in launches if self._came_of(x, id, tags[id], claims)), None)
            if launch and not self.notes.get(id).get(Tag.token):
                claims[launch.token] += Tag.token not in tags[id]
                self.notes.add(id, launch.tags, self.ledger.path(launch.token))
                tags[id] = self._with_notes(id, tags[id])
            cluster = tags[id].get(Tag.cluster)
            if cluster == self.name and Tag.kind in tags[id]:
                listing.nodes[id] = sdk.Node(id, state, tags=tags[id])
            elif id in self.last.nodes and not tags[id]:
                # It would be taken for gone.
                raise sdk.Error(
                    sdk.Code.unavailable, f"{self.driver.name} lists {id}, but without its tags"
                )
            elif cluster in (None, self.name):
                listing.anonymous.append(id)
        self.last = replace(listing, nodes=dict(listing.nodes))
        return listing

    def still_there(self, nodes: List[sdk.Node]) -> List[sdk.NodeId]:
        """The ids that still mean these nodes. One that is not listed may be another cluster's."""
        present = set(self._ids())
        return [
            node.id for node in nodes
            if (not self._is_another(node) if node.id in present else self.is_only_hidden(node))
        ]

    def is_only_hidden(self, node: sdk.Node) -> bool:
        """By a listing that has swallowed an error. A machine that is reused keeps its old tags."""
        if self.settings.reuses_machines or Tag.token not in node.tags:
            return False
        try:
            return self._tags_of(node.id).get(Tag.token) == node.tags[Tag.token]
        except ProviderFailed:
            return False

    def _is_another(self, node: sdk.Node) -> bool:
        tags = self._tags_of(node.id)
        if Tag.token in tags and Tag.token in node.tags:
            return tags[Tag.token] != node.tags[Tag.token]
        return completed(tags).get(Tag.cluster, self.name) != self.name

    def _with_notes(self, id: sdk.NodeId, own: sdk.Tags) -> sdk.Tags:
        noted = self.notes.get(id)
        if not noted:
            return completed(own)
        tokens = own.get(Tag.token), noted.get(Tag.token)
        is_named = completed(own).get(Tag.cluster) == self.name
        if all(tokens) and tokens[0] == tokens[1] and not is_named:
            return {**noted, **own, Tag.cluster: self.name}  # The provider has altered the name.
        may_be_reused = self.settings.reuses_machines and id not in self.notes.own
        is_another = (all(tokens) and tokens[0] != tokens[1]) or (
            not is_named and (Tag.cluster in completed(own) or may_be_reused)
        )
        # Tags that another process can read need no note, which could only go stale.
        is_needless = id not in self.notes.own and noted.keys() <= own.keys()
        if is_another or is_needless:
            self.notes.drop(id)
            return completed(own)
        return {**noted, **completed(own)}

    def _came_of(
        self, launch: Launch, id: sdk.NodeId, tags: sdk.Tags, claims: Dict[str, int]
    ) -> bool:
        if Tag.token in tags:
            return tags[Tag.token] == launch.token
        if id in launch.delivered or self.ledger.may_be_elsewhere(launch):
            return False
        if id in launch.ids:
            return tags.get(Tag.cluster, self.name) == self.name
        role = Tag.kind, Tag.node_type
        return (
            tags.get(Tag.cluster) == self.name
            and not launch.ids
            and id not in launch.before
            and claims[launch.token] < launch.count
            and all(tags.get(key) in (None, launch.tags.get(key)) for key in role)
        )

    def _read(self) -> Dict[sdk.NodeId, Tuple[sdk.Tags, sdk.State]]:
        """Lists first, since that fills the cache from which providers answer for one node."""
        said = {}
        present: Optional[Set[sdk.NodeId]] = None
        ids = self._ids()
        if not ids and self.sightings.ids() and not self.sightings.are_missed():
            time.sleep(1)  # It may have swallowed a passing error.
            ids = self._ids()
        for id in ids:
            if present is not None and id not in present:
                continue
            try:
                said[id] = self._read_node(id)
            except ProviderFailed:
                present = set(self._ids())
                if id in present:  # Otherwise it has gone meanwhile.
                    said[id] = self._read_node(id)
        if any(not tags for tags, _ in said.values()):  # The other answer for one that has gone.
            present = set(self._ids())
            said = {id: answer for id, answer in said.items() if answer[0] or id in present}
        return said

    def _ids(self) -> List[sdk.NodeId]:
        ids = self.driver.call("non_terminated_nodes", {})
        what = f"reading the result of {self.driver.name}.non_terminated_nodes"
        native = self.driver.guard(what, lambda: {str(id): id for id in ids})
        self._native_ids.update(native)
        return [*native]

    def _tags_of(self, id: sdk.NodeId) -> sdk.Tags:
        said = self.driver.call("node_tags", self.native(id)) or {}
        return {str(key): str(value) for key, value in dict(said).items() if value is not None}

    def _read_node(self, id: sdk.NodeId) -> Tuple[sdk.Tags, sdk.State]:
        tags = self._tags_of(id)
        if completed(tags).get(Tag.cluster, self.name) != self.name and not self.notes.get(id):
            return tags, sdk.State.pending  # Not ours, and so not worth a call.
        is_running = not self.driver.overrides("is_running") or self.driver.call(
            "is_running", self.native(id)
        )
        return tags, sdk.State.running if is_running else sdk.State.pending
