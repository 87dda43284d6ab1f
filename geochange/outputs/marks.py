"""The job's fingerprint inside an output that has no tags, so that another job's file never passes as up to date."""

import os
import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path

from geochange.outputs.vector import GEOPACKAGE, POLYGON_LAYER

_KEY = "GEOCHANGE_FINGERPRINT"
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_TAIL = 256  # bytes, which hold the mark
# Each format's own way to end with a remark: what is taken off the end, and what is put there.
_ENDINGS = {
    **dict.fromkeys((".html", ".htm", ".svg"), (b"", "<!-- {} -->\n")),
    **dict.fromkeys((".jpg", ".jpeg"), (b"", "{}")),
    **dict.fromkeys((".geojson", ".json"), (b"}", ',"geochange": "{}"\n}}\n')),
    ".pdf": (b"", "%{}\n%%EOF\n"),
}


def mark(draft: Path, fingerprint: str, mask: Path) -> None:
    """A format with no room for a remark, such as CSV, is given the exact modification time of the job's `mask`."""
    suffix, text = draft.suffix.lower(), f"{_KEY}={fingerprint}"
    if suffix in GEOPACKAGE:
        with closing(sqlite3.connect(draft)) as package, package:
            package.execute("UPDATE gpkg_contents SET description = ? WHERE table_name = ?", (text, POLYGON_LAYER))
    elif suffix == ".png":
        chunk = f"tEXtComment\0{text}".encode()
        _end_with(draft, _PNG_END, (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + _PNG_END)
    elif suffix in _ENDINGS:
        _end_with(draft, _ENDINGS[suffix][0], _ENDINGS[suffix][1].format(text).encode())
    else:
        os.utime(draft, ns=(draft.stat().st_atime_ns, mask.stat().st_mtime_ns))


def is_marked(path: Path, fingerprint: str, mask: Path) -> bool:
    suffix, text = path.suffix.lower(), f"{_KEY}={fingerprint}"
    with suppress(OSError, sqlite3.Error):
        if suffix in GEOPACKAGE:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True)) as package:
                found = package.execute("SELECT description FROM gpkg_contents WHERE table_name = ?", [POLYGON_LAYER])
                return bool(found.fetchall() == [(text,)])
        if suffix in (*_ENDINGS, ".png"):
            with path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - _TAIL))
                return text.encode() in file.read()
        return path.stat().st_mtime_ns == mask.stat().st_mtime_ns
    return False


def _end_with(path: Path, old: bytes, new: bytes) -> None:
    with path.open("r+b") as file:
        start = file.seek(max(0, path.stat().st_size - _TAIL))
        file.seek(start + file.read().rindex(old))
        file.write(new)
        file.truncate()
