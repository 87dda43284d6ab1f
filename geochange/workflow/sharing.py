"""Keeping the cores, or a cluster, busy with the pairs of a batch."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, TypeVar

from geochange.core.mixture import Mixture
from geochange.cube.pieces import Pieces
from geochange.engine.progress import Observer
from geochange.engine.runners import Runner, Threads
from geochange.engine.tasks import Task
from geochange.errors import ClusterError, GeochangeError
from geochange.workflow.faults import explained
from geochange.workflow.plan import Plan

T = TypeVar("T")
Step = Callable[[Runner, Observer], T]

_SMALL_PIXELS = 8_000_000  # a pair of this size has too few blocks to fill the cores alone
_MOST_AT_ONCE = 32
_PAIRS_PER_PROCESS = 10  # fewer would not pay for starting it


@dataclass
class Attempt(Observer, Generic[T]):
    """One pair's step: its result or its error, and the fits that it reported."""

    result: T | None = None
    error: str | None = None
    fits: list[tuple[Mixture, str | None]] = field(default_factory=list)

    @classmethod
    def of(cls, step: Callable[[Observer], T]) -> Attempt[T]:
        attempt = cls()
        try:
            with explained():
                attempt.result = step(attempt)
        except ClusterError:
            raise  # the fault of no pair
        except GeochangeError as error:
            attempt.error = str(error)
        return attempt

    def fitted(self, mixture: Mixture, name: str | None) -> None:
        self.fits.append((mixture, name))


@dataclass(frozen=True)
class Sharing:
    """Small pairs run side by side; large ones take turns on all threads.

    `processes` is for the command line. A new process imports the main script again, which a user's may not bear.
    """

    runner: Runner
    processes: bool

    def run(self, stage: str, plans: Mapping[int, Plan], steps: Mapping[int, Step[T]]) -> dict[int, Attempt[T]]:
        runner, attempts, done = self.runner, dict[int, Attempt[T]](), itertools.count(1)

        def keep(position: int, attempt: Attempt[T]) -> None:
            attempts[position] = attempt
            while attempt.fits:
                runner.observer.fitted(*attempt.fits.pop())
            runner.observer.advanced(stage, next(done), len(steps))

        def run(position: int, on: Runner) -> None:
            keep(position, Attempt.of(partial(steps[position], on)))

        runner.observer.advanced(stage, 0, len(steps))
        small = [position for position in steps if _is_small(plans[position])]
        is_local = isinstance(runner, Threads)
        count = min(runner.threads, len(small) // _PAIRS_PER_PROCESS)
        if self.processes and is_local and count > 1:
            from geochange.engine.processes import in_processes

            in_processes({i: partial(_attempt_on, runner.threads // count, steps[i]) for i in small}, count, keep)
        if left := [position for position in small if position not in attempts]:
            alone = Threads(max(1, runner.threads // len(left))) if is_local else runner.unwatched()
            at_once = runner.threads if is_local else min(2 * runner.threads, _MOST_AT_ONCE)
            with ThreadPoolExecutor(at_once) as pool:
                try:
                    list(pool.map(partial(run, on=alone), left))
                except BaseException:
                    alone.stop()
                    raise
        for position in sorted(steps.keys() - attempts.keys()):
            run(position, runner)
        return dict(sorted(attempts.items()))


def near_the_data(work: Callable[[Plan, Runner], T], plan: Plan, runner: Runner) -> T:
    """On a cluster, a small pair's `work` is one task, so that the client is spared the learning between its passes.

    The codes come back with the fit, and are classified here.
    """
    if isinstance(runner, Threads) or not _is_small(plan):
        return work(plan, runner)
    found: list[T] = []
    runner.run("pair", [Task("pair", partial(_on_one_thread, work, plan))], found.append)
    return found[0]


def _is_small(plan: Plan) -> bool:
    return plan.cube.grid.window.size <= _SMALL_PIXELS


def _attempt_on(threads: int, step: Step[T]) -> Attempt[T]:
    return Attempt.of(partial(step, Threads(threads)))


def _on_one_thread(work: Callable[[Plan, Runner], T], plan: Plan) -> Pieces:
    return Pieces(facts=work(plan, Threads(1)))
