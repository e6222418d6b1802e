"""Tells other computers of launches, by a tag on the head.

A provider lists nothing of a launch until it delivers, and only the computer that began it has it
in its ledger. So each launch of workers is posted on the head first. That takes no login to read,
and every computer remembers what it has read, since the head may go before the workers come.
"""

import re
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Dict, Iterable, Iterator, List, Set

import clusterhost_sdk as sdk
from clusterhost_sdk import Tag

from . import store
from .inventory import Inventory, Listing
from .settings import digest

#: Notices joined by "_". Their characters suit the labels of every cloud.
LAUNCHING = "clusterhost-launching"
#: The names of those that are over, or "none". A launch may end after its command has given up the
#: cluster's lock, and must not then overwrite a notice that somebody is just posting.
LAUNCHED = "clusterhost-launched"


def name_of(token: str) -> str:
    """A whole token would leave a label no room for a second notice."""
    return digest(token)[:8]


@dataclass
class Notice:
    name: str
    count: int
    began: int
    head: sdk.NodeId = ""  # On which it was last seen.
    come: List[sdk.NodeId] = field(default_factory=list)
    is_own: bool = False  # Then this computer's ledger tells whether it is still open.

    def missing(self) -> int:
        return self.count - len(self.come)

    def stand_in(self, cluster: str) -> sdk.Node:
        """Keeps an autostop at its workers until these have come, and is counted by nothing."""
        tags = {Tag.cluster: cluster, Tag.kind: "worker"}
        reason = "another computer's launch has not delivered yet"
        return sdk.Node(f"launch-{self.name}", sdk.State.terminating, reason, tags)


def closed_on(head: sdk.Node) -> Set[str]:
    return set(head.tags.get(LAUNCHED, "none").split("_"))


def notices_on(head: sdk.Node) -> Iterator[Notice]:
    text = head.tags.get(LAUNCHING, "")
    for name, count, began in re.findall("([0-9a-f]{8})-([0-9]+)-([0-9a-f]+)", text):
        if name not in closed_on(head):
            yield Notice(name, int(count), int(began, 16), head.id)


def to_text(notices: Iterable[Notice]) -> str:
    return "_".join(sorted(f"{x.name}-{x.count}-{x.began:x}" for x in notices))


class Notices:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory, settings = inventory, inventory.settings
        self.path = settings.state_dir(*settings.service) / "notices.json"
        self._keep_s = settings.boot_timeout_s
        self._known: Dict[str, Notice] = {}
        self._in_ledger: Set[str] = set()
        self._is_saved = True

    def until(self, notice: Notice) -> float:
        return float(notice.began + self._keep_s)

    def open(self) -> List[Notice]:
        return [
            x for x in self._known.values()
            if x.missing() > 0 and (not x.is_own or x.name in self._in_ledger)
        ]

    def of_others(self) -> List[Notice]:
        return [x for x in self.open() if not x.is_own]

    def note(self, listing: Listing, unsettled_tokens: Iterable[str]) -> None:
        """After each listing."""
        self._load()
        self._in_ledger = set(map(name_of, unsettled_tokens))
        for head in listing.heads():
            self._read(head)
        for id, node in listing.nodes.items():
            notice = self._known.get(name_of(node.tags.get(Tag.token, "")))
            if notice and id not in notice.come:
                notice.come.append(id)
        with suppress(sdk.Error):
            self.save()

    def _load(self) -> None:
        if self._is_saved:
            self._known = {}
            for entry in store.load(self.path).get("notices", []):
                with suppress(KeyError, TypeError):
                    self._known[entry["name"]] = Notice(**entry)

    def _read(self, head: sdk.Node) -> None:
        posted = {x.name: x for x in notices_on(head)}
        for name, known in [*self._known.items()]:
            if known.head == head.id and name not in posted and not known.is_own:
                del self._known[name]  # Its launch is over.
        for name, notice in posted.items():
            known = self._known.setdefault(name, notice)
            known.head, known.is_own = head.id, known.is_own or name in self._in_ledger

    def save(self) -> None:
        self._known = {x.name: x for x in self._known.values() if time.time() < self.until(x)}
        content = {"notices": [*map(asdict, self._known.values())]}
        self._is_saved = False
        if not self._known:
            store.remove(self.path)
        elif content != store.load(self.path):
            store.save(self.path, content)
        self._is_saved = True

    def post(self, token: str, count: int) -> bool:
        """False if the provider did not take it."""
        name = name_of(token)
        self._known[name] = Notice(name, count, int(time.time()), is_own=True)
        self._in_ledger.add(name)
        with suppress(sdk.Error):
            self.save()
        return self.update_heads()

    def close(self, token: str) -> None:
        """For a launch of which no more will come."""
        self._in_ledger.discard(name_of(token))
        self.update_heads(just_closed={name_of(token)} & self._known.keys())

    def update_heads(self, just_closed: Iterable[str] = ()) -> bool:
        """Posts what a head lacks, as when it is new or a write was lost. Closes what is over."""
        wanted = {x.name for x in self.open()}
        changes = {}
        for head in self._inventory.last.heads():
            posted = {x.name for x in notices_on(head)}
            # A listing may be too old to show what this process has posted.
            over = (posted & self._known.keys()).union(just_closed) - wanted
            if wanted - posted:
                changes[head.id] = {LAUNCHING: to_text(self.open()), LAUNCHED: "none"}
            elif over:
                earlier = {x for x in closed_on(head) if f"{x}-" in head.tags.get(LAUNCHING, "")}
                changes[head.id] = {LAUNCHED: "_".join(sorted(over | earlier))}
        return self._inventory.offer_tags(changes)
