"""glibc hands each cell's arrays back to the kernel, which has to clear them again for the next. This stops that."""

import ctypes
import functools
import gc
import os
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from malloc.h
_LARGEST_REUSED = 31 << 20
_CORES_PER_HEAP = 4


def _set(option: int, value: int) -> None:
    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        set_option(option, value)


@functools.cache
def keep_freed_memory() -> None:
    """glibc would learn much the same limits by itself, but not in any process that descends from a dask cluster's.

    dask leaves `MALLOC_TRIM_THRESHOLD_` in the environment, under which a run takes twice as long.
    """
    _set(_MMAP_THRESHOLD, _LARGEST_REUSED)
    _set(_TRIM_THRESHOLD, 2 * _LARGEST_REUSED)


def tune_process() -> None:
    """Settings for a process that is ours alone, and so not for the library."""
    # Start-up makes many objects and next to no garbage; searching them for cycles is a tenth of a small run.
    gc.set_threshold(200_000)
    keep_freed_memory()
    # Each heap keeps its own peak, so a few threads share one.
    _set(_ARENA_MAX, -(-(os.cpu_count() or 1) // _CORES_PER_HEAP))


def return_freed_memory() -> None:
    """After a step whose many small arrays the next cannot reuse."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
