"""Telling whether a file is the one that an earlier run read, without reading it; and GDAL's memory of URLs."""

import ctypes
import itertools
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from rasterio import _path

from geochange.sources.gdal import GDAL_ERRORS, applied, current_settings, is_remote, linked_libraries

_RETRIES = 2
_QUICKLY = 10  # seconds
_WRAPPING = re.compile(r"^(/vsi(zip|tar|gzip|7z|rar)/\{?|(zip|tar|gzip|file)(\+file)?://)+")


def local_file(name: str) -> Path | None:
    """The file on disk behind a name that GDAL reads: itself, or the archive that it is in."""
    if is_remote(name):
        return None
    bare = _WRAPPING.sub("", name)
    path = Path(name if bare == name else re.split(r"[}!]", bare)[0])
    return next((file for file in (path, *path.parents) if file.is_file()), None)


def local_files(names: Iterable[str]) -> list[Path]:
    return [file for name in names if (file := local_file(name))]


def stamp(name: str) -> str | None:
    """Size and modification time, or a URL's ETag; None if there is nothing to go by."""
    if is_remote(name):
        return _headers(name).get("etag")  # Last-Modified counts whole seconds, and some servers make it up
    if file := local_file(name):
        status = file.stat()
        return f"{status.st_size} {status.st_mtime_ns}"
    return None


def forget_remote(name: str) -> None:
    """Drop what GDAL remembers of a URL, which may have changed since an earlier job of this process."""
    if is_remote(name) and hasattr(gdal := linked_libraries(), "VSICurlPartialClearCache"):
        gdal.VSICurlPartialClearCache(_path._parse_path(name).as_vsi().encode())


def with_retries(name: str, read: Callable[[], None]) -> None:
    """GDAL repeats a request that a server refuses, but not one that is cut short. This does, if it failed quickly."""
    for _ in range(_RETRIES if is_remote(name) else 0):
        began = time.monotonic()
        try:
            return read()
        except GDAL_ERRORS:
            if time.monotonic() - began > _QUICKLY:
                raise
            forget_remote(name)  # with the broken piece
    return read()


def _headers(name: str) -> dict[str, str]:
    """Asked through GDAL, so with its credentials, proxy and retries."""
    if not hasattr(gdal := linked_libraries(), "VSIGetFileMetadata"):
        return {}
    gdal.VSIGetFileMetadata.restype = ctypes.POINTER(ctypes.c_char_p)
    with applied(current_settings()):
        found = gdal.VSIGetFileMetadata(_path._parse_path(name).as_vsi().encode(), b"HEADERS", None)
    if not found:
        return {}
    lines = [line.decode("latin1").partition("=") for line in itertools.takewhile(bool, found)]
    gdal.CSLDestroy(found)
    return {key.lower(): value for key, _, value in lines}
