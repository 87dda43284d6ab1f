"""One thread for the work that takes the whole scene. It gives way to the page's requests, and to newer work."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from geochange.errors import GeochangeError
from geochange.workflow.faults import explained

_LONGEST_WAIT = 20.0  # seconds for which the page's question after news is held
_REPORT_EVERY = 0.4


class Superseded(GeochangeError):
    """The work in hand is no longer wanted."""


class Background:
    """Calls `work` once after each `wake`. `revision` rises with anything that the page should hear of."""

    def __init__(self, work: Callable[[], None]) -> None:
        self._work, self._change = work, threading.Condition()
        self._thread = threading.Thread(target=self._loop, daemon=True)
        self._urgent, self._is_due, self._is_closed, self._reported = 0, True, False, 0.0
        self.revision, self.error = 0, ""
        self.progress: tuple[str, float] | None = None

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        with self._change:
            self._is_due = True
            self.announce()

    def close(self) -> None:
        """Waits, so that a run that is stopped has removed its drafts."""
        with self._change:
            self._is_closed = True
            self.announce()
        if self._thread.is_alive():
            self._thread.join()

    def announce(self) -> None:
        with self._change:
            self.revision += 1
            self._change.notify_all()

    def wait_for_news(self, known: int) -> None:
        with self._change:
            self._change.wait_for(lambda: self.revision != known, _LONGEST_WAIT)

    @contextmanager
    def held_back(self) -> Iterator[None]:
        """While the page waits for something, it has all the cores."""
        with self._change:
            self._urgent += 1
        try:
            yield
        finally:
            with self._change:
                self._urgent -= 1
                self._change.notify_all()

    def proceed(self, doing: str, share: float, *, gives_way: bool = True) -> None:
        with self._change:
            self._change.wait_for(lambda: not (self._urgent and gives_way) or self._is_closed or self._is_due)
            if self._is_closed or (self._is_due and gives_way):
                raise Superseded
            self.progress = doing, share
            if time.monotonic() - self._reported > _REPORT_EVERY:
                self._reported = time.monotonic()
                self.announce()

    def _loop(self) -> None:
        while True:
            with self._change:
                self._change.wait_for(lambda: self._is_due or self._is_closed)
                if self._is_closed:
                    return
                self._is_due, self.error = False, ""
            try:
                with suppress(Superseded), explained():
                    self._work()
            except GeochangeError as error:
                self.error = str(error)
            self.progress = None
            self.announce()
