"""GDAL as geochange uses it: its settings, its cache, and its failures in plain words."""

import ctypes
import functools
import logging
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import rasterio
import rasterio.shutil
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader

from geochange.config.secrets import redact
from geochange.errors import InputError
from geochange.sources.aliases import alias, original

LISTING = "GDAL_DISABLE_READDIR_ON_OPEN"

_DEFAULTS = {
    "GDAL_HTTP_MAX_RETRY": "4",
    "GDAL_HTTP_RETRY_DELAY": "0.5",
    "GDAL_HTTP_CONNECTTIMEOUT": "15",
    "GDAL_HTTP_LOW_SPEED_TIME": "15",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
    "GDAL_HTTP_MERGE_CONSECUTIVE_RANGES": "YES",
    "GDAL_NUM_THREADS": "1",  # dask already fills the cores
}
# Set otherwise, each of these turns a damaged file into wrong pixels.
_FORCED = {
    "GTIFF_IGNORE_READ_ERRORS": "NO",
    "GTIFF_DIRECT_IO": "NO",
    "GTIFF_VIRTUAL_MEM_IO": "NO",
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",
}
_USER_SETTING = re.compile(r"(GDAL|CPL|VSI|GTIFF|AWS|AZURE|GS|OSS|SWIFT)_")
_OF_THIS_MACHINE = re.compile(r"GDAL_(DATA|DRIVER_PATH|CACHEMAX|CURL_CA_BUNDLE)|CPL_TMPDIR")
_REMOTE = re.compile(r"(https?|ftp|s3|gs|az)://|/vsi(curl|s3|gs|az|adls|oss|swift)", re.IGNORECASE)
_NETCDF = re.compile(r"^netcdf:|\.(nc4?|cdf)\b", re.IGNORECASE)
_resizing, _netcdf = threading.Lock(), threading.RLock()


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), ()
    return True


# rasterio relays GDAL's messages, which quote whole URLs.
for _name in list(logging.root.manager.loggerDict):
    if _name.startswith("rasterio."):
        logging.getLogger(_name).addFilter(_redact_record)


def is_gdal_error(error: BaseException) -> bool:
    """Told by its package, since the classes that stand for GDAL's own errors have no public base."""
    return type(error).__module__.partition(".")[0] in ("rasterio", "pyogrio")


def allow_plain_images() -> None:
    """They are a supported input. The filter stays in place, since catch_warnings is not thread-safe."""
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


allow_plain_images()


def is_remote(path: str) -> bool:
    return _REMOTE.search(path) is not None


def current_settings() -> dict[str, str]:
    """The GDAL settings in force here, as a value that can travel to other threads and to workers."""
    given = {**os.environ, **(rasterio.env.getenv() if rasterio.env.hasenv() else {})}
    own = {k: str(v) for k, v in given.items() if _USER_SETTING.match(k) and not _OF_THIS_MACHINE.match(k)}
    return _DEFAULTS | own | _FORCED


@contextmanager
def applied(settings: dict[str, str]) -> Iterator[None]:
    with rasterio.Env():
        rasterio.env.setenv(**settings)  # Env's own keywords refuse AWS keys
        yield


@contextmanager
def small_block_cache(size: int = 32 << 20) -> Iterator[None]:
    """Keeps a pass over a large raster from filling GDAL's cache, which by default takes a twentieth of the machine."""
    before = get_gdal_config("GDAL_CACHEMAX")
    set_gdal_config("GDAL_CACHEMAX", min(before, size))
    try:
        yield
    finally:
        set_gdal_config("GDAL_CACHEMAX", before)


@contextmanager
def more_block_cache(size: int) -> Iterator[None]:
    """Room for one more reader, beside any in other threads."""

    def grow(by: int) -> None:
        with _resizing:
            set_gdal_config("GDAL_CACHEMAX", max(get_gdal_config("GDAL_CACHEMAX") + by, 0))

    grow(size)
    try:
        yield
    finally:
        grow(-size)


@functools.cache
def linked_libraries() -> ctypes.CDLL:
    """rasterio's own GDAL and libtiff, for the few calls that it does not wrap."""
    return ctypes.CDLL(rasterio.shutil.__file__)  # a compiled module, and so linked to them


@contextmanager
def opened(path: str, settings: dict[str, str]) -> Iterator[DatasetReader]:
    """A handle for this thread alone. Whatever GDAL raises while it is open becomes an `InputError`."""
    with reading(path, settings, "open"), rasterio.open(alias(path)) as dataset, explained(path, "read"):
        yield dataset


def in_turn(*names: str) -> AbstractContextManager[object]:
    """Handles on one netCDF file share the library's buffer, so two threads at once can get each other's pixels."""
    return _netcdf if any(map(_NETCDF.search, names)) else nullcontext()


@contextmanager
def reading(path: str, settings: dict[str, str], stage: str) -> Iterator[None]:
    with explained(path, stage), applied(settings):
        yield


@contextmanager
def explained(path: str, stage: str) -> Iterator[None]:
    """Words GDAL's failure to open or read (the `stage`) as an `InputError`."""
    try:
        with in_turn(path):
            yield
    except Exception as error:
        if not is_gdal_error(error):
            raise
        raise InputError(redact(original(_explain(path, stage, error)))) from None


def _explain(path: str, stage: str, error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    is_plain_path = not path.startswith("/vsi") and (Path(path).is_absolute() or ":" not in path)
    if "Range downloading" in str(error):
        fix = "Download the file, and give its local path."
    elif "Unsupported codec" in str(error):
        fix = "This GDAL cannot read such a Zarr store. Save it with zarr_format=2, or open it with xarray."
    elif is_remote(path) and stage == "read":
        fix = "The server stopped answering or refused part of the file, or the file is damaged. Try again."
    elif is_remote(path):
        fix = "Check the address, the network, and that the signature or credentials are still valid."
    elif stage == "read":
        fix = "The file is damaged or incomplete, or a file it refers to is missing. Copy or download it again."
    elif is_plain_path and not os.path.lexists(path):
        return f"{path} does not exist. Check the path."
    else:
        fix = "Check that it is a whole raster that GDAL reads, and that you may read it."
    return f"Cannot {stage} {redact(path)}: {str(error).rstrip('. ')}.\n{fix}"
