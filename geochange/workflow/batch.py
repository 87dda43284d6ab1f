"""Many pairs in one run. A bad pair fails alone, and a second run does only what is left."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeVar

from dask.delayed import delayed

from geochange.config.schema import Pipeline
from geochange.config.secrets import redact
from geochange.engine.progress import Observer
from geochange.engine.runners import Runner, Threads, Watched, open_runner
from geochange.errors import ClusterError, GeochangeError
from geochange.io.staging import refuse_inputs
from geochange.results import Failure, Summary
from geochange.workflow import shared_fit
from geochange.workflow.batch_table import check_table, write_table
from geochange.workflow.faults import explained
from geochange.workflow.fit import Fitted
from geochange.workflow.job import Order
from geochange.workflow.plan import Plan, make_plan, named_inputs

T = TypeVar("T")

_SMALL_PIXELS = 8_000_000  # a pair of this size has too few blocks to fill the cores alone
_MOST_AT_ONCE = 32
_SHARED_FIT_ADVICE = "\nWith fit: shared, every mask is stale once any pair is added, changed, mended or lost."


class Batch:
    """The plans of a pipeline's pairs, and the failures so far, by position. Making one reads headers only."""

    def __init__(self, pipeline: Pipeline, observer: Observer, overwrite: bool) -> None:
        self.pipeline, self._observer, self._overwrite = pipeline, observer, overwrite
        self.failures: dict[int, Failure] = {}
        jobs = pipeline.jobs
        self.plans = self._each("plan", range(len(jobs)), lambda i: make_plan(jobs[i]))
        # One pair's output may be another's input, even that of a pair that cannot be planned.
        inputs = {*pipeline.files, *(file for plan in self.plans.values() for file in plan.local_inputs)}
        inputs |= {file for job in jobs for file in named_inputs(job)}
        refuse_inputs([path for job in jobs for path in job.output.paths().values()], inputs)
        if pipeline.table:
            check_table(pipeline.table, inputs, overwrite)
        if pipeline.fit == "shared":
            count = shared_fit.usual_band_count(self.plans)
            self.plans = self._each(None, self.plans, lambda i: shared_fit.with_band_count(self.plans[i], count))

    def orders(self, members: Mapping[int, Plan]) -> dict[int, Order]:
        """What is left to write for each of `members`, which are all that take part in a shared fit."""
        is_shared = self.pipeline.fit == "shared"
        prints = shared_fit.shared_fingerprints(members) if is_shared else {i: members[i].fingerprint for i in members}
        orders = self._each(None, members, lambda i: Order.of(members[i], prints[i], self._overwrite))
        for position in members.keys() - orders.keys():
            if is_shared and "--overwrite" in (failure := self.failures[position]).error:
                self.failures[position] = Failure(failure.name, failure.error + _SHARED_FIT_ADVICE)
        return orders

    def run(self) -> list[Summary | Failure]:
        orders = self.orders(self.plans)
        done = {position: order.finished for position, order in orders.items() if order.finished}
        if len(done) < len(orders):
            with open_runner(self.pipeline.compute, self._observer) as runner:
                done = self._fulfil(orders, runner)
        outcomes = [done.get(position) or self.failures[position] for position in range(len(self.pipeline.jobs))]
        if self.pipeline.table:
            write_table(self.pipeline.table, outcomes)
        return outcomes

    def _fulfil(self, orders: dict[int, Order], runner: Runner) -> dict[int, Summary]:
        fitted: dict[int, Fitted] = {}
        if self.pipeline.fit == "shared":
            plans = self.plans
            measured = self._share_out(
                "histograms", plans, runner, lambda i, on: shared_fit.measure_lightly(plans[i], on)
            )
            if len(measured) < len(plans):  # a mask must not vouch for a pair that had no part in its fit
                orders = self.orders({position: plans[position] for position in measured})
            fitted = shared_fit.fit_together(measured)
        done = {position: order.finished for position, order in orders.items() if order.finished}
        left = [position for position in orders if position not in done]
        return done | self._share_out(
            "pairs", left, runner, lambda i, on: orders[i].fulfil(on, self._observer, fitted.get(i))
        )

    def _attempt(self, position: int, step: Callable[[], T]) -> dict[int, T]:
        try:
            with explained():
                return {position: step()}
        except ClusterError:
            raise  # the fault of no pair
        except GeochangeError as error:
            self.failures[position] = Failure(self.pipeline.jobs[position].name, redact(str(error)))
            return {}

    def _each(self, stage: str | None, positions: Iterable[int], step: Callable[[int], T]) -> dict[int, T]:
        positions, results = list(positions), {}
        for count, position in enumerate(positions, 1):
            results.update(self._attempt(position, partial(step, position)))
            if stage:
                self._observer.advanced(stage, count, len(positions))
        return results

    def _share_out(
        self, stage: str, positions: Iterable[int], runner: Runner, step: Callable[[int, Runner], T]
    ) -> dict[int, T]:
        """Small pairs run side by side, a thread each; large ones take turns on all threads."""
        positions, done = list(positions), itertools.count(1)

        def run(position: int, on: Runner) -> dict[int, T]:
            found = self._attempt(position, partial(step, position, on))
            self._observer.advanced(stage, next(done), len(positions))
            return found

        self._observer.advanced(stage, 0, len(positions))
        small = [position for position in positions if self.plans[position].reader.grid.window.size <= _SMALL_PIXELS]
        alone = Threads(max(1, runner.threads // max(len(small), 1))) if runner.is_local else runner
        at_once = runner.threads if runner.is_local else min(2 * runner.threads, _MOST_AT_ONCE)
        # dask starts with the highest key.
        tasks = [delayed(partial(run, i, alone), name=stage)(dask_key_name=(stage, f"{10**9 - i:010d}")) for i in small]
        found = list(Threads(at_once).compute(tasks, on_failure=alone.stop))
        found += [run(position, Watched(runner, self._observer)) for position in sorted({*positions} - {*small})]
        return dict(sorted(item for results in found for item in results.items()))
