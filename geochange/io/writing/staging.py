"""All of a job's outputs or none: each is drafted beside its target, and they are put in place together."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from geochange.errors import OutputError
from geochange.io.writing.scratch import (
    ScratchFolder,
    folder_locked,
    nearest_existing,
    require_space,
    signals_deferred,
    sweep,
)

__all__ = ["Staging", "lost_in_writing", "refuse_inputs", "require_space", "sweep"]

_RASTER_SIDECARS = (".ovr", ".aux.xml", ".msk", ".ovr.aux.xml", ".msk.ovr")
_SIDECARS = {".tif": _RASTER_SIDECARS, ".tiff": _RASTER_SIDECARS, ".gpkg": ("-wal", "-shm", "-journal")}


def _cannot_write(target: Path | str, cause: object) -> OutputError:
    reason = str(getattr(cause, "strerror", None) or cause).rstrip(".")
    return OutputError(f"cannot write {target}: {reason}. Check the folder's free space and permissions.")


def lost_in_writing(target: Path, error: Exception) -> OutputError:
    """For a failure inside GDAL, whose own words name drafts and internals, and hardly ever the cause."""
    cause = getattr(error, "strerror", None) or "the data did not all reach the disk, which may be full"
    return _cannot_write(target, cause)


def refuse_inputs(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse a target that is one of `inputs` by any link, or whose sidecars, which go with it, include one."""
    sources = {identity: path for path in inputs if (identity := _identity(path))}
    for target in targets:
        for path in (target, *_own_sidecars(target)):
            if (identity := _identity(path)) and identity in sources:
                alias = "" if sources[identity] == path else f" ({sources[identity]})"
                role = "" if path == target else f", and writing {target} would remove it"
                raise OutputError(f"{path} is an input{alias}{role}. Choose another name for the output.")


class Staging:
    """Drafts of `targets`, which `commit` publishes in that order. Leaving the block removes every draft."""

    def __init__(self, targets: Sequence[Path], *, inputs: Iterable[Path], overwrite: bool) -> None:
        self._targets, self._overwrite = list(targets), overwrite
        self._folders: dict[Path, ScratchFolder] = {}
        self._sidecars: dict[Path, dict[Path, Path]] = {target: {} for target in targets}
        self._created: set[Path] = set()
        refuse_inputs(targets, inputs)
        self._places: set[Path] = set()
        for target in targets:
            with _writing(target):
                self._check(target)
                if _place(target) in self._places:
                    raise OutputError(f"{target} is named for two outputs. Give each its own file.")
                self._places.add(_place(target))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        with signals_deferred():
            while self._folders:
                self._folders.popitem()[1].remove()
            for folder in sorted(self._created, reverse=True):
                with suppress(OSError):  # only an empty one goes
                    folder.rmdir()
        if isinstance(error, OSError):
            named = [target for target in self._targets if target.name == Path(str(error.filename)).name]
            raise _cannot_write(", ".join(map(str, named or self._targets)), error) from error

    def draft(self, target: Path) -> Path:
        """Where to write `target` for now. Scratch files put beside it are removed with it."""
        if target not in self._folders:
            with _writing(target), signals_deferred():
                self._created |= {folder for folder in target.absolute().parents if not folder.exists()}
                self._folders[target] = ScratchFolder(target.parent)
        return self._folders[target].path / target.name

    def sidecar(self, target: Path, path: Path, text: str) -> None:
        """Publish `text` as `path` along with `target`.

        One named after the whole target (change.tif.aux.xml) is the target's own and is replaced with it. Any other
        (change.qml) may be the user's work or another layer's, so it is only ever added.
        """
        draft = self.draft(target).with_name(path.name)
        with _writing(path):
            draft.write_text(text, encoding="utf-8")
        self._sidecars[target][path] = draft

    def commit(self) -> None:
        """Put every draft in place, or, if one cannot be, put back what was there."""
        for target in self._targets:
            with _writing(target):
                for draft in (self.draft(target), *self._sidecars[target].values()):
                    _flush(draft, os.O_RDWR)
        folders = sorted({place.parent for place in self._places})
        with ExitStack() as locks:
            for folder in folders:
                locks.enter_context(folder_locked(folder))
            for target in self._targets:
                self._check(target)  # another run may have finished since
            with signals_deferred(), ExitStack() as undo:
                self._publish(undo)
                undo.pop_all()
        for folder in folders:
            with suppress(OSError):  # not every file system can flush a folder
                _flush(folder, os.O_RDONLY)

    def _check(self, target: Path) -> None:
        if target.is_dir():
            raise OutputError(f"cannot write {target}: it is a folder. Give the name of a file.")
        if target.exists() and not target.is_file():
            raise OutputError(f"cannot write {target}: it is a device or a pipe. Give the name of a file.")
        if os.path.lexists(target) and not self._overwrite:
            raise _already_there(target)
        folder = nearest_existing(target.parent)
        if not folder.is_dir():
            raise OutputError(f"cannot write {target}: {folder} is not a folder. Choose another path.")
        if not os.access(folder, os.W_OK | os.X_OK):
            raise OutputError(f"cannot write {target}: the folder {folder} is read-only. Choose another folder.")

    def _publish(self, undo: ExitStack) -> None:
        if self._overwrite and len(self._targets) > 1 and os.path.lexists(last := self._targets[-1]):
            # The last target vouches for the rest: a kill must not leave the old one among new ones.
            with _writing(last):
                self._set_aside(last, last, undo)
        for target in self._targets:
            with _writing(target):
                for stale in _own_sidecars(target):
                    if stale.is_file() and _place(stale) not in self._places:
                        self._set_aside(stale, target, undo)
                for path, draft in self._sidecars[target].items():
                    if _place(path) not in self._places:
                        with suppress(FileExistsError):
                            _add(draft, path, undo)
                if self._overwrite and os.path.lexists(target):
                    self._replace(target, undo)
                else:
                    try:
                        _add(self.draft(target), target, undo)
                    except FileExistsError:
                        raise _already_there(target) from None

    def _set_aside(self, path: Path, target: Path, undo: ExitStack) -> None:
        kept = path.rename(self.draft(target).with_name(f".old{path.name.removeprefix(target.name)}"))
        undo.callback(kept.replace, path)

    def _replace(self, target: Path, undo: ExitStack) -> None:
        draft = self.draft(target)
        try:  # a second link keeps the old file without a moment in which the name is missing
            os.link(target, kept := draft.with_name(".old"), follow_symlinks=False)
            undo.callback(kept.replace, target)
        except (OSError, NotImplementedError):
            self._set_aside(target, target, undo)
        draft.replace(target)


def _add(draft: Path, path: Path, undo: ExitStack) -> None:
    """Publish under a name that must be free. Unlike a rename, a link fails if it is not."""
    try:
        os.link(draft, path)
    except OSError:
        if os.path.lexists(path):
            raise FileExistsError(path) from None
        draft.rename(path)  # FAT and many network shares have no links
    undo.callback(path.unlink)


def _already_there(target: Path) -> OutputError:
    return OutputError(f"{target} already exists. Pass --overwrite to replace it, or choose another name.")


def _own_sidecars(target: Path) -> list[Path]:
    return [target.with_name(target.name + ending) for ending in _SIDECARS.get(target.suffix.lower(), ())]


def _place(path: Path) -> Path:
    return path.parent.resolve() / path.name


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.resolve().stat()  # resolved, because new/../after.tif exists once new/ has been made
    except (OSError, RuntimeError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _cannot_write(target, error) from error
