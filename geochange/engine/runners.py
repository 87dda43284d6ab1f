"""Where the tasks of a pass run: on dask's threads here, or on a cluster."""

from __future__ import annotations

import copy
import itertools
import sys
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from dask import local, threaded
from dask.system import CPU_COUNT

from geochange.config.schema import Compute
from geochange.cube.pieces import Piece, Pieces
from geochange.engine.pools import borrowed_pool
from geochange.engine.progress import Observer
from geochange.engine.scratch import Scratch, has_room
from geochange.engine.tasks import CUT, Graph, Task, Work, kept_here, single_threaded
from geochange.errors import GeochangeError
from geochange.sources.gdal import more_block_cache

Consume = Callable[[Any], Any]

_LEAST_REMOTE_THREADS = 6  # tasks that read from a server mostly wait
_ARRAY_CACHE_BYTES = 16 << 20  # an array may read any kind of file through GDAL


class Runner(ABC):
    """The one block loop. `block_bytes` is how much of the inputs suits one task."""

    block_bytes: int

    def __init__(self, observer: Observer | None = None) -> None:
        self.observer, self._stopped = observer or Observer(), threading.Event()

    @property
    @abstractmethod
    def threads(self) -> int: ...

    def run(self, name: str, tasks: Sequence[Task], consume: Consume, *, bulky: bool = False) -> None:
        """Hand each task's facts to `consume`, here, one at a time and in any order. `bulky` ones must not pile up."""
        done = itertools.count(1)

        def counted(facts: Any) -> None:
            self._refuse_stopped()
            consume(facts)
            self.observer.advanced(name, next(done), len(tasks))

        self.observer.advanced(name, 0, len(tasks))
        self._run(tasks, counted, bulky)

    @abstractmethod
    def _run(self, tasks: Sequence[Task], consume: Consume, bulky: bool) -> None: ...

    def unwatched(self) -> Self:
        """The same runner, without reports of its progress."""
        quiet = copy.copy(self)
        quiet.observer = Observer()
        return quiet

    def stop(self) -> None:
        """Make every `run`, in any thread, raise instead of waiting for more results."""
        self._stopped.set()

    def _refuse_stopped(self) -> None:
        if self._stopped.is_set():
            raise GeochangeError("The job was stopped.")


class Threads(Runner):
    """Blocks are taken row by row. What waits for the next row, or for the next pass, waits in a scratch file."""

    block_bytes = 24 << 20

    def __init__(self, threads: int | None = None, observer: Observer | None = None) -> None:
        super().__init__(observer)
        self._threads = threads or CPU_COUNT

    @property
    def threads(self) -> int:
        return self._threads

    def _run(self, tasks: Sequence[Task], consume: Consume, bulky: bool) -> None:
        # Each kind of result has files of its own, so that a lasting one holds up the room of no other.
        turn, for_later, for_now = threading.Lock(), defaultdict[str, Scratch](Scratch), Scratch()

        def wrap(task: Task) -> Work:
            def work(*needs: Any) -> Pieces:
                result = task.work(*needs)
                loans.repay(task)
                if task.keep and can_keep:
                    task.kept = for_later[task.name].hold(Pieces(result.pieces))
                if task in wanted:  # here, since each further task costs the threads a wait for one another
                    with turn:
                        consume(result.facts)
                if task not in needed:
                    return Pieces()
                return for_now.hold(result) if task.name == CUT or task.waits else result

            return work

        def in_order(_graph: Any, state: dict[str, Any]) -> None:
            """dask's own order may follow a column or a diagonal, and hold whole blocks all along it."""
            positions = {key: position for position, key in enumerate(graph.dask)}
            state["ready"].sort(key=positions.__getitem__, reverse=True)

        wanted, loans = set(tasks), _Loans()
        graph = Graph(lambda task: None if task in wanted else loans.lend(task), wrap)
        for task in tasks:
            graph.add(task)
        needed = {need for task in graph.keys for need in task.needs if isinstance(need, Task)}
        loans.count(graph.keys)
        keys = [graph.keys[task] for task in tasks if task not in needed]
        can_keep = has_room(sum(task.keep for task in graph.keys))
        rasters = {raster for task in graph.keys for raster in task.reads}
        threads = max(self.threads, _LEAST_REMOTE_THREADS * any(raster.is_remote for raster in rasters))
        cache = threads * _ARRAY_CACHE_BYTES * any(not raster.files for raster in rasters)
        callbacks: Any = [(None, in_order, None, None, None)]
        with single_threaded, more_block_cache(cache), borrowed_pool(threads) as pool:
            if threads > 1:
                threaded.get(graph.dask, keys, pool=pool, callbacks=callbacks)
            else:
                local.get_sync(graph.dask, keys, callbacks=callbacks)
        graph.dask.clear()  # it is in a cycle with `in_order`, and would keep the scratch files until a collection


class _Loans:
    """The kept results that a pass uses. One that is no longer to be kept is dropped after its last use."""

    def __init__(self) -> None:
        self._lent, self._users = dict[Task, list[Piece]](), dict[Task, set[Task]]()

    def lend(self, task: Task) -> Pieces | None:
        return (kept := kept_here(task)) and Pieces(self._lent.setdefault(task, [*kept.pieces]))

    def count(self, tasks: Iterable[Task]) -> None:
        for task in tasks:
            for need in task.needs:
                if isinstance(need, Task) and need in self._lent and not need.keep:
                    self._users.setdefault(need, set()).add(task)
                    need.kept = None

    def repay(self, task: Task) -> None:
        for need in task.needs:
            if isinstance(need, Task) and (users := self._users.get(need)):
                users.discard(task)
                if not users:
                    self._lent[need].clear()


@contextmanager
def open_runner(compute: Compute, observer: Observer | None = None) -> Iterator[Runner]:
    """The cluster that `compute` names, or else that of the active `Client`, or else local threads."""
    here = Threads(compute.workers, observer)
    if compute.scheduler or "distributed" in sys.modules:
        from geochange.engine.cluster import open_cluster

        with open_cluster(compute.scheduler, here) as cluster:
            yield cluster or here
    else:
        yield here
