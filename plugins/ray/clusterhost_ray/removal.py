"""One request to terminate nodes, which a provider may carry on with in threads of its own."""

import threading
import time
from typing import Dict, List, Set

import clusterhost_sdk as sdk

from .deletions import DOOMED, Deletions, doom_of
from .inventory import Inventory
from .jobs import Background, Job


class Removal:
    def __init__(
        self, inventory: Inventory, deletions: Deletions, nodes: List[sdk.Node], listed_at: float,
        doomed: Set[sdk.NodeId],
    ) -> None:
        self._driver, self._inventory, self._deletions = inventory.driver, inventory, deletions
        self._listed_at = listed_at
        self.nodes = {node.id: node for node in nodes}
        self.errors: sdk.Failures = {}
        self.is_accepted = threading.Event()  # The provider's calls have returned.
        self.is_reported = False
        self._taken = set(doomed)  # The provider was asked, now or before, and did not refuse.
        self._native = {node.id: inventory.native(node.id) for node in nodes}
        inventory.sightings.forget([*self.nodes])
        inventory.lost_heads.forget(nodes)
        inventory.newcomers.forget(self.nodes)
        self.job = Job(self._run, must_finish=True)

    def _run(self) -> None:
        with self._deletions.running([*self.nodes.values()]) as deletion:
            try:
                self._tag({id: doom_of(node.tags) for id, node in self.nodes.items()})
                with Background() as background:
                    self._terminate_all()
                deletion.has_returned = True
                self._deletions.save(deletion)
            finally:
                self.is_accepted.set()
            if error := background.wait():
                failed = self._driver.failure(f"a thread of {self._driver.name}'s", error)
                self.errors = {**dict.fromkeys(self.nodes, failed.failure), **self.errors}
            # After any other error, such as a time-out, the service may carry it out all the same.
            refused = [id for id in self.errors if id not in self._taken]
            for id in refused:
                del deletion.tags[id]
            if refused:
                self._tag(dict.fromkeys(self._still_ours(refused), "no"))

    def _tag(self, dooms: Dict[sdk.NodeId, str]) -> None:
        self._inventory.offer_tags({id: {DOOMED: doom} for id, doom in dooms.items()})

    def _terminate_all(self) -> None:
        ids = [*self.nodes]
        if self._driver.overrides("terminate_nodes"):
            size = getattr(self._driver.provider, "max_terminate_nodes", None) or len(ids)
            for start in range(0, len(ids), size):
                if batch := self._still_ours(ids[start : start + size]):
                    self._try(batch, "terminate_nodes", [self._native[id] for id in batch])
        else:  # Ray's own loop would stop at the first that fails.
            for id in ids:
                if self._still_ours([id]):
                    self._try([id], "terminate_node", self._native[id])
        if self._driver.overrides("post_process"):
            self._try(ids, "post_process")

    def _still_ours(self, ids: List[sdk.NodeId]) -> List[sdk.NodeId]:
        """While earlier calls went on, the command may have lost its lock, and an id its node."""
        if time.time() - self._listed_at < 1:
            return ids
        try:
            return self._inventory.still_there([self.nodes[id] for id in ids])
        except sdk.Error as error:
            self.errors = {**dict.fromkeys(ids, error.failure), **self.errors}
            return []

    def _try(self, ids: List[sdk.NodeId], method: str, *args: object) -> None:
        try:
            self._driver.call(method, *args)
        except sdk.Error as error:
            self.errors = {**dict.fromkeys(ids, error.failure), **self.errors}
            if isinstance(getattr(error, "cause", None), (PermissionError, NotImplementedError)):
                return
        if method != "post_process":
            self._taken.update(ids)

    def is_over(self) -> bool:
        return self.job.wait(0)
