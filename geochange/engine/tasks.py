"""One dask task for each block. The same tasks serve files and arrays, threads and clusters."""

from __future__ import annotations

import functools
import os
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import cv2
from dask.delayed import Delayed, delayed
from threadpoolctl import ThreadpoolController

from geochange import version
from geochange.allocator import keep_freed_memory
from geochange.cube.loader import Chunks, Loader, OpenFiles
from geochange.cube.reader import Reader
from geochange.errors import ClusterError, GeochangeError
from geochange.grid import Window
from geochange.sources.gdal import CACHE_BYTES, resize_block_cache, small_block_cache

if TYPE_CHECKING:
    from geochange.sources.arrays import ArrayInput

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Pass(Generic[Item, Result]):
    """`work` applied to each of `items`. `reads` gives the windows of `reader`'s grid that an item needs."""

    name: str
    work: Callable[[Item, Loader], Result]
    items: Sequence[Item]
    reader: Reader
    reads: Callable[[Item], Sequence[Window]]
    arrays: Mapping[str, ArrayInput] = field(default_factory=dict)
    sparse: bool = False  # the windows are a small part of the scene

    def tasks(self, files: OpenFiles | None = None, then: Callable[[Result], Any] | None = None) -> Iterator[Delayed]:
        """Each task hands its result to `then`, if that is given, and keeps nothing."""
        run, token = delayed(_Task(self.work, files, then), name=self.name, traverse=False), uuid.uuid4().hex
        for position, item in enumerate(self.items):
            # dask breaks ties by key, highest first: this makes it go row by row, which `Rims` relies on for speed.
            key = f"{self.name}-{token}", f"{len(self.items) - position:09d}"
            yield run(_Opaque(item), self._chunks(item), dask_key_name=key)

    def on_files(self) -> Callable[[Item], Result]:
        """The task as a function of an item alone, for a pass that reads no arrays."""
        return _Task(self.work, None, None).on_files

    def _chunks(self, item: Item) -> dict[str, list[Any]]:
        chunks: dict[str, list[Any]] = {}
        for layer in self.reader.layers if self.arrays else ():
            if array := self.arrays.get(layer.raster.path):
                for window in self.reads(item):
                    chunks.setdefault(layer.raster.path, []).extend(array.pieces(layer.source(window), self.sparse))
        return chunks


class _Opaque:
    """Keeps dask from searching a value for tasks."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Task:
    def __init__(self, work: Callable[[Any, Loader], Any], files: OpenFiles | None, then: Callable[[Any], Any] | None):
        self._work, self._files, self._then, self._version = work, files, then, version.VERSION
        self._client = os.getpid()

    def __call__(self, item: _Opaque, chunks: Chunks) -> Any:
        if self._version != version.VERSION:  # a worker that joined after the cluster was checked
            raise ClusterError(f"A worker has geochange {version.VERSION}, not {self._version}. Install the same one.")
        if os.getpid() != self._client:  # on a worker, which dask sets to give memory back at once
            keep_freed_memory()
        with single_threaded, OpenFiles() as own:
            try:
                result = self._work(item.value, Loader(chunks, self._files or own))
            except GeochangeError as error:
                error.__context__ = error.__cause__ = None  # GDAL's errors cannot be pickled, to leave a worker
                raise
        return self._then(result) if self._then else result

    def on_files(self, item: Any) -> Any:
        return self(_Opaque(item), {})


class _SingleThreaded:
    """While any task runs, BLAS and OpenCV keep to the calling thread, and GDAL's cache stays small."""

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
                self._undo.enter_context(small_block_cache())
                cv2.setNumThreads(1)
            self._users += 1
            resize_block_cache(max(CACHE_BYTES, self._users * CACHE_BYTES // 3))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


single_threaded = _SingleThreaded()
