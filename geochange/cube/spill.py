"""Arrays put aside for a later pass of the same process, so that no input is decoded twice."""

from __future__ import annotations

import io
import shutil
import tempfile
import threading
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geochange.errors import OutputError

_IN_MEMORY_BYTES = 16 << 20


class Spill:
    """Arrays by key, in a file that has no name, so that not even a killed run leaves it behind."""

    def __init__(self, file: io.BytesIO | io.FileIO) -> None:
        self._file, self._lock = file, threading.Lock()
        self._arrays: dict[Hashable, tuple[int, tuple[int, ...], np.dtype[Any]]] = {}
        self.size = 0
        weakref.finalize(self, file.close)

    @classmethod
    def with_room(cls, size: int) -> Spill | None:
        """None if the temporary folder cannot spare `size` bytes. A spill only saves time, so work goes on without."""
        if size <= _IN_MEMORY_BYTES:
            return cls(io.BytesIO())
        try:
            if shutil.disk_usage(tempfile.gettempdir()).free < 2 * size:
                return None
            return cls(tempfile.TemporaryFile(buffering=0))
        except OSError:
            return None

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """It stays behind: in another process it is None."""
        return type(None), ()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._arrays

    def put(self, key: Hashable, array: NDArray[Any]) -> None:
        try:
            with self._lock:
                self._file.seek(self.size)
                if self._file.write(np.ascontiguousarray(array).data) != array.nbytes:
                    raise OSError("No space left on device")
                self._arrays[key] = self.size, array.shape, array.dtype
                self.size += array.nbytes
        except OSError as error:
            raise OutputError(
                f"Cannot write scratch data in {tempfile.gettempdir()}: {error.strerror or error}.\n"
                "Free some space there, or set TMPDIR to another folder."
            ) from None

    def get(self, key: Hashable, rows: slice) -> NDArray[Any]:
        """Some rows of an array shaped (row, col) or (band, row, col)."""
        start, (*bands, height, width), dtype = self._arrays[key]
        found = np.empty((*bands, rows.stop - rows.start, width), dtype)
        with self._lock:
            for band, plane in enumerate(found.reshape(-1, *found.shape[-2:])):
                self._file.seek(start + (band * height + rows.start) * width * dtype.itemsize)
                if self._file.readinto(plane.data) != plane.nbytes:
                    raise OutputError(f"Scratch data in {tempfile.gettempdir()} cannot be read back. Check that disk.")
        return found
