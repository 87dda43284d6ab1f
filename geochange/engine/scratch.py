"""Pieces put aside for a later task of this process: in memory up to a budget, and beyond it in a temporary file."""

from __future__ import annotations

import shutil
import tempfile
import threading
import weakref
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from geochange.cube.pieces import Pieces
from geochange.errors import OutputError

MEMORY_BYTES = 16 << 20


def has_room(size: int) -> bool:
    with suppress(OSError):
        return size <= MEMORY_BYTES or shutil.disk_usage(tempfile.gettempdir()).free >= 2 * size
    return False


class Scratch:
    """The file has no name, so that not even a killed run leaves it behind. A dropped piece's room is used again."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a piece may be collected while its thread holds the lock
        self._memory_left, self._end = MEMORY_BYTES, 0
        self._gaps: defaultdict[int, list[int]] = defaultdict(list)  # by size

    @cached_property
    def _file(self) -> BinaryIO:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it lasts as long as its pieces)
        weakref.finalize(self, file.close)
        return file

    def hold(self, result: Pieces) -> Pieces:
        return Pieces([piece._replace(values=self._held(piece.values)) for piece in result.pieces], result.facts)

    def _held(self, array: NDArray[Any]) -> NDArray[Any] | _Spilled:
        array, size = np.ascontiguousarray(array), array.nbytes
        with self._lock:
            if size <= self._memory_left:
                self._memory_left -= size
                weakref.finalize(array, self._give_back, size)
                return array
            start = self._gaps[size].pop() if self._gaps[size] else self._end
            self._end = max(self._end, start + size)
            try:
                self._file.seek(start)
                if self._file.write(array.data) != size:
                    raise OSError("No space left on device")
            except OSError as error:
                raise OutputError(
                    f"Cannot write scratch data in {tempfile.gettempdir()}: {error.strerror or error}.\n"
                    "Free some space there, or set TMPDIR to another folder."
                ) from None
        spilled = _Spilled(self, start, array)
        weakref.finalize(spilled, self._gaps[size].append, start)
        return spilled

    def _give_back(self, size: int) -> None:
        with self._lock:
            self._memory_left += size

    def read_into(self, out: NDArray[Any], start: int) -> None:
        with self._lock:
            self._file.seek(start)
            if self._file.readinto(out.data) != out.nbytes:  # type: ignore[attr-defined]
                raise OutputError(f"Scratch data in {tempfile.gettempdir()} cannot be read back. Check that disk.")


class _Spilled:
    """A (band, row, col) array in the file. It reads only the rows that are asked for, and travels as its values."""

    def __init__(self, scratch: Scratch, start: int, array: NDArray[Any]) -> None:
        self._scratch, self._start = scratch, start
        self.shape, self.dtype, self.nbytes = array.shape, array.dtype, array.nbytes

    def __getitem__(self, slices: tuple[slice, slice, slice]) -> NDArray[Any]:
        (bands, height, width), (_, rows, cols) = self.shape, slices
        found = np.empty((bands, rows.stop - rows.start, width), self.dtype)
        for band, plane in enumerate(found):
            self._scratch.read_into(plane, self._start + (band * height + rows.start) * width * self.dtype.itemsize)
        return found[..., cols]

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self[:, 0 : self.shape[1], :],)
