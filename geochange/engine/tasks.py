"""Tasks, and the dask graph that is made of them. The same ones serve files and arrays, threads and clusters."""

from __future__ import annotations

import functools
import threading
import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import cv2
from dask.core import get_dependencies
from dask.task_spec import TaskRef
from threadpoolctl import ThreadpoolController

from geochange import version
from geochange.allocator import keep_freed_memory
from geochange.cube.pieces import Pieces
from geochange.errors import ClusterError, GeochangeError
from geochange.grid import Window
from geochange.sources.gdal import small_block_cache
from geochange.sources.raster import Raster
from geochange.sources.reading import handles

Key = tuple[str, int]
Work = Callable[..., Pieces]

CUT = "cut"
_LEAST_CACHE_BYTES = 6 << 20  # a GeoTIFF needs none, and one that fits in the processor's own is the quickest


@dataclass(eq=False, repr=False)
class Task:
    """`work`, called with the result of each of `needs`. A need is a task, or a `dask.delayed` chunk of an array.

    If `keep` gives its size in bytes, the runner leaves the result in `kept` for later passes: as pieces in a scratch
    file, or as a future on a worker. That only saves time. Wherever it is out of reach, the task runs again.
    """

    name: str
    work: Work
    needs: Sequence[Any] = ()
    keep: int = 0
    reads: Sequence[Raster] = ()  # the inputs that it decodes, if any
    kept: Any = None
    waits: bool = False  # for many others, so that on threads its result is put aside in scratch

    def cut(self, wanted: Sequence[tuple[Hashable, Window]]) -> Task:
        """A task that gives those parts of this one's pieces. Kept here, they are read in part as it is."""
        return self if isinstance(self.kept, Pieces) else Task(CUT, methodcaller("cut", wanted), [self])


def kept_here(task: Task) -> Pieces | None:
    return task.kept if isinstance(task.kept, Pieces) else None


class Graph:
    """A dask graph, in `dask`, whose keys are in the order in which the work is best done.

    `found` gives a task's result if it is within reach, and `wrap` the function that runs it otherwise.
    """

    def __init__(
        self, found: Callable[[Task], Any] = kept_here, wrap: Callable[[Task], Work] = lambda task: task.work
    ) -> None:
        self._found, self._wrap, self._token = found, wrap, uuid.uuid4().hex
        self.dask: dict[Any, Any] = {}
        self.keys: dict[Task, Key] = {}  # of the tasks that have to run

    def add(self, task: Any) -> Any:
        """Add a task and all that it needs. Returns what stands for its result as an argument of another."""
        if not isinstance(task, Task):
            self.dask |= culled(task.dask, [task.key])
            return TaskRef(task.key)  # that of a persisted chunk is known only to the scheduler
        if (result := self._found(task)) is not None:
            return result
        if task not in self.keys:
            needs = [self.add(need) for need in task.needs]
            self.keys[task] = key = f"{task.name}-{self._token}", len(self.dask)
            self.dask[key] = (_Call(self._wrap(task)), *needs)
        return self.keys[task]

    def then(self, task: Task, use: Callable[[Pieces], Any], key: Any = None) -> Any:
        """Add a task and a function of its result. Returns the key of that."""
        result = self.add(task)
        key = key or (f"{task.name}-facts-{self._token}", len(self.dask))
        self.dask[key] = use, result
        return key


def culled(graph: Mapping[Any, Any], keys: Sequence[Any]) -> dict[Any, Any]:
    """Only what `keys` need. Unlike dask's own, it bears futures, whose keys are not in the graph."""
    needed, unseen = {}, list(keys)
    while unseen:
        if (key := unseen.pop()) not in needed and key in graph:
            needed[key] = graph[key]
            unseen += get_dependencies(graph, key)
    return needed


class _Call:
    def __init__(self, work: Work) -> None:
        self._work, self._version = work, version.VERSION

    def __call__(self, *needs: Any) -> Pieces:
        if self._version != version.VERSION:  # a worker that joined after the cluster was checked
            raise ClusterError(f"A worker has geochange {version.VERSION}, not {self._version}. Install the same one.")
        keep_freed_memory()  # on a worker, dask has it given back at once
        with single_threaded:
            try:
                return self._work(*needs)
            except GeochangeError as error:
                error.__context__ = error.__cause__ = None  # GDAL's errors cannot be pickled, to leave a worker
                raise


class _SingleThreaded:
    """While any task runs, BLAS and OpenCV keep to the calling thread, GDAL's cache is small, and files stay open."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()

    @functools.cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._libraries.limit(limits=1))
                self._undo.callback(cv2.setNumThreads, cv2.getNumThreads())
                self._undo.enter_context(small_block_cache(_LEAST_CACHE_BYTES))
                self._undo.callback(handles.close)
                cv2.setNumThreads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


single_threaded = _SingleThreaded()
