"""A GeoPackage holds many layers, and replacing ours must leave the analyst's."""

import sqlite3
from contextlib import closing
from pathlib import Path

from geochange.errors import OutputError

_SQLITE = b"SQLite format 3\0"

State = list[tuple[int, int]]


def start_from(target: Path, draft: Path) -> State | None:
    """If `target` is a GeoPackage, begin `draft` as a copy of it, and say what state the copy is of."""
    if target.suffix.lower() != ".gpkg" or not target.is_file():
        return None
    with target.open("rb") as file:
        if file.read(len(_SQLITE)) != _SQLITE:
            return None
    try:
        # SQLite's own copy includes the edits that an open GIS still keeps in the write-ahead log.
        with closing(sqlite3.connect(target)) as source, closing(sqlite3.connect(draft)) as copy:
            source.execute("BEGIN")
            source.execute("SELECT count(*) FROM sqlite_master")  # fails if it is locked, where the copy would wait
            source.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.Error as error:
        raise OutputError(
            f"Cannot keep the other layers of {target}: {error}. Close it in other programs, or choose another name."
        ) from None
    return _state(target)


def refuse_edited(target: Path, state: State) -> None:
    if _state(target) != state:
        raise OutputError(f"{target} was edited during the run, and replacing it would lose the edit. Run again.")


def _state(target: Path) -> State:
    files = (file.stat() for file in (target, target.with_name(f"{target.name}-wal")) if file.exists())
    return [(status.st_size, status.st_mtime_ns) for status in files if status.st_size]
