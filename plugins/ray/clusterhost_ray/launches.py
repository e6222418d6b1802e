"""The launches whose outcome is not known yet, for every process on this computer to see.

`create_node` may block for minutes, return nothing, or fail after it has made some nodes, and it
knows no tokens. So each is written down before it is called, and stays so until it is settled.
"""

import fcntl
import os
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Callable, List, Optional

import clusterhost_sdk as sdk

from . import store
from .driver import class_names
from .jobs import Background, Job
from .settings import Settings


def clock(when: float) -> str:
    return time.strftime("%H:%M:%S", time.localtime(when))


@dataclass
class Launch:
    token: str
    tags: sdk.Tags
    count: int
    before: List[sdk.NodeId]  # Every id that was listed when it began.
    ids: List[sdk.NodeId] = field(default_factory=list)  # Those that `create_node` returned.
    has_returned: bool = False
    until: float = 0  # When its nodes are no longer expected. 0 while that is not known.
    is_running: bool = True
    was_killed: bool = False
    is_refused: bool = False  # The provider has said that no more will come.
    is_overdue: bool = False  # Nobody waits for it any more, but nobody has refused it either.
    delivered: List[sdk.NodeId] = field(default_factory=list)  # Kept once it is overdue.
    section: str = ""  # A digest of the provider section.

    def expected(self) -> int:
        return len(self.ids) or self.count

    def is_settled(self, made: int, listed_at: float) -> bool:
        if made >= self.expected():
            return self.has_returned or not self.is_running
        return not self.is_running and listed_at >= self.until

    def missing(self) -> int:
        return self.expected() - len(self.delivered)

    def stand_ins(self, made: int) -> List[sdk.Node]:
        """Hold the place of the nodes to come, so that `up` and `down` wait for them."""
        missing = self.expected() - made
        if self.was_killed:
            reason = f"its launch was cut short, and may still deliver it until {clock(self.until)}"
        else:
            reason = "an earlier command's launch has not delivered it yet"
        if missing <= 0:  # Only `down` need wait for the call to end.
            return [self._stand_in(0, sdk.State.terminating, "its launch has yet to return")]
        return [self._stand_in(n + 1, sdk.State.pending, reason) for n in range(missing)]

    def _stand_in(self, number: int, state: sdk.State, reason: str) -> sdk.Node:
        # With the token, the host would take it for what the launch has made.
        tags = {key: value for key, value in self.tags.items() if key != sdk.Tag.token}
        return sdk.Node(f"launch-{self.token[:8]}-{number}", state, reason, tags)


class Ledger:
    """A launch is a JSON file, and a second file that is locked for as long as it runs."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        # Not by the whole provider section, so that an edit of that hides no launch.
        self.dir = settings.state_dir(*settings.service) / "launches"

    def may_be_elsewhere(self, launch: Launch) -> bool:
        """Another provider section may lead to another place, where its ids are other nodes'."""
        return launch.section not in ("", self.settings.section_digest)

    def path(self, token: str) -> Path:
        return self.dir / f"{token}.json"

    def read(self) -> List[Launch]:
        launches = []
        for path in sorted(self.dir.glob("*.json")):
            with suppress(FileNotFoundError, TypeError), open(path.with_suffix(".lock")) as lock:
                is_running = store.is_held(lock.fileno())
                launch = Launch(**store.load(path))
                launch.is_running = is_running
                if not is_running and not launch.until:
                    last_alive = os.fstat(lock.fileno()).st_mtime
                    launch.was_killed = True
                    launch.until = last_alive + self.settings.boot_timeout_s
                launches.append(launch)
        return launches

    def settle(self, launch: Launch, made: List[sdk.NodeId], listed_at: float) -> bool:
        """Forgets it, unless nodes may still come of it. True if they may."""
        before = replace(launch)
        launch.is_overdue, launch.delivered = True, sorted({*launch.delivered, *made})
        is_old = launch.was_killed or listed_at > launch.until + self.settings.boot_timeout_s
        if launch.missing() <= 0 or launch.is_refused or is_old:
            # Where it was sent, it may be all that tells whose its nodes are.
            if launch.missing() <= 0 or not launch.ids or not self.may_be_elsewhere(launch):
                store.remove(self.path(launch.token))
            return False
        if launch != before:
            with suppress(sdk.Error):
                store.save(self.path(launch.token), asdict(launch))
        return True


class Attempt:
    """A launch that this process carries out, to its end even if the command is killed."""

    def __init__(self, ledger: Ledger, launch: Launch, create: Callable[[], object]) -> None:
        self.launch = launch
        self.began = time.monotonic()
        self.error: Optional[BaseException] = None
        self._path = ledger.path(launch.token)
        self._settings = ledger.settings
        try:
            ledger.dir.mkdir(parents=True, exist_ok=True)
            self._lock = open(self._path.with_suffix(".lock"), "w")
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        except OSError as error:
            raise store.cannot_write(self._path, error) from None
        store.save(self._path, asdict(launch))
        self.job = Job(lambda: self._supervise(create), must_finish=True)

    def _supervise(self, create: Callable[[], object]) -> None:
        with self._lock:
            work = Job(lambda: self._create(create))
            while not work.wait(5):
                with suppress(OSError):
                    os.utime(self._lock.fileno())  # Should we be killed, this tells when.
            cause = getattr(self.error, "cause", self.error)
            has_no_room = "NodeLaunchException" in class_names(cause)
            # The coordinator has handed out whatever hosts were free by the time that it answers.
            self.launch.is_refused = has_no_room or (self._settings.is_coordinator and not cause)
            # Of several nodes, it may have made some before it ran out of room.
            made_none = has_no_room and self.launch.count == 1
            lag_s = 0 if made_none else self._settings.listing_lag_s
            self.launch.until = time.time() + lag_s
            self._save()
        self.launch.is_running = False

    def _create(self, create: Callable[[], object]) -> None:
        with Background() as background:
            try:
                made = create()
                self.launch.ids = [str(id) for id in made] if isinstance(made, dict) else []
            except BaseException as error:
                self.error = error
        self.launch.has_returned = True
        self._save()
        late_error = background.wait()
        self.error = self.error or late_error

    def _save(self) -> None:
        with suppress(sdk.Error):  # Others then take it for cut short, which is the safe side.
            if self._path.exists():
                store.save(self._path, asdict(self.launch))
