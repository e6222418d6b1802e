"""Serves the contract with a provider that creates and terminates single nodes."""

import time
from dataclasses import replace
from functools import partial
from typing import Dict, List, Optional, Tuple

import clusterhost_sdk as sdk
from clusterhost_sdk import Code, Level

from .addresses import Addresses
from .base import BaseAdapter
from .deletions import heeding_doom, is_same
from .driver import ProviderFailed
from .jobs import Job, call_limit, waiting
from .launcher import Launcher
from .launches import Launch, clock
from .remover import KEEP_NO_DISKS, Remover
from .survey import Survey


class Adapter(BaseAdapter):
    def __init__(self, context: sdk.Context) -> None:
        super().__init__(context)
        self.survey = Survey(self)
        self.inventory = self.survey.inventory
        self.launcher = Launcher(self, self.survey)
        self.remover = Remover(self, self.survey)
        self.just_launched: List[sdk.Node] = []
        self.stand_ins: Dict[sdk.NodeId, Tuple[sdk.Node, Launch]] = {}
        warn = partial(self.say_once, Level.warning)
        self.internal = Addresses("internal_ip", self.inventory, warn)
        self.external = Addresses("external_ip", self.inventory, warn)
        self.cleaning: Optional[Job[object]] = None

    def list(self, filter: sdk.Tags) -> List[sdk.Node]:
        removals = self.survey.removals
        leaving = {id: x.nodes[id] for id, x in removals.items() if not x.is_over()}
        listing, launches = self.survey.take()
        for doubt in self.survey.doubts(listing):
            self.say_once(doubt.level, f"{doubt.message}\n{doubt.hint}".strip())
        nodes = {
            id: node if id in removals else heeding_doom(node)
            for id, node in listing.nodes.items()
        }
        # An autoscaler must know its own head in any state, to finish removing it.
        own = listing.heads() if self.settings.on_head else []
        for head in own:
            nodes[head.id] = replace(nodes[head.id], tags=head.tags)
        for deletion in self.survey.earlier_deletions:
            deletion.mark(nodes)
        running = [node for node in (*nodes.values(), *own) if node.state == sdk.State.running]
        for addresses in self.internal, self.external:
            addresses.keep_only(running)
        for id, address in self.internal.of([x for x in running if x.id not in leaving]).items():
            nodes[id].internal_ip = address  # By it the head knows itself.
        for id, node in leaving.items():
            if is_same(nodes.get(id, node), node):
                nodes[id] = replace(node, state=sdk.State.terminating)
        self.remover.forget_finished(nodes)
        before = self.stand_ins
        self.stand_ins = {
            node.id: (node, launch)
            for token, launch in launches.items()
            if token not in self.survey.attempts
            for node in launch.stand_ins(len(listing.made_by(token)))
        }
        hidden = self.inventory.newcomers.missing_from({*listing.ids, *nodes})
        if not nodes and not launches and not hidden:
            self.bootstrapper.expire()
        self.remover.shown.update(nodes)
        everything = [*nodes.values(), *hidden.values()]
        everything += [node for node, _ in self.stand_ins.values()]
        # One that gives way to its node takes its leave, or the host would take it for lost.
        everything += [
            replace(node, state=sdk.State.terminating, reason="its node has come")
            for id, (node, launch) in before.items()
            if id not in self.stand_ins and node.state == sdk.State.pending
            and listing.made_by(launch.token)
        ]
        # A launch ends only when its nodes are listed, but the host would take them for late.
        everything += [
            replace(node, state=sdk.State.terminated) for node in self.just_launched
            if node.id not in nodes and node.id not in hidden
        ]
        self.just_launched = [x for x in self.just_launched if not sdk.matches(x.tags, filter)]
        if self.settings.on_head:
            everything += [x.stand_in(self.cluster.name) for x in self.survey.notices.of_others()]
        return [node for node in everything if sdk.matches(node.tags, filter)]

    def addresses(self, ids: List[sdk.NodeId], kind: sdk.AddressKind) -> Dict[sdk.NodeId, str]:
        nodes = [self.inventory.last.nodes[id] for id in self._ours(ids)]
        return (self.internal if kind == sdk.AddressKind.internal else self.external).of(nodes)

    def _ours(self, ids: List[sdk.NodeId]) -> List[sdk.NodeId]:
        if not self.inventory.last.nodes.keys() >= set(ids):
            self.survey.take()
        return [id for id in ids if id in self.inventory.last.nodes]

    def set_tags(self, changes: List[sdk.TagChange]) -> sdk.Failures:
        ours = self._ours([change.id for change in changes])
        tags = {change.id: change.tags for change in changes}
        failures = {id: sdk.Failure(Code.not_found, f"there is no node {id}") for id in tags}
        jobs = self.inventory.start_tagging({id: tags[id] for id in ours})
        deadline = time.monotonic() + call_limit()
        for id, job in jobs.items():
            if not job.wait(deadline - time.monotonic()):
                raise self.driver.silence("set the tags")
            try:
                job.result()
            except ProviderFailed as error:
                if not isinstance(error.cause, NotImplementedError):
                    failures[id] = error.failure
                    continue
            self.inventory.notes.add(id, tags[id])
            del failures[id]
        return failures

    def preview(self, launches: List[sdk.LaunchRequest]) -> List[str]:
        self.driver.require_servable()
        self.construct()
        self.driver.require_writable()
        return []

    def launch(self, request: sdk.LaunchRequest) -> sdk.Launched:
        launched = self.launcher.launch(request)
        self.remover.shown.update({node.id: node for node in launched.nodes})
        self.just_launched += launched.nodes
        return launched

    def finish(self) -> None:
        self.launcher.finish()
        super().finish()

    def terminate(self, ids: List[sdk.NodeId]) -> sdk.Failures:
        failures = {id: self._cannot_withdraw(id) for id in ids if id in self.stand_ins}
        return {**failures, **self.remover.terminate([id for id in ids if id not in failures])}

    def _cannot_withdraw(self, id: sdk.NodeId) -> sdk.Failure:
        launch = self.stand_ins[id][1]
        if not launch.was_killed:
            self.say_once(Level.info, "waiting for an earlier launch, to remove what it makes")
            return sdk.Failure(Code.not_found, "its launch has not delivered it yet")
        return sdk.Failure(
            Code.invalid,
            "its launch was cut short, and may still deliver it",
            f"run the command again after {clock(launch.until)}; or, if the provider has no such "
            f"order, delete {self.survey.ledger.path(launch.token)}",
        )

    def cleanup(self, request: sdk.CleanupRequest) -> None:
        if self.cleaning is None:
            listing, launches = self.survey.take()
            if listing.nodes or launches:
                return
            self.survey.require_certainty(listing)
            work = partial(self.driver.call_if_any, "cleanup_cluster_resources")
            self.cleaning = Job(work, must_finish=True)
        if not self.cleaning.wait(2):
            raise waiting(f"{self.driver.name}.cleanup_cluster_resources")
        job, self.cleaning = self.cleaning, None
        job.result()
        if request.purge and self.remover.only_stops():
            raise sdk.Error(
                Code.invalid,
                f"cannot purge: {self.driver.name} stops nodes, and does not list stopped ones",
                "remove any at the provider; " + KEEP_NO_DISKS,
            )
