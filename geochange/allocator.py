"""A setting of the C library that belongs to a whole process: the command line's, or a cluster's worker."""

import ctypes
import functools
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


@functools.cache
def keep_freed_memory() -> None:
    """Otherwise glibc hands each cell's arrays back to the kernel, which has to clear them again for the next."""
    if sys.platform == "linux" and (set_option := getattr(ctypes.CDLL(None), "mallopt", None)):
        set_option(_MMAP_THRESHOLD, 32 << 20)
        set_option(_TRIM_THRESHOLD, 128 << 20)
