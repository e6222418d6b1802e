"""Tells other computers of launches, by a tag on the head.

A provider lists nothing of a launch until it delivers, and only the computer that began it has it
in its ledger. So each launch of workers is posted on the head first. Whoever deletes the head takes
over the notices that are still open, even without a login, and then knows that nodes may come.
"""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Dict, Iterable, List, Set

import clusterhost_sdk as sdk
from clusterhost_sdk import Tag

from . import store
from .inventory import Inventory, Listing
from .settings import digest

#: Its value is "none", or notices joined by "_". It suits the labels of every cloud.
LAUNCHING = "clusterhost-launching"


def name_of(token: str) -> str:
    return digest(token)[:8]


@dataclass(frozen=True, order=True)
class Notice:
    name: str  # Stands for the launch's token, which is too long for a label.
    count: int
    began: int

    def __str__(self) -> str:
        return f"{self.name}-{self.count}-{self.began:x}"


def parse(text: str) -> Set[Notice]:
    found = re.findall("([0-9a-f]{8})-([0-9]+)-([0-9a-f]+)", text)
    return {Notice(name, int(count), int(began, 16)) for name, count, began in found}


def to_text(notices: Iterable[Notice]) -> str:
    return "_".join(map(str, sorted(notices))) or "none"


class Notices:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory, settings = inventory, inventory.settings
        self.path = settings.state_dir(*settings.service) / "notices.json"
        self._keep_s = settings.boot_timeout_s
        # Listings may show the tag as it was, so this process goes by what it did itself.
        self._posted: Set[Notice] = set()
        self._closed: Set[str] = set()
        self._inherited: Set[Notice] = set()
        self._come: Dict[str, Set[sdk.NodeId]] = {}  # By a notice's name.

    def missing(self, notice: Notice) -> int:
        return notice.count - len(self._come.get(notice.name, ()))

    def _open(self, notices: Iterable[Notice]) -> Set[Notice]:
        return {
            x for x in notices
            if self.missing(x) > 0 and x.name not in self._closed
            and time.time() < x.began + self._keep_s
        }

    def inherited(self) -> List[Notice]:
        return sorted(self._open(self._inherited))

    def note(self, listing: Listing) -> None:
        """After each listing."""
        saved = store.load(self.path)
        self._inherited |= parse(saved.get("notices", ""))
        for name, ids in saved.get("come", {}).items():
            self._come.setdefault(name, set()).update(ids)
        for id, node in listing.nodes.items():
            self._come.setdefault(name_of(node.tags.get(Tag.token, "")), set()).add(id)
        self._save()

    def post(self, token: str, count: int) -> None:
        self._posted.add(Notice(name_of(token), count, int(time.time())))
        self._closed.discard(name_of(token))
        self.update_head()

    def close(self, token: str) -> None:
        """For a launch of which no more will come."""
        self._closed.add(name_of(token))
        self.update_head(even_if_same=any(x.name == name_of(token) for x in self._posted))

    def update_head(self, even_if_same: bool = False) -> None:
        tags = {}
        for head in self._inventory.last.heads():
            before = parse(head.tags.get(LAUNCHING, ""))
            after = self._open(before | self._posted)
            if even_if_same or after != before:
                tags[head.id] = {LAUNCHING: to_text(after)}
        self._inventory.offer_tags(tags)

    def inherit(self, head: sdk.Node, own_tokens: Iterable[str]) -> None:
        """This computer's own launches are in its ledger, which knows more of them."""
        own = set(map(name_of, own_tokens))
        self._inherited |= {x for x in parse(head.tags.get(LAUNCHING, "")) if x.name not in own}
        self._save()

    def _save(self) -> None:
        if not (notices := self.inherited()):
            return store.remove(self.path)
        come = {x.name: sorted(self._come.get(x.name, ())) for x in notices}
        with suppress(sdk.Error):  # On a full disk, this command still knows of them.
            store.save(self.path, {"notices": to_text(notices), "come": come})
