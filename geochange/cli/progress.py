"""Progress on standard error: bars on a terminal, and the fit's iterations with --verbose."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from geochange.cli.display import say
from geochange.core.mixture import Mixture
from geochange.engine.progress import Observer
from geochange.results import in_words

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


class _Lines(Observer):
    def __init__(self, verbose: bool) -> None:
        self._verbose = verbose

    def said(self, sentence: str) -> None:
        say(sentence, err=True)

    def fitted(self, mixture: Mixture, name: str | None) -> None:
        if self._verbose:
            lines = (
                f"{f'{name}: ' if name else ''}iteration {number:3}  unchanged {in_words(step.unchanged)}  "
                f"changed {in_words(step.changed)}  log-likelihood {step.log_likelihood:.10g}"
                for number, step in enumerate(mixture.trace)
            )
            self.said("\n".join(lines))


class _Bars(_Lines):
    def __init__(self, verbose: bool, progress: Progress) -> None:
        super().__init__(verbose)
        self._progress, self._lock = progress, threading.Lock()
        self._bars: dict[str, TaskID] = {}

    def advanced(self, stage: str, done: int, total: int) -> None:
        with self._lock:
            if stage not in self._bars:
                self._bars[stage] = self._progress.add_task(f"{stage:10}")
            if not done:
                self._progress.reset(self._bars[stage], total=total)
            self._progress.update(self._bars[stage], completed=done)


@contextmanager
def watching(quiet: bool, verbose: bool) -> Iterator[Observer]:
    if quiet or not (sys.stderr and sys.stderr.isatty()):
        yield Observer() if quiet else _Lines(verbose)
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True, soft_wrap=True), transient=True, redirect_stdout=False) as progress:
        yield _Bars(verbose, progress)
