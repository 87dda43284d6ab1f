"""glibc hands each cell's arrays back to the kernel, which has to clear them again for the next. This stops that."""

import ctypes
import functools
import os
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # from malloc.h
_LARGEST_REUSED = 31 << 20


@functools.cache
def keep_freed_memory() -> None:
    """For a process that is ours to set: the command line's, or a cluster's worker."""
    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        set_option(_MMAP_THRESHOLD, _LARGEST_REUSED)
        set_option(_TRIM_THRESHOLD, 128 << 20)
        set_option(_ARENA_MAX, os.cpu_count() or 1)  # or each thread that waits for a server keeps its own


@functools.cache
def expect_large_arrays() -> None:
    """For the library, which sets nothing. Once a large block is freed, glibc reuses all that are smaller."""
    bytes(_LARGEST_REUSED)


def return_freed_memory() -> None:
    """After a step whose many small arrays the next cannot reuse."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
