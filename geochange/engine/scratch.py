"""Pieces put aside for a later task of this process: in memory up to a budget, and beyond it in temporary files."""

from __future__ import annotations

import shutil
import tempfile
import threading
import weakref
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geochange.cube.pieces import Pieces
from geochange.errors import OutputError

MEMORY_BYTES = 16 << 20
_FILE_BYTES, _FILES_OF_A_SIZE = 32 << 20, 8  # then twice as large, so that few are ever open


def has_room(size: int) -> bool:
    with suppress(OSError):
        return size <= MEMORY_BYTES or shutil.disk_usage(tempfile.gettempdir()).free >= 2 * size
    return False


class Scratch:
    """Pieces fill one file after another, and a file's room is given back once all its pieces are dropped."""

    def __init__(self) -> None:
        self._lock = threading.RLock()  # a piece may be collected while its thread holds the lock
        self._memory_left, self._files = MEMORY_BYTES, weakref.WeakSet[_File]()
        self._unfilled: list[_File] = []

    def hold(self, result: Pieces) -> Pieces:
        return Pieces([piece._replace(values=self._held(piece.values)) for piece in result.pieces], result.facts)

    def _held(self, array: NDArray[Any]) -> NDArray[Any] | _Spilled:
        array, size = np.ascontiguousarray(array), array.nbytes
        with self._lock:
            if size <= self._memory_left:
                self._memory_left -= size
                weakref.finalize(array, self._give_back, size)
                return array
            file = self._unfilled.pop() if self._unfilled else None  # threads that write at once take a file each
        try:
            spilled = _Spilled(file := file or _File(), array)
        except OSError as error:
            raise OutputError(
                f"Cannot write scratch data in {tempfile.gettempdir()}: {error.strerror or error}.\n"
                "Free some space there, or set TMPDIR to another folder."
            ) from None
        with self._lock:
            self._files.add(file)
            if file.size < _FILE_BYTES << len(self._files) // _FILES_OF_A_SIZE:
                self._unfilled.append(file)
        return spilled

    def _give_back(self, size: int) -> None:
        with self._lock:
            self._memory_left += size


class _File:
    """It has no name, so that not even a killed run leaves it behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (it lasts as long as its pieces)
        self._lock, self.size = threading.Lock(), 0
        weakref.finalize(self, self._file.close)

    def append(self, array: NDArray[Any]) -> None:
        with self._lock:
            self._file.seek(self.size)
            if self._file.write(array.data) != array.nbytes:
                raise OSError("No space left on device")
            self.size += array.nbytes

    def read_into(self, out: NDArray[Any], start: int) -> None:
        with self._lock:
            self._file.seek(start)
            if self._file.readinto(out.data) != out.nbytes:
                raise OutputError(f"Scratch data in {tempfile.gettempdir()} cannot be read back. Check that disk.")


class _Spilled:
    """A (band, row, col) array in a file. It reads only the rows that are asked for, and travels as its values."""

    def __init__(self, file: _File, array: NDArray[Any]) -> None:
        self._file, self._start = file, file.size
        self.shape, self.dtype, self.nbytes = array.shape, array.dtype, array.nbytes
        file.append(array)

    def __getitem__(self, slices: tuple[slice, slice, slice]) -> NDArray[Any]:
        (bands, height, width), (_, rows, cols) = self.shape, slices
        found = np.empty((bands, rows.stop - rows.start, width), self.dtype)
        for band, plane in enumerate(found):
            self._file.read_into(plane, self._start + (band * height + rows.start) * width * self.dtype.itemsize)
        return found[..., cols]

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (self[:, 0 : self.shape[1], :],)
