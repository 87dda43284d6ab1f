"""Fetching stored values inside one task, from files or from the array chunks that dask delivered."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import rasterio
from rasterio.io import DatasetReader

from geochange.cube.rims import Rims
from geochange.cube.sampled_tiles import SampledTiles
from geochange.grid import Window
from geochange.sources.gdal import reading
from geochange.sources.raster import Raster, Stored
from geochange.sources.signatures import with_retries

# For each array by name: pieces of it, as (top, left, values).
Chunks = Mapping[str, list[tuple[int, int, Stored]]]

_MOST_IDLE_HANDLES = 96


class OpenFiles:
    """The files of one task, or of a whole pass on local threads. A handle serves one thread at a time.

    Handles are kept because some are dear to open again: a large VRT, a URL, or a file deep inside a zip.
    """

    def __init__(self, rims: Rims | None = None) -> None:
        self._rims, self._lock = rims, threading.Lock()
        self._idle: list[tuple[Raster, DatasetReader]] = []

    def __enter__(self) -> OpenFiles:
        return self

    def __exit__(self, *_: object) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    def read(
        self, raster: Raster, indexes: tuple[int, ...], window: Window, overlap: int, sampled: SampledTiles | None
    ) -> Stored:
        def from_file(out: Stored, part: Window) -> None:
            with_retries(raster.path, partial(raster.read_into, out, dataset, indexes, part))

        empty = partial(raster.empty, indexes)
        decode = sampled.around(from_file, raster, indexes) if sampled else from_file
        with self._borrowed(raster) as dataset:
            if self._rims:
                extent = raster.grid.window
                return self._rims.read((raster, indexes), window, overlap, raster.tile, extent, empty, decode)
            decode(out := empty(window), window)
            return out

    @contextmanager
    def _borrowed(self, raster: Raster) -> Iterator[DatasetReader]:
        with self._lock:
            found = next((held for held in reversed(self._idle) if held[0] is raster), None)
            if found:
                self._idle.remove(found)
        if not found:
            with reading(raster.path, raster.settings, "open"):
                found = raster, rasterio.open(raster.path)
        try:
            with reading(raster.path, raster.settings, "read"):
                yield found[1]
        finally:
            with self._lock:
                self._idle.append(found)
                if len(self._idle) > _MOST_IDLE_HANDLES:
                    self._idle.pop(0)[1].close()


@dataclass(frozen=True)
class Loader:
    chunks: Chunks
    files: OpenFiles

    def load(
        self, raster: Raster, indexes: tuple[int, ...], window: Window, overlap: int, sampled: SampledTiles | None
    ) -> Stored:
        """`overlap` is how many pixels `window` shares with the windows of neighbouring tasks."""
        if window.size and not raster.is_array:
            return self.files.read(raster, indexes, window, overlap, sampled)
        out = raster.empty(indexes, window)
        for top, left, values in self.chunks.get(raster.path, ()):
            held = Window(0, 0, *values.shape[1:]).moved(top, left)
            if (part := held.clipped(window)).size:
                for band, index in zip(out, indexes, strict=True):
                    band[part.within(window)] = values[index][part.within(held)]
        return out
