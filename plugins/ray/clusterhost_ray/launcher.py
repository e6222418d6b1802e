"""Carries out the host's launches, and tells other computers of them."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Dict, List

import clusterhost_sdk as sdk
from clusterhost_sdk import Code, Level, Tag

from .base import BaseAdapter
from .deletions import LIFE, heeding_doom
from .inventory import Listing
from .jobs import waiting
from .launches import Attempt, Launch
from .notices import LAUNCHING
from .shortfall import shortfall_of
from .survey import Survey

TEND_EVERY_S = 3  # How often a launch makes sure that the head has its notice.


class Launcher:
    def __init__(self, adapter: BaseAdapter, survey: Survey) -> None:
        self.adapter, self.settings, self.driver = adapter, adapter.settings, adapter.driver
        self.survey, self.notices, self.attempts = survey, survey.notices, survey.attempts
        self.tended_at = 0.0

    def launch(self, request: sdk.LaunchRequest) -> sdk.Launched:
        """Raises `waiting` until the launch is settled. The host repeats it with the same token."""
        if request.token not in self.attempts:
            if made := self._begin(request):
                return sdk.Launched(made)
        attempt = self.attempts[request.token]
        if attempt.launch.has_returned:
            listing, launches = self.survey.take()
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
        self.adapter.preview([request])
        listing, launches = self.survey.take()
        if request.token in launches:
            raise sdk.Error(Code.unavailable, "a launch was interrupted, and may still go on")
        if made := listing.made_by(request.token):
            return made
        # The new node may need the old one's name or room.
        if any(x.is_running and not x.has_returned for x in self.survey.earlier_deletions):
            raise waiting(f"{self.driver.name} to finish an earlier command's deletion")
        is_for_workers = request.tags.get(Tag.kind) != "head"
        # Only Ray's autoscaler asks, and that launches no head.
        if is_for_workers and not self.driver.is_safe_to_scale():
            raise waiting(f"{self.driver.name} to say that it is safe to scale")

        def create() -> object:
            made = self.adapter.create(request)
            self.driver.call_if_any("post_process")
            return made

        self.survey.inventory.notes.make_room()
        tags = {**request.tags, Tag.token: request.token}
        request = replace(request, tags=tags)
        launch = Launch(request.token, tags, request.count, listing.ids,
                        section=self.settings.section_digest)
        try:
            if is_for_workers:
                self._announce(request)
            self.attempts[request.token] = Attempt(self.survey.ledger, launch, create)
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
        heads = map(heeding_doom, self.survey.take(request.token)[0].heads())
        if life in self.survey.lives_with_head and all(x.tags.get(LIFE) != life for x in heads):
            raise sdk.Error(Code.invalid, "the head has gone, so no worker was launched for it",
                            "see `clusterhost status`")
        if not is_posted:
            self.adapter.say_once(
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
                self.adapter.context.log(Level.warning, f"the nodes were made, although {error}")
            return sdk.Launched(made)
        failure = shortfall_of(attempt, listing, self.driver)
        if not made:
            raise sdk.Error.of(failure)
        return sdk.Launched(made, failures=[failure])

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
            for token in self.attempts.keys() - launches.keys():
                del self.attempts[token]

    def _tend_notices(self) -> Dict[str, Launch]:
        self.tended_at = time.monotonic()
        launches = self.survey.take()[1]
        self.notices.update_heads()
        return launches
