"""Files on a server. Each request waits on the network, so they are few, and many are in flight at once."""

import ctypes
import functools
import itertools
import os
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from geochange.sources.gdal import applied, current_settings, is_remote, linked_libraries

Item = TypeVar("Item")
Result = TypeVar("Result")

_IN_FLIGHT = 16
_THREADS = "geochange-request"


@functools.cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """It lasts, since GDAL keeps a connection for each thread. A forked process needs its own."""
    return ThreadPoolExecutor(_IN_FLIGHT, _THREADS)


def concurrently(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` for each item, under the caller's GDAL settings. None is still running when this ends."""
    if len(items) < 2 or threading.current_thread().name.startswith(_THREADS):
        return list(map(work, items))
    settings = current_settings()

    def with_settings(item: Item) -> Result:
        with applied(settings):
            return work(item)

    futures = [_pool(os.getpid()).submit(with_settings, item) for item in items]
    try:
        return [future.result() for future in futures]
    finally:
        wait([future for future in futures if not future.cancel()])


def gdal_name(name: str) -> str:
    """A URL as GDAL itself spells it."""
    name = re.sub(r"^(?=(https?|ftp)://)", "/vsicurl/", name)
    return re.sub(r"^(s3|gs|az)://", r"/vsi\1/", name)


def forget(name: str) -> None:
    """Drop what GDAL remembers of a URL, which may have changed since."""
    if is_remote(name) and hasattr(gdal := linked_libraries(), "VSICurlPartialClearCache"):
        gdal.VSICurlPartialClearCache(gdal_name(name).encode())


def exists(name: str) -> bool:
    """True also where GDAL cannot be asked."""
    if not hasattr(gdal := linked_libraries(), "VSIStatL"):
        return True
    with applied(current_settings() | {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE", "GDAL_HTTP_MAX_RETRY": "1"}):
        return not gdal.VSIStatL(gdal_name(name).encode(), ctypes.create_string_buffer(1024))


def etag(name: str) -> str | None:
    """Asked anew through GDAL, so with its credentials, proxy and retries."""
    if not hasattr(gdal := linked_libraries(), "VSIGetFileMetadata"):
        return None
    gdal.VSIGetFileMetadata.restype = ctypes.POINTER(ctypes.c_char_p)
    with applied(current_settings()):
        found = gdal.VSIGetFileMetadata(gdal_name(name).encode(), b"HEADERS", None)
    if not found:
        return None
    lines = [line.decode("latin1").partition("=") for line in itertools.takewhile(bool, found)]
    gdal.CSLDestroy(found)
    return next((value for key, _, value in lines if key.lower() == "etag"), None)
