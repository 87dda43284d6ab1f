"""Hidden working folders that go when their job ends, or at the next run if it was killed."""

from __future__ import annotations

import math
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from geochange.errors import OutputError

_PREFIX, _SUFFIX, _LOCK = ".geochange-", ".part", ".held"
_PATIENCE_SECONDS = 10


class ScratchFolder:
    """A new hidden folder in `parent`, safe from `sweep` until `remove` or the end of this process."""

    def __init__(self, parent: Path) -> None:
        sweep(parent)
        while True:  # another run's sweep can take the folder in the instant before it is locked
            parent.mkdir(parents=True, exist_ok=True)
            self.path = Path(tempfile.mkdtemp(_SUFFIX, _PREFIX, parent))
            try:
                self._lock = _open_lock(self.path)
            except FileNotFoundError:
                continue
            except OSError:
                shutil.rmtree(self.path, ignore_errors=True)
                raise
            if _try_lock(self._lock) is not False and (self.path / _LOCK).exists():
                return
            os.close(self._lock)

    def remove(self) -> None:
        with signals_deferred():
            os.close(self._lock)
            shutil.rmtree(self.path, ignore_errors=True)

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self.remove()


def sweep(folder: Path) -> None:
    """Remove the working folders that killed runs left in `folder`. Those of live runs stay."""
    with suppress(OSError):
        for left in folder.glob(f"{_PREFIX}*{_SUFFIX}"):
            if left.is_symlink():
                continue
            with suppress(OSError), ExitStack() as stack:
                stack.callback(os.close, lock := _open_lock(left))
                if _try_lock(lock):
                    shutil.rmtree(left, ignore_errors=True)


def require_space(folder: Path, size: int, what: str) -> None:
    """Fail now, not after the work, if `folder` has no room for `size` bytes."""
    free = shutil.disk_usage(nearest_existing(folder)).free
    if free < size:
        raise OutputError(
            f"Cannot write {what}: it needs at least {_in_units(size)} in {folder}, which has {_in_units(free)} free. "
            "Free some space or choose another folder."
        )


def _in_units(size: int) -> str:
    return f"{size / 1e6:,.0f} MB" if size >= 1e7 else f"{math.ceil(size / 1e3):,} kB"


def nearest_existing(path: Path) -> Path:
    path = path.absolute()
    return next(folder for folder in (path, *path.parents) if os.path.lexists(folder))


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Hold Ctrl-C and SIGTERM back until the block has ended."""
    caught: list[int] = []
    try:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():  # the only one that Python interrupts
                for number in (signal.SIGINT, signal.SIGTERM):
                    if (handler := signal.getsignal(number)) is not None:
                        stack.callback(signal.signal, number, handler)
                        signal.signal(number, lambda received, _: caught.append(received))
            yield
    finally:
        if caught:
            signal.raise_signal(caught[0])


@contextmanager
def folder_locked(folder: Path) -> Iterator[None]:
    """Take turns with other runs. A turn lasts milliseconds, so a long wait means that the holder is not a run."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.callback(os.close, lock := os.open(folder, os.O_RDONLY))
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while _try_lock(lock) is False and time.monotonic() < deadline:
                time.sleep(0.005)
        yield


def _open_lock(folder: Path) -> int:
    return os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o600)


def _try_lock(descriptor: int) -> bool | None:
    """True if the lock is now ours, False if another holds it, None where there are no locks."""
    if sys.platform == "win32":
        return None
    import fcntl

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        return None
    return True
