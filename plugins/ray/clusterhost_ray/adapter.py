"""Serves the contract with a provider that creates and terminates single nodes."""

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Dict, List, Optional, Set, Tuple

import clusterhost_sdk as sdk
from clusterhost_sdk import Code, Level, Tag

from .addresses import Addresses
from .base import BaseAdapter
from .deletions import DOOMED, LIFE, Deletion, Deletions, doom_of, heeding_doom, is_same
from .doubts import Doubt, doubts_of
from .driver import ProviderFailed
from .inventory import Inventory, Listing
from .jobs import Job, call_limit, waiting
from .launches import Attempt, Launch, Ledger, clock
from .notices import LAUNCHING, Notices
from .removal import Removal
from .shortfall import shortfall_of

KEEP_NO_DISKS = "with provider.cache_stopped_nodes: false, it terminates them"
TEND_EVERY_S = 3  # How often a launch makes sure that the head has its notice.


class Adapter(BaseAdapter):
    def __init__(self, context: sdk.Context) -> None:
        super().__init__(context)
        self.ledger = Ledger(self.settings)
        self.inventory = Inventory(self.settings, self.driver, self.ledger)
        self.attempts: Dict[str, Attempt] = {}  # By token, while the host waits for them.
        self.overdue: List[Launch] = []
        self.notices = Notices(self.inventory)
        self.tended_at = 0.0
        self.lives_with_head: Set[str] = set()
        self.just_launched: List[sdk.Node] = []
        self.deletions = Deletions(self.settings)
        self.earlier_deletions: List[Deletion] = []  # Other processes', as of the last survey.
        self.stand_ins: Dict[sdk.NodeId, Tuple[sdk.Node, Launch]] = {}
        self.removals: Dict[sdk.NodeId, Removal] = {}
        warn = partial(self.say_once, Level.warning)
        self.internal = Addresses("internal_ip", self.inventory, warn)
        self.external = Addresses("external_ip", self.inventory, warn)
        self.cleaning: Optional[Job[object]] = None
        self.shown: Dict[sdk.NodeId, sdk.Node] = {}  # As the host last saw them.
        self.all_listed_at: Optional[float] = None  # What was launched before we removed the head.

    def survey(self, *beginning: str) -> Tuple[Listing, Dict[str, Launch]]:
        """The nodes, and the launches that may yet add to them, but for those just `beginning`."""
        self.construct()
        # Before the listing, or a launch could end in between and be in neither.
        launches = {launch.token: launch for launch in self.ledger.read()}
        launches.update({token: replace(own.launch) for token, own in self.attempts.items()})
        deletions = self.deletions.read()
        listed_at = time.time()
        try:
            listing = self.inventory.list(sorted(launches.values(), key=lambda x: x.is_overdue))
        except sdk.Error as error:
            is_busy = any(own.launch.is_running for own in self.attempts.values())
            if is_busy and not isinstance(error, ProviderFailed):
                raise waiting(f"{self.driver.name}, which lists nothing during a launch") from None
            raise
        self.overdue = []
        for token, launch in [*launches.items()]:
            made = [node.id for node in listing.made_by(token)]
            if launch.is_overdue or launch.is_settled(len(made), listed_at):
                del launches[token]
                self.inventory.newcomers.add(
                    [x for x in listing.made_by(token) if x.id not in launch.delivered])
                if self.ledger.settle(launch, made, listed_at):
                    self.overdue.append(launch)
        self.notices.note(listing, [*beginning, *launches, *(x.token for x in self.overdue)])
        self.lives_with_head.update(x.tags[LIFE] for x in listing.heads() if LIFE in x.tags)
        self.deletions.drop_finished(deletions, listing.nodes)
        self.earlier_deletions = [x for x in deletions if x.name not in self.deletions.own]
        doomed = {id for deletion in deletions for id in deletion.among(listing.nodes)}
        leaving = doomed.union(self.removals)
        self.inventory.lost_heads.note(x for x in listing.heads() if x.id not in leaving)
        if listing.ids:
            self.inventory.sightings.note(listing.nodes.keys() - doomed, listing.anonymous)
        else:
            self.inventory.sightings.note_empty_listing()
        return listing, launches

    def list(self, filter: sdk.Tags) -> List[sdk.Node]:
        leaving = {id: x.nodes[id] for id, x in self.removals.items() if not x.is_over()}
        listing, launches = self.survey()
        for doubt in self._doubts(listing):
            self.say_once(doubt.level, f"{doubt.message}\n{doubt.hint}".strip())
        nodes = {
            id: node if id in self.removals else heeding_doom(node)
            for id, node in listing.nodes.items()
        }
        for deletion in self.earlier_deletions:
            deletion.mark(nodes)
        running = [node for node in nodes.values() if node.state == sdk.State.running]
        for addresses in self.internal, self.external:
            addresses.keep_only(running)
        for id, address in self.internal.of([x for x in running if x.id not in leaving]).items():
            nodes[id].internal_ip = address  # By it the head knows itself.
        for id, node in leaving.items():
            if is_same(nodes.get(id, node), node):
                nodes[id] = replace(node, state=sdk.State.terminating)
        self._forget_removals(nodes)
        before = self.stand_ins
        self.stand_ins = {
            node.id: (node, launch)
            for token, launch in launches.items()
            if token not in self.attempts
            for node in launch.stand_ins(len(listing.made_by(token)))
        }
        hidden = self.inventory.newcomers.missing_from({*listing.ids, *nodes})
        if not nodes and not launches and not hidden:
            self.bootstrapper.expire()
        self.shown.update(nodes)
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
        if self.all_listed_at and time.monotonic() < self.all_listed_at:
            # Keeps `down` looking. Only its own computer knows of an interrupted launch.
            reason = "a new node may not be listed yet (provider.listing_lag_s)"
            tags = {Tag.cluster: self.cluster.name, Tag.kind: "worker"}
            everything.append(sdk.Node("unlisted", sdk.State.terminating, reason, tags))
        return [node for node in everything if sdk.matches(node.tags, filter)]

    def _doubts(self, listing: Listing) -> List[Doubt]:
        return [*doubts_of(listing, self.inventory, self.overdue, self.notices)]

    def _require_certainty(self, listing: Listing) -> None:
        if grave := [x for x in self._doubts(listing) if x.fails_down]:
            message = "\n".join(doubt.message for doubt in grave)
            raise sdk.Error(Code.invalid, message, grave[0].hint)

    def _forget_removals(self, nodes: Dict[sdk.NodeId, sdk.Node]) -> None:
        for id, removal in [*self.removals.items()]:
            if removal.is_over() and not (id in nodes and is_same(nodes[id], removal.nodes[id])):
                del self.removals[id]
                if id in removal.errors:
                    problem = removal.errors[id].message
                    self.say_once(Level.warning, f"{id} is gone, but may have left something: "
                                  + problem)

    def addresses(self, ids: List[sdk.NodeId], kind: sdk.AddressKind) -> Dict[sdk.NodeId, str]:
        nodes = [self.inventory.last.nodes[id] for id in self._ours(ids)]
        return (self.internal if kind == sdk.AddressKind.internal else self.external).of(nodes)

    def _ours(self, ids: List[sdk.NodeId]) -> List[sdk.NodeId]:
        if not self.inventory.last.nodes.keys() >= set(ids):
            self.survey()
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
        """Raises `waiting` until the launch is settled. The host repeats it with the same token."""
        if request.token not in self.attempts:
            if made := self._begin(request):
                return self._launched(made, [])
        attempt = self.attempts[request.token]
        if attempt.launch.has_returned:
            listing, launches = self.survey()
            if request.token not in launches:
                del self.attempts[request.token]
                return self._conclude(attempt, listing)
        if time.monotonic() - attempt.began > self.settings.boot_timeout_s:
            del self.attempts[request.token]  # From now on it has stand-ins.
            raise sdk.Error(
                Code.invalid,
                f"{self.driver.name} has not finished a launch in {self.settings.boot_timeout_s} s",
                "raise boot_timeout_s if it needs longer; `status` shows what comes of it",
            )
        if time.monotonic() - max(self.tended_at, attempt.began) > TEND_EVERY_S:
            with suppress(sdk.Error):
                self._tend_notices()
        if attempt.error:
            raise waiting(f"any nodes of a launch that failed: {attempt.error}")
        raise waiting(f"{self.driver.name} to create nodes of type {request.node_type}")

    def _begin(self, request: sdk.LaunchRequest) -> List[sdk.Node]:
        """Returns what an earlier instance of the bridge made of this request, if anything."""
        self.preview([request])
        self.all_listed_at = None  # The head was only being replaced.
        listing, launches = self.survey()
        if request.token in launches:
            raise sdk.Error(Code.unavailable, "a launch was interrupted, and may still go on")
        if made := listing.made_by(request.token):
            return made
        # The new node may need the old one's name or room.
        if any(x.is_running and not x.has_returned for x in self.earlier_deletions):
            raise waiting(f"{self.driver.name} to finish an earlier command's deletion")
        is_for_workers = request.tags.get(Tag.kind) != "head"
        # Only Ray's autoscaler asks, and that launches no head.
        if is_for_workers and not self.driver.is_safe_to_scale():
            raise waiting(f"{self.driver.name} to say that it is safe to scale")

        def create() -> object:
            made = self.create(request)
            self.driver.call_if_any("post_process")
            return made

        self.inventory.notes.make_room()
        tags = {**request.tags, Tag.token: request.token}
        request = replace(request, tags=tags)
        launch = Launch(request.token, tags, request.count, listing.ids,
                        section=self.settings.section_digest)
        try:
            if is_for_workers:
                self._announce(request)
            self.attempts[request.token] = Attempt(self.ledger, launch, create)
        except sdk.Error:
            self.notices.close(request.token)
            raise
        self.attempts[request.token].job.wait(1)
        return []

    def _announce(self, request: sdk.LaunchRequest) -> None:
        """The host may have lost its lock by now. We tag the head and then look at it, and so does
        whoever deletes it. So at least one of us sees the other's tag."""
        is_posted = self.notices.post(request.token, request.count)
        life = request.tags.get(LIFE)
        heads = map(heeding_doom, self.survey(request.token)[0].heads())
        if life in self.lives_with_head and all(head.tags.get(LIFE) != life for head in heads):
            raise sdk.Error(Code.invalid, "the head has gone, so no worker was launched for it",
                            "see `clusterhost status`")
        if not is_posted:
            self.say_once(
                Level.warning,
                f"{self.driver.name} did not take the head's tag {LAUNCHING}, so other computers "
                "cannot see this launch\nif you interrupt it, run `down` on this computer",
            )

    def _conclude(self, attempt: Attempt, listing: Listing) -> sdk.Launched:
        launch, error = attempt.launch, attempt.error
        made = listing.made_by(launch.token)
        if len(made) >= launch.expected() or launch.is_refused:
            self.notices.close(launch.token)
        if len(made) >= launch.count:
            if error:
                self.context.log(Level.warning, f"the nodes were made, although {error}")
            return self._launched(made, [])
        failure = shortfall_of(attempt, listing, self.driver)
        if not made:
            raise sdk.Error.of(failure)
        return self._launched(made, [failure])

    def finish(self) -> None:
        """Sees through the launches that the host has left, since their nodes may be gone again
        before it next looks."""
        deadline = time.monotonic() + self.settings.boot_timeout_s
        while self.attempts and time.monotonic() < deadline:
            running = [x.job for x in self.attempts.values() if x.launch.is_running]
            running[0].wait(TEND_EVERY_S) if running else time.sleep(0.5)
            try:
                launches = self._tend_notices()
            except sdk.Error:
                if running:
                    continue
                break
            self.attempts = {token: x for token, x in self.attempts.items() if token in launches}
        super().finish()

    def _tend_notices(self) -> Dict[str, Launch]:
        self.tended_at = time.monotonic()
        launches = self.survey()[1]
        self.notices.update_heads()
        return launches

    def _launched(self, nodes: List[sdk.Node], failures: List[sdk.Failure]) -> sdk.Launched:
        self.shown.update({node.id: node for node in nodes})
        self.just_launched += nodes
        return sdk.Launched(nodes, failures=failures)

    def terminate(self, ids: List[sdk.NodeId]) -> sdk.Failures:
        failures = {id: self._cannot_withdraw(id) for id in ids if id in self.stand_ins}
        ids = [id for id in ids if id not in failures]
        failures.update(self._remove([id for id in ids if self._is_to_be_asked(id)]))
        removals = {id: self.removals[id] for id in ids if id in self.removals}
        deadline = time.monotonic() + 1
        for removal in removals.values():
            if not removal.is_accepted.wait(max(deadline - time.monotonic(), 0)):
                raise waiting(f"{self.driver.name} to terminate nodes")
        errors = {id: x.errors[id] for id, x in removals.items() if id in x.errors}
        left = self.survey()[0].nodes if errors else {}  # Many raise for a node that is gone.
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
        listing = self.survey()[0]
        hidden = self.inventory.newcomers.missing_from(listing.ids).keys() & ids
        put_off = dict.fromkeys(hidden, sdk.Failure(Code.not_found, "it is not listed just now"))
        if not listing.ids and (set(ids) - hidden).intersection(self.inventory.sightings.ids()):
            self._require_certainty(listing)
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
        if is_last and (failure := self._why_head_stays(ids) or self._doom(heads, ids)):
            return dict.fromkeys(ids, failure)
        if self._stops_nodes():
            self.say_once(
                Level.warning,
                f"{self.driver.name} only stops nodes, and their disks still cost money\n"
                + KEEP_NO_DISKS,
            )
        if not is_last:  # Once these are gone, nothing else shows that their launch has delivered.
            self.notices.update_heads()
        if (is_last or not listing.heads()) and self.all_listed_at is None:
            self.all_listed_at = time.monotonic() + self.settings.section.get("listing_lag_s", 0)
        removal = Removal(self.driver, self.inventory, self.deletions, nodes, listing.asked_at)
        self.removals.update(dict.fromkeys(removal.nodes, removal))
        return put_off

    def _doom(self, heads: List[sdk.Node], ids: List[sdk.NodeId]) -> Optional[sdk.Failure]:
        """The other half of `_announce`. Returns why the head stays after all."""
        self.inventory.offer_tags({head.id: {DOOMED: doom_of(head.tags)} for head in heads})
        is_going = False
        try:
            self.survey()
            failure = self._why_head_stays(ids)
            is_going = failure is None
            return failure
        finally:
            if not is_going:
                self.inventory.offer_tags({head.id: {DOOMED: "no"} for head in heads})

    def _why_head_stays(self, ids: List[sdk.NodeId]) -> Optional[sdk.Failure]:
        """It stays for as long as nothing else would remember that workers may come."""
        if self.settings.on_head:
            # A head that the host has vacated is of no use, and cannot tell when it is idle again.
            is_vacated = self.settings.reuses_machines or self.cluster.file.get("stop_commands")
            if self.notices.open() and is_vacated:
                raise waiting("workers that may still come, before the head goes")
            if self.notices.open():
                return sdk.Failure(Code.invalid, "workers may still come, so the head stays")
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

    def _cannot_withdraw(self, id: sdk.NodeId) -> sdk.Failure:
        launch = self.stand_ins[id][1]
        if not launch.was_killed:
            self.say_once(Level.info, "waiting for an earlier launch, to remove what it makes")
            return sdk.Failure(Code.not_found, "its launch has not delivered it yet")
        return sdk.Failure(
            Code.invalid,
            "its launch was cut short, and may still deliver it",
            f"run the command again after {clock(launch.until)}"
            f"; or, if the provider has no such order, delete {self.ledger.path(launch.token)}",
        )

    def _stops_nodes(self) -> bool:
        return getattr(self.driver.provider, "cache_stopped_nodes", False) is True

    def cleanup(self, request: sdk.CleanupRequest) -> None:
        if self.cleaning is None:
            listing, launches = self.survey()
            if listing.nodes or launches:
                return
            self._require_certainty(listing)
            work = partial(self.driver.call_if_any, "cleanup_cluster_resources")
            self.cleaning = Job(work, must_finish=True)
        if not self.cleaning.wait(2):
            raise waiting(f"{self.driver.name}.cleanup_cluster_resources")
        job, self.cleaning = self.cleaning, None
        job.result()
        if request.purge and self._stops_nodes():
            raise sdk.Error(
                Code.invalid,
                f"cannot purge: {self.driver.name} stops nodes, and does not list stopped ones",
                "remove any at the provider; " + KEEP_NO_DISKS,
            )
