"""File signatures: telling whether a file is the one that was read before, without reading it."""

import os
import re
import threading
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

from geochange.config.secrets import redact
from geochange.errors import InputError
from geochange.sources.gdal import applied, is_remote
from geochange.sources.remote import concurrently, etag, forget

Signatures = Mapping[str, str | None]

# GDAL reads these for tags that the plan holds anyway, and a GIS rewrites them just to show the file.
_GIS_SIDECARS = (".aux.xml", ".ovr")
_vouched_for: set[tuple[int, str]] = set()  # a process, and the token of a raster that it has seen for itself
_checking = threading.Lock()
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


def signature(name: str) -> str | None:
    """Size and modification time, or a URL's ETag; None if there is nothing to go by."""
    if is_remote(name):
        return etag(name)  # Last-Modified counts whole seconds, and some servers make it up
    if file := local_file(name):
        status = file.stat()
        return "{} {}.{:09d}".format(status.st_size, *divmod(status.st_mtime_ns, 10**9))
    return None


def signatures_of(names: Iterable[str]) -> dict[str, str | None]:
    signed = [name for name in names if not name.endswith(_GIS_SIDECARS)]
    remote = list(filter(is_remote, signed))
    found = dict(zip(remote, concurrently(signature, remote), strict=True))
    return {name: found[name] if name in found else signature(name) for name in signed}


def refuse_changed(planned: Signatures) -> None:
    """A server that no longer answers says nothing against what it sent."""
    for name, found in signatures_of(name for name in planned if planned[name]).items():
        if found != planned[name] and (found or not is_remote(name)):
            raise InputError(f"{_shown(name)} changed while it was being read. Run again once it is complete.")


def new_token() -> str:
    """Names a raster whose signatures were just taken in this process."""
    _vouched_for.add((os.getpid(), token := uuid.uuid4().hex))
    return token


def refuse_other_copy(token: str, planned: Signatures, settings: dict[str, str]) -> None:
    """Once in each worker: are its files those that the job was planned on? Copies may lose parts of a second."""
    with _checking:
        if (os.getpid(), token) in _vouched_for:
            return
        for name in planned:
            forget(name)  # an earlier job may have read an earlier version here
        with applied(settings):
            found = signatures_of(planned)
        for name, theirs in planned.items():
            ours, exact = found[name], is_remote(name)
            if ours and theirs and (ours != theirs if exact else ours.split(".")[0] != theirs.split(".")[0]):
                raise InputError(
                    f"{_shown(name)} is another version than the one that the job was planned on: it has changed, or "
                    "is a copy with another size or time. Copy inputs with their times, as rsync -a does."
                )
        _vouched_for.add((os.getpid(), token))


def _shown(name: str) -> str:
    return redact(name.removeprefix("/vsicurl/"))
