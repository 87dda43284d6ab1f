"""Links to files whose names are not UTF-8, as in old archives and on Windows shares. GDAL's bindings refuse those."""

import functools
import re
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

_STRAY = "[\udc80-\udcff]"  # how Python holds a byte that it could not decode
_NAME = re.compile(rf"""((?:/vsi\w+/\{{?|[\w+]+://|\w+:"?)*)(.*{_STRAY}[^/!"}}]*)(.*)""", re.DOTALL)
_LOCK = threading.Lock()
_originals: dict[str, str] = {}  # by link


def legible(name: str) -> str:
    """With each stray byte written as %E9."""
    return re.sub(_STRAY, lambda stray: f"%{ord(stray[0]) - 0xDC00:02X}", name)


def alias(name: str) -> str:
    """A name for the same file that GDAL takes. Its sidecars, which share its stem, are linked beside it."""
    if name.isascii() or not (found := _NAME.fullmatch(name)):
        return name
    path = Path(found[2]).absolute()
    with _LOCK:
        folder = _links_for(path.parent)
        with suppress(OSError):  # opening it will say what is wrong
            for entry in path.parent.iterdir():
                if entry.name.startswith(path.stem) and not (link := folder / legible(entry.name)).is_symlink():
                    link.symlink_to(entry)
                    _originals[str(link)] = str(entry)
    return found[1] + str(folder / legible(path.name)) + found[3]


def original(text: str) -> str:
    """A name or a message from GDAL, with the files' own names in place of their links."""
    for link in sorted(_originals, key=len, reverse=True):
        text = text.replace(link, _originals[link])
    return text


@functools.cache
def _links_for(_folder: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=_root().name))


@functools.cache
def _root() -> tempfile.TemporaryDirectory[str]:
    """It is removed when the process ends."""
    return tempfile.TemporaryDirectory(prefix="geochange-links-")
