"""Which files may be written, and the words for those that may not or cannot."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import rasterio

from geochange.errors import OutputError
from geochange.outputs.scratch import nearest_existing
from geochange.sources.gdal import is_gdal_error

_RASTER_SIDECARS = (".ovr", ".aux.xml", ".msk", ".ovr.aux.xml", ".msk.ovr")
_SIDECARS = {".tif": _RASTER_SIDECARS, ".tiff": _RASTER_SIDECARS, ".gpkg": ("-wal", "-shm", "-journal")}


def check_targets(targets: Sequence[Path], inputs: Iterable[Path], overwrite: bool) -> None:
    """Raises if any of one job's targets must not, or cannot, be written."""
    refuse_inputs(targets, inputs)
    places: set[Path] = set()
    for target in targets:
        with writing(target):
            refuse_unwritable(target, overwrite)
            if place_of(target) in places:
                raise OutputError(f"{target} is named for two outputs. Give each its own file.")
            places.add(place_of(target))


def refuse_inputs(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse a target that is one of `inputs` by any link, or whose sidecars, which go with it, include one."""
    sources = {identity: path for path in inputs if (identity := _identity(path))}
    for target in targets:
        for path in (target, *own_sidecars(target)):
            if (identity := _identity(path)) and identity in sources:
                alias = "" if sources[identity] == path else f" ({sources[identity]})"
                role = "" if path == target else f", and writing {target} would remove it"
                raise OutputError(f"{path} is an input{alias}{role}. Choose another name for the output.")


def refuse_unwritable(target: Path, overwrite: bool) -> None:
    if target.is_dir():
        raise OutputError(f"Cannot write {target}: it is a folder. Give the name of a file.")
    if target.exists() and not target.is_file():
        raise OutputError(f"Cannot write {target}: it is a device or a pipe. Give the name of a file.")
    if os.path.lexists(target) and not overwrite:
        raise already_there(target)
    folder = nearest_existing(target.parent)
    if not folder.is_dir():
        raise OutputError(f"Cannot write {target}: {folder} is not a folder. Choose another path.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise OutputError(f"Cannot write {target}: the folder {folder} is read-only. Choose another folder.")


def cannot_write(target: Path | str, cause: object) -> OutputError:
    reason = str(getattr(cause, "strerror", None) or cause).rstrip(".")
    return OutputError(f"Cannot write {target}: {reason}. Check the folder's free space and permissions.")


def already_there(target: Path) -> OutputError:
    return OutputError(f"{target} already exists. Pass --overwrite to replace it, or choose another name.")


def own_sidecars(target: Path) -> list[Path]:
    return [target.with_name(target.name + ending) for ending in _SIDECARS.get(target.suffix.lower(), ())]


def place_of(path: Path) -> Path:
    return path.parent.resolve() / path.name


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.resolve().stat()  # resolved, because new/../after.tif exists once new/ has been made
    except (OSError, RuntimeError, ValueError):
        return None
    return status.st_dev, status.st_ino


@contextmanager
def writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(target, error) from error


@contextmanager
def writing_through_gdal(target: Path, *also: type[Exception]) -> Iterator[None]:
    """GDAL's own words for a failure name drafts and internals, and hardly ever the cause."""
    try:
        with rasterio.Env():  # without one, GDAL prints this thread's errors
            yield
    except Exception as error:
        if not (isinstance(error, (OSError, SystemError, *also)) or is_gdal_error(error)):  # SystemError: no reason
            raise
        cause = getattr(error, "strerror", None) or "the data did not all reach the disk, which may be full"
        raise cannot_write(target, cause) from error
