"""Where the tasks of a pass run: on dask's threads here, or on a cluster."""

from __future__ import annotations

import itertools
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from dask import base, threaded
from dask.delayed import Delayed
from dask.system import CPU_COUNT

from geochange.config.schema import Compute
from geochange.cube.loader import OpenFiles
from geochange.cube.rims import Rims
from geochange.engine.progress import Observer
from geochange.engine.tasks import Item, Pass, Result, single_threaded
from geochange.errors import GeochangeError


class Runner(Protocol):
    @property
    def threads(self) -> int: ...

    @property
    def is_local(self) -> bool: ...

    def run(self, work: Pass[Item, Result], consume: Callable[[Result], Any]) -> None:
        """Hand each task's result to `consume`, here, one at a time and in any order."""

    def stop(self) -> None:
        """Make every `run`, in any thread, raise instead of waiting for more results."""


@dataclass(frozen=True)
class Threads:
    threads: int
    is_local: bool = True
    _stopped: threading.Event = field(default_factory=threading.Event)

    def run(self, work: Pass[Item, Result], consume: Callable[[Result], Any]) -> None:
        turn = threading.Lock()

        def in_turn(result: Result) -> None:
            if self._stopped.is_set():
                raise GeochangeError("The job was stopped.")
            with turn:
                consume(result)

        with OpenFiles(None if work.sparse else Rims()) as files:
            self.compute(list(work.tasks(files, in_turn)))

    def compute(self, tasks: Sequence[Delayed], on_failure: Callable[[], None] = lambda: None) -> Any:
        # Leaving the pool waits for running tasks, so that none is still writing when a failed job cleans up.
        with single_threaded, ThreadPoolExecutor(self.threads) as pool:
            try:
                # Naming the scheduler by a string would import all of distributed.
                return base.compute(*tasks, scheduler=threaded.get, pool=pool, optimize_graph=False)
            except BaseException:
                on_failure()
                raise

    def stop(self) -> None:
        self._stopped.set()


@dataclass(frozen=True)
class Watched:
    """A runner that reports its progress."""

    runner: Runner
    observer: Observer

    @property
    def threads(self) -> int:
        return self.runner.threads

    @property
    def is_local(self) -> bool:
        return self.runner.is_local

    def run(self, work: Pass[Item, Result], consume: Callable[[Result], Any]) -> None:
        done = itertools.count(1)

        def counted(result: Result) -> None:
            consume(result)
            self.observer.advanced(work.name, next(done), len(work.items))

        self.observer.advanced(work.name, 0, len(work.items))
        self.runner.run(work, counted)

    def stop(self) -> None:
        self.runner.stop()


@contextmanager
def open_runner(compute: Compute, observer: Observer) -> Iterator[Runner]:
    """The cluster that `compute` names, or else that of the active `Client`, or else local threads."""
    if compute.scheduler or "distributed" in sys.modules:
        from geochange.engine.cluster import open_cluster

        with open_cluster(compute.scheduler, observer) as cluster:
            yield cluster or Threads(compute.workers or CPU_COUNT)
    else:
        yield Threads(compute.workers or CPU_COUNT)
