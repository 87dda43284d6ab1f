"""Decoding windows of files: handles that are reused, retries, and many requests in flight to a server."""

from __future__ import annotations

import itertools
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import rasterio
from rasterio.io import DatasetReader

from geochange.errors import InputError
from geochange.grid import Window
from geochange.sources.aliases import alias
from geochange.sources.gdal import applied, explained, in_turn, more_block_cache
from geochange.sources.raster import Raster, Stored
from geochange.sources.remote import concurrently, forget
from geochange.sources.signatures import refuse_changed, refuse_other_copy

_MOST_IDLE_HANDLES = 96
_MOST_PLAIN_FILES = 16  # GeoTIFFs on a disk: each handle holds a tile or two, and opens again in a millisecond
_CACHE_BYTES = 24 << 20
_RETRIES = 2
_QUICKLY = 10  # seconds


class Read(NamedTuple):
    """Some bands of a window of a file, and the array to put them in."""

    raster: Raster
    indexes: tuple[int, ...]
    window: Window
    out: Stored


def read_all(reads: Sequence[Read]) -> None:
    parts = [
        read._replace(window=part, out=read.out[:, *part.within(read.window)])
        for read in reads
        for part in read.raster.requests(read.window)
    ]
    # Other formats, and the sources of a VRT, leave tiles in GDAL's cache for the next band or the next request.
    is_plain = all(read.raster.is_geotiff for read in reads)
    with more_block_cache(0 if is_plain else _CACHE_BYTES):
        concurrently(_read_in_turn, [[part] for part in parts if part.raster.is_remote])
        _read_in_turn([part for part in parts if not part.raster.is_remote])


def _read_in_turn(reads: Sequence[Read]) -> None:
    """Applying GDAL's settings costs as much as decoding a small tile, so reads that have the same ones share that."""
    for settings, alike in itertools.groupby(reads, lambda read: read.raster.settings):
        with applied(settings):
            for read in alike:
                _read(read)


def _read(read: Read) -> None:
    """GDAL repeats a request that a server refuses, but not one that is cut short. This does, if it failed quickly."""
    raster = read.raster
    refuse_other_copy(raster.token, raster.signatures, raster.settings)
    for retries_left in reversed(range(1 + _RETRIES * raster.is_remote)):
        began = time.monotonic()
        try:
            with in_turn(*raster.files), handles.borrowed(raster) as dataset:
                return raster.read_into(read.out, dataset, read.indexes, read.window)
        except InputError:
            if not retries_left or time.monotonic() - began > _QUICKLY:
                refuse_changed(raster.signatures)  # a file that was replaced reads like a damaged one
                raise
            for name in raster.files:
                forget(name)  # with the broken piece
            raster.renew()


class _Handles:
    """Open files, each serving one thread at a time. Some are dear to open again: a large VRT, a URL, a zip."""

    def __init__(self) -> None:
        self._lock, self._idle = threading.Lock(), list[tuple[str, DatasetReader, bool]]()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()

    @contextmanager
    def borrowed(self, raster: Raster) -> Iterator[DatasetReader]:
        key = raster.token + (address := raster.address)  # a handle is no use once its signature has expired
        with self._lock:
            found = next((held for held in reversed(self._idle) if held[0] == key), None)
            if found:
                self._idle.remove(found)
        if not found:
            with explained(raster.path, "open"):
                is_plain = raster.is_geotiff and not (raster.is_remote or address.startswith("/vsi") or ":" in address)
                found = key, rasterio.open(alias(address)), is_plain
        try:
            with explained(raster.path, "read"):
                yield found[1]
        except BaseException:
            found[1].close()
            raise
        with self._lock:
            self._idle.append(found)
            if len(self._idle) > _MOST_IDLE_HANDLES:
                self._idle.pop(0)[1].close()
            plain = [held for held in self._idle if held[2]]
            while len({held[0] for held in plain}) > _MOST_PLAIN_FILES:
                self._idle.remove(oldest := plain.pop(0))
                oldest[1].close()


handles = _Handles()
