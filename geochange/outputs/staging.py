"""All of a job's outputs or none: each is drafted beside its target, and they are put in place together."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from geochange.outputs import packages
from geochange.outputs.refusals import (
    already_there,
    cannot_write,
    check_targets,
    own_sidecars,
    place_of,
    refuse_unwritable,
    writing,
)
from geochange.outputs.scratch import (
    ScratchFolder,
    folder_locked,
    signals_deferred,
)
from geochange.outputs.styles import is_untouched
from geochange.sources.aliases import alias, legible


class Staging:
    """Drafts of `targets`, which `commit` publishes in that order. Leaving the block removes every draft."""

    def __init__(self, targets: Sequence[Path], *, inputs: Iterable[Path], overwrite: bool) -> None:
        self._targets, self._overwrite = list(targets), overwrite
        self._folders: dict[Path, ScratchFolder] = {}
        self._sidecars: dict[Path, dict[Path, Path]] = {target: {} for target in targets}
        self._created: set[Path] = set()
        self._copied: dict[Path, packages.State] = {}
        check_targets(targets, inputs, overwrite)
        self._places = set(map(place_of, targets))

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
            raise cannot_write(", ".join(map(str, named or self._targets)), error) from error

    def draft(self, target: Path) -> Path:
        """Where to write `target` for now. Scratch files put beside it are removed with it.

        The draft of a GeoPackage that exists starts as its copy, so that its other layers stay.
        """
        if target not in self._folders:
            with writing(target), signals_deferred():
                self._created |= {folder for folder in target.absolute().parents if not folder.exists()}
                self._folders[target] = ScratchFolder(target.absolute().parent)
            with writing(target):
                if self._overwrite and (state := packages.start_from(target, self.draft(target))):
                    self._copied[target] = state
        return Path(alias(str(self._folders[target].path)), legible(target.name))

    def sidecar(self, target: Path, path: Path, text: str) -> None:
        """Publish `text` as `path` along with `target`.

        One named after the whole target (change.tif.aux.xml) is the target's own and is replaced with it. Any other
        (change.qml) may be the user's work or another layer's, so it is only added, or replaces a style that
        geochange wrote and nobody edited.
        """
        draft = self.draft(target).with_name(path.name)
        with writing(path):
            draft.write_text(text, encoding="utf-8")
        self._sidecars[target][path] = draft

    def commit(self) -> None:
        """Put every draft in place, or, if one cannot be, put back what was there."""
        for target in self._targets:
            with writing(target):
                for draft in (self.draft(target), *self._sidecars[target].values()):
                    _flush(draft, os.O_RDWR)
        folders = sorted({place.parent for place in self._places})
        with ExitStack() as locks:
            for folder in folders:
                locks.enter_context(folder_locked(folder))
            for target in self._targets:
                refuse_unwritable(target, self._overwrite)  # another run may have finished since
            for target, state in self._copied.items():
                packages.refuse_edited(target, state)
            with signals_deferred(), ExitStack() as undo:
                self._publish(undo)
                undo.pop_all()
        for folder in folders:
            with suppress(OSError):  # not every file system can flush a folder
                _flush(folder, os.O_RDONLY)

    def _publish(self, undo: ExitStack) -> None:
        if self._overwrite and len(self._targets) > 1 and os.path.lexists(last := self._targets[-1]):
            # The last target vouches for the rest: a kill must not leave the old one among new ones.
            with writing(last):
                self._set_aside(last, last, undo)
        for target in self._targets:
            with writing(target):
                for stale in own_sidecars(target):
                    if stale.is_file() and place_of(stale) not in self._places:
                        self._set_aside(stale, target, undo)
                for path, draft in self._sidecars[target].items():
                    if place_of(path) not in self._places:
                        if is_untouched(path):
                            self._set_aside(path, target, undo)
                        with suppress(FileExistsError):
                            _add(draft, path, undo)
                if self._overwrite and os.path.lexists(target):
                    self._replace(target, undo)
                else:
                    try:
                        _add(self.draft(target), target, undo)
                    except FileExistsError:
                        raise already_there(target) from None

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


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
