"""Carries out the host's requests to terminate nodes, once it is sure what each id means."""

import time
from dataclasses import replace
from typing import Dict, List, Optional, Set

import clusterhost_sdk as sdk
from clusterhost_sdk import Code, Level

from .base import BaseAdapter
from .deletions import DOOMED, doom_of, is_same
from .jobs import waiting
from .removal import Removal
from .survey import Survey

KEEP_NO_DISKS = "with provider.cache_stopped_nodes: false, it terminates them"


class Remover:
    def __init__(self, adapter: BaseAdapter, survey: Survey) -> None:
        self.settings, self.driver = adapter.settings, adapter.driver
        self.say_once = adapter.say_once
        self.survey, self.inventory, self.notices = survey, survey.inventory, survey.notices
        self.removals = survey.removals
        self.shown: Dict[sdk.NodeId, sdk.Node] = {}  # As the host last saw them.

    def terminate(self, ids: List[sdk.NodeId]) -> sdk.Failures:
        failures = self._remove([id for id in ids if self._is_to_be_asked(id)])
        removals = {id: self.removals[id] for id in ids if id in self.removals}
        deadline = time.monotonic() + 1
        for removal in removals.values():
            if not removal.is_accepted.wait(max(deadline - time.monotonic(), 0)):
                raise waiting(f"{self.driver.name} to terminate nodes")
        errors = {id: x.errors[id] for id, x in removals.items() if id in x.errors}
        left = self.survey.take()[0].nodes if errors else {}  # Many raise for a node that is gone.
        for id, removal in removals.items():
            removal.is_reported = True
            if id in errors and id in left:
                failures[id] = errors[id]
                del self.removals[id]
        return failures

    def _is_to_be_asked(self, id: sdk.NodeId) -> bool:
        """Some providers silently ignore a request, as for a node that is still booting."""
        removal = self.removals.get(id)
        if removal is None or not is_same(self.shown.get(id, removal.nodes[id]), removal.nodes[id]):
            return True
        return removal.is_over() and removal.is_reported and id not in removal.errors

    def _remove(self, ids: List[sdk.NodeId]) -> sdk.Failures:
        if not ids:
            return {}
        listing = self.survey.take()[0]
        doomed = set(self.survey.doomed)  # No refusal of this request takes back an earlier one.
        hidden = self.inventory.newcomers.missing_from(listing.ids).keys() & ids
        put_off = dict.fromkeys(hidden, sdk.Failure(Code.not_found, "it is not listed just now"))
        if not listing.ids and (set(ids) - hidden).intersection(self.inventory.sightings.ids()):
            self.survey.require_certainty(listing)
        # An id may have passed to another node since the host saw it.
        nodes = [
            node for id, node in listing.nodes.items()
            if id in ids and is_same(self.shown.get(id, node), node)
        ]
        unlisted = [self.shown[id] for id in ids if id in self.shown and id not in listing.ids]
        nodes += filter(self.inventory.is_only_hidden, unlisted)
        for node in nodes:
            put_off.pop(node.id, None)
        if not nodes:
            return put_off
        self.driver.require_writable()
        heads = [head for head in listing.heads() if head in nodes]
        is_last = bool(heads) and heads == listing.heads()
        if is_last and (failure := self._why_head_stays(ids) or self._doom(heads, ids, doomed)):
            return dict.fromkeys(ids, failure)
        if self.only_stops():
            self.say_once(
                Level.warning,
                f"{self.driver.name} only stops nodes, and their disks still cost money\n"
                + KEEP_NO_DISKS,
            )
        if not is_last:  # Once these are gone, nothing else shows that their launch has delivered.
            self.notices.update_heads()
        removal = Removal(self.inventory, self.survey.deletions, nodes, listing.asked_at, doomed)
        self.removals.update(dict.fromkeys(removal.nodes, removal))
        return put_off

    def _doom(
        self, heads: List[sdk.Node], ids: List[sdk.NodeId], doomed: Set[sdk.NodeId]
    ) -> Optional[sdk.Failure]:
        """The other half of `Launcher._announce`. Returns why the head stays after all."""
        self.inventory.offer_tags({head.id: {DOOMED: doom_of(head.tags)} for head in heads})
        is_going = False
        try:
            self.survey.take()
            failure = self._why_head_stays(ids)
            is_going = failure is None
            return failure
        finally:
            if not is_going:
                spared = [head.id for head in heads if head.id not in doomed]
                self.inventory.offer_tags(dict.fromkeys(spared, {DOOMED: "no"}))

    def _why_head_stays(self, ids: List[sdk.NodeId]) -> Optional[sdk.Failure]:
        """It stays for as long as nothing else would remember that workers may come."""
        if self.settings.on_head:
            if self.notices.open():
                raise waiting("workers that may still come, before the head goes")
            listed = self.inventory.last.nodes
            workers = {*listed, *self.inventory.newcomers.missing_from(listed)}
            if workers - {*ids, *self.removals}:
                return sdk.Failure(Code.not_found, "its workers go first")
        elif self.notices.of_others():
            try:
                self.notices.save()
            except sdk.Error as error:
                message = f"it alone tells of workers that may still come: {error.failure.message}"
                return replace(error.failure, message=message)
        return None

    def forget_finished(self, nodes: Dict[sdk.NodeId, sdk.Node]) -> None:
        for id, removal in [*self.removals.items()]:
            if removal.is_over() and not (id in nodes and is_same(nodes[id], removal.nodes[id])):
                # A host that was told to wait asks again, which must not begin another removal.
                if removal.is_reported or id in nodes:
                    del self.removals[id]
                if id in removal.errors:
                    problem = removal.errors[id].message
                    self.say_once(Level.warning, f"{id} is gone, but may have left something: "
                                  + problem)

    def only_stops(self) -> bool:
        return getattr(self.driver.provider, "cache_stopped_nodes", False) is True
