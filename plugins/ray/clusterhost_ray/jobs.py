"""Threads for a provider's calls, which may block for minutes or for ever."""

import os
import threading
import time
from concurrent import futures
from typing import Any, Callable, Dict, Generic, List, Optional, TypeVar

import clusterhost_sdk as sdk

T = TypeVar("T")
LONGEST_S = 3 * 3600  # After which even a launch or a deletion is given up.
DAEMONS_S = 30  # A daemon thread may be one that never ends.


def waiting(what: str) -> sdk.Error:
    """Makes the host show progress and call again."""
    return sdk.Error(
        sdk.Code.unavailable, f"waiting for {what}", retry_after_ms=100,
        max_tries=LONGEST_S // 2, waiting=True,
    )


def call_limit() -> float:
    """Somewhat less than the host allows a call, so that we can name what does not answer."""
    try:
        allowed = float(os.environ["CLUSTERHOST_PLUGIN_TIMEOUT"])
    except (KeyError, ValueError):
        allowed = 0
    return 0.75 * (min(allowed, 86400) if allowed > 0 else 120)


class Job(Generic[T]):
    """Work in a thread of its own. The process does not end before one that `must_finish`."""

    _unfinished: List["Job[Any]"] = []

    def __init__(self, work: Callable[[], T], must_finish: bool = False) -> None:
        self._future: "futures.Future[T]" = futures.Future()
        if must_finish:
            Job._unfinished = [self, *(job for job in Job._unfinished if not job.wait(0))]
        threading.Thread(target=self._run, args=[work]).start()

    def _run(self, work: Callable[[], T]) -> None:
        try:
            self._future.set_result(work())
        except BaseException as error:
            self._future.set_exception(error)

    def wait(self, seconds: float) -> bool:
        """True once it has ended."""
        return bool(futures.wait([self._future], max(seconds, 0)).done)

    def has_failed(self) -> bool:
        return self._future.exception() is not None

    def result(self) -> T:
        return self._future.result()

    @staticmethod
    def finish_all() -> None:
        deadline = time.monotonic() + LONGEST_S
        for job in Job._unfinished:
            job.wait(deadline - time.monotonic())


def start_all(work: Dict[str, Callable[[], T]]) -> Dict[str, Job[T]]:
    """In turn while they are quick, since not every provider is as thread-safe as Ray demands."""
    jobs = {}
    is_quick = True
    for key, one in work.items():
        jobs[key] = Job(one)
        is_quick = is_quick and jobs[key].wait(0.25)
    return jobs


class Background:
    """The threads and futures that a provider starts within a `with`, and leaves running."""

    def __init__(self) -> None:
        self.threads: List[threading.Thread] = []
        self.futures: List["futures.Future[Any]"] = []
        self.errors: List[BaseException] = []

    def __enter__(self) -> "Background":
        _assign(threading.current_thread(), self)
        return self

    def __exit__(self, *exception: object) -> None:
        _assign(threading.current_thread(), None)

    def wait(self) -> Optional[BaseException]:
        """Returns the first exception that any of it raised."""
        deadline = time.monotonic() + DAEMONS_S
        for thread in self.threads:  # The list grows if they start more.
            thread.join(max(deadline - time.monotonic(), 0) if thread.daemon else None)
        errors = [future.exception() for future in self.futures if not future.cancelled()]
        return next((error for error in [*self.errors, *errors] if error), None)


def _assign(thread: threading.Thread, background: Optional[Background]) -> None:
    setattr(thread, "clusterhost_background", background)


def _background() -> Optional[Background]:
    return getattr(threading.current_thread(), "clusterhost_background", None)


def follow_background_work() -> None:
    """Python cannot tell who started a thread, so the ways to start one are wrapped."""
    start, submit = threading.Thread.start, futures.ThreadPoolExecutor.submit
    report = threading.excepthook

    def followed_start(thread: threading.Thread) -> None:
        background = _background()
        _assign(thread, background)
        start(thread)
        if background:
            background.threads.append(thread)

    def followed_submit(*args: Any, **keywords: Any) -> Any:
        background = _background()
        _assign(threading.current_thread(), None)  # A pool's own threads never end.
        try:
            future = submit(*args, **keywords)
        finally:
            _assign(threading.current_thread(), background)
        if background:
            background.futures.append(future)
        return future

    def followed_report(failure: Any) -> None:
        if background := _background():
            background.errors.append(failure.exc_value)
        report(failure)

    setattr(threading.Thread, "start", followed_start)
    setattr(futures.ThreadPoolExecutor, "submit", followed_submit)
    threading.excepthook = followed_report
