"""Whole small jobs in other processes. Such a job is mostly Python, which threads cannot run side by side."""

import itertools
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, ProcessPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from geochange.allocator import tune_process

T = TypeVar("T")


def in_processes(calls: Mapping[int, Callable[[], T]], count: int, consume: Callable[[int, T], None]) -> None:
    """Hands each call's key and result to `consume`. If a process dies or none can start, the rest are left undone."""
    waiting, running = iter(calls.items()), dict[Future[T], int]()
    with suppress(BrokenExecutor, OSError, NotImplementedError), ExitStack() as stack:
        pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start)
        stack.callback(pool.shutdown, cancel_futures=True)  # it waits for the jobs under way, which then end whole
        while True:
            with _ctrl_c_blocked():
                running |= {pool.submit(call): key for key, call in itertools.islice(waiting, count + 1 - len(running))}
            if not running:
                return
            for future in sorted(wait(running, return_when=FIRST_COMPLETED).done, key=lambda f: bool(f.exception())):
                consume(running.pop(future), future.result())


@contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """A terminal sends Ctrl-C to every process. Those started here inherit the block, so only this one hears it."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
        yield


def _start() -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    tune_process()
    threading.Thread(target=end_with_parent, daemon=True).start()
