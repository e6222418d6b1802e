"""A listing, together with the launches and deletions that it does not show yet."""

from dataclasses import replace
from typing import Dict, List, Set, Tuple

import clusterhost_sdk as sdk

from .base import BaseAdapter
from .deletions import LIFE, Deletion, Deletions, is_doomed
from .doubts import Doubt, doubts_of
from .driver import ProviderFailed
from .inventory import Inventory, Listing
from .jobs import waiting
from .launches import Attempt, Launch, Ledger
from .notices import Notices
from .removal import Removal


class Survey:
    def __init__(self, adapter: BaseAdapter) -> None:
        self._adapter = adapter
        self.ledger = Ledger(adapter.settings)
        self.inventory = Inventory(adapter.settings, adapter.driver, self.ledger)
        self.notices = Notices(self.inventory)
        self.deletions = Deletions(adapter.settings)

        # This process's own work.
        self.attempts: Dict[str, Attempt] = {}  # By token, while the host waits for them.
        self.removals: Dict[sdk.NodeId, Removal] = {}

        # As of the last listing.
        self.overdue: List[Launch] = []
        self.earlier_deletions: List[Deletion] = []  # Other processes'.
        self.doomed: Set[sdk.NodeId] = set()  # Anybody may have asked for their deletion.
        self.lives_with_head: Set[str] = set()

    def take(self, *beginning: str) -> Tuple[Listing, Dict[str, Launch]]:
        """The nodes, and the launches that may yet add to them, but for those just `beginning`."""
        self._adapter.construct()
        # Before the listing, or a launch could end in between and be in neither.
        launches = {launch.token: launch for launch in self.ledger.read()}
        launches.update({token: replace(own.launch) for token, own in self.attempts.items()})
        deletions = self.deletions.read()
        try:
            listing = self.inventory.list(sorted(launches.values(), key=lambda x: x.is_overdue))
        except sdk.Error as error:
            is_busy = any(own.launch.is_running for own in self.attempts.values())
            if is_busy and not isinstance(error, ProviderFailed):
                name = self._adapter.driver.name
                raise waiting(f"{name}, which lists nothing during a launch") from None
            raise
        self.overdue = []
        for token, launch in [*launches.items()]:
            made = [node.id for node in listing.made_by(token)]
            if launch.is_overdue or launch.is_settled(len(made), listing.asked_at):
                del launches[token]
                self.inventory.newcomers.add(
                    [x for x in listing.made_by(token) if x.id not in launch.delivered])
                if self.ledger.settle(launch, made, listing.asked_at):
                    self.overdue.append(launch)
        self.notices.note(listing, [*beginning, *launches, *(x.token for x in self.overdue)])
        self.lives_with_head.update(x.tags[LIFE] for x in listing.heads() if LIFE in x.tags)
        self.deletions.drop_finished(deletions, listing.nodes)
        self.earlier_deletions = [x for x in deletions if x.name not in self.deletions.own]
        doomed = {id for deletion in deletions for id in deletion.among(listing.nodes)}
        self.doomed = doomed.union(id for id, x in listing.nodes.items() if is_doomed(x))
        leaving = doomed.union(self.removals)
        self.inventory.lost_heads.note(x for x in listing.heads() if x.id not in leaving)
        if listing.ids:
            self.inventory.sightings.note(listing.nodes.keys() - doomed, listing.anonymous)
        else:
            self.inventory.sightings.note_empty_listing()
        return listing, launches

    def doubts(self, listing: Listing) -> List[Doubt]:
        return [*doubts_of(listing, self.inventory, self.overdue, self.notices)]

    def require_certainty(self, listing: Listing) -> None:
        if grave := [x for x in self.doubts(listing) if x.fails_down]:
            message = "\n".join(doubt.message for doubt in grave)
            raise sdk.Error(sdk.Code.invalid, message, grave[0].hint)
