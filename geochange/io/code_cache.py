"""The difference image of the first pass, kept so that the second need not decode the inputs again."""

from __future__ import annotations

import io
import shutil
import tempfile
import threading
import weakref
from typing import BinaryIO

import numpy as np

from geochange.core.histogram import Codes
from geochange.errors import OutputError
from geochange.grid import Window

_IN_MEMORY_BYTES = 16 << 20


class CodeCache:
    """Cells of 16-bit codes in a file that has no name, so that not even a killed run leaves it behind."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._end = file, 0
        self._offsets: dict[Window, int] = {}
        self._lock = threading.Lock()
        weakref.finalize(self, file.close)

    @classmethod
    def for_pixels(cls, count: int) -> CodeCache | None:
        """None if the temporary folder has no room to spare: the second pass then computes the codes again."""
        size = 2 * count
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

    def put(self, cell: Window, codes: Codes) -> None:
        try:
            with self._lock:
                self._file.seek(self._end)
                if self._file.write(np.ascontiguousarray(codes).data) != codes.nbytes:
                    raise OSError("No space left on device")
                self._offsets[cell] = self._end
                self._end += codes.nbytes
        except OSError as error:
            raise OutputError(
                f"Cannot write scratch data in {tempfile.gettempdir()}: {error.strerror or error}.\n"
                "Free some space there, or set TMPDIR to another folder."
            ) from None

    def get(self, cell: Window, top: int, bottom: int) -> Codes:
        """The rows `top` to `bottom` of a cell."""
        codes = np.empty((bottom - top, cell.shape[1]), np.uint16)
        with self._lock:
            self._file.seek(self._offsets[cell] + (top - cell.top) * codes.strides[0])
            read = self._file.readinto(codes.data)  # type: ignore[attr-defined]
        if read != codes.nbytes:
            raise OutputError(f"Scratch data in {tempfile.gettempdir()} could not be read back. Check that disk.")
        return codes
