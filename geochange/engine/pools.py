"""Threads that outlast a pass, since GDAL is slow to open its database of projections anew in each."""

import os
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

_idle = defaultdict[tuple[int, int], list[ThreadPoolExecutor]](list)


@contextmanager
def borrowed_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """For this caller alone. After an error it waits for its tasks, so that none still writes while a job cleans up."""
    idle = _idle[os.getpid(), threads]  # a forked process has none of its parent's threads
    try:
        pool = idle.pop()
    except IndexError:
        pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    except BaseException:
        pool.shutdown()
        raise
    idle.append(pool)
