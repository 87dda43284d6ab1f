"""Many pairs in one run. A bad pair fails alone, and a second run does only what is left."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import TypeVar, cast

from geochange.config.schema import Pipeline
from geochange.config.secrets import redact
from geochange.engine.progress import Observer
from geochange.engine.runners import Runner, open_runner
from geochange.outputs.refusals import refuse_inputs
from geochange.results import Failure, Summary
from geochange.workflow import shared_fit
from geochange.workflow.batch_table import check_table, write_table
from geochange.workflow.fit import Fitted, Measured, fit, measure
from geochange.workflow.job import Order
from geochange.workflow.plan import Plan, make_plan, named_inputs
from geochange.workflow.sharing import Attempt, Sharing, near_the_data

T = TypeVar("T")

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

    def run(self, processes: bool) -> list[Summary | Failure]:
        orders = self.orders(self.plans)
        done = {position: order.finished for position, order in orders.items() if order.finished}
        if len(done) < len(orders):
            with open_runner(self.pipeline.compute, self._observer) as runner:
                done = self._fulfil(orders, Sharing(runner, processes))
        outcomes = [done.get(position) or self.failures[position] for position in range(len(self.pipeline.jobs))]
        if self.pipeline.table:
            write_table(self.pipeline.table, outcomes)
        return outcomes

    def _fulfil(self, orders: dict[int, Order], sharing: Sharing) -> dict[int, Summary]:
        plans, fitted = self.plans, dict[int, Fitted]()
        if self.pipeline.fit == "shared":
            measured = self._sorted_out(
                sharing.run("histograms", plans, {i: partial(_measure, plans[i]) for i in plans})
            )
            if len(measured) < len(plans):  # a mask must not vouch for a pair that had no part in its fit
                orders = self.orders({position: plans[position] for position in measured})
            fitted = shared_fit.fit_together(measured)
        done = {position: order.finished for position, order in orders.items() if order.finished}
        steps = {i: partial(_map, order, fitted.get(i)) for i, order in orders.items() if i not in done}
        return done | self._sorted_out(sharing.run("pairs", plans, steps))

    def _each(self, stage: str | None, positions: Iterable[int], step: Callable[[int], T]) -> dict[int, T]:
        positions, attempts = list(positions), dict[int, Attempt[T]]()
        for position in positions:
            attempts[position] = Attempt.of(lambda _: step(position))  # noqa: B023 (it is called at once)
            if stage:
                self._observer.advanced(stage, len(attempts), len(positions))
        return self._sorted_out(attempts)

    def _sorted_out(self, attempts: Mapping[int, Attempt[T]]) -> dict[int, T]:
        """The results. The errors become failures."""
        jobs = self.pipeline.jobs
        self.failures |= {i: Failure(jobs[i].name, redact(a.error)) for i, a in attempts.items() if a.error is not None}
        return {position: cast(T, attempt.result) for position, attempt in attempts.items() if attempt.error is None}


def _measure(plan: Plan, runner: Runner, _observer: Observer) -> Measured:
    return near_the_data(shared_fit.measure_lightly, plan, runner)


def _map(order: Order, fitted: Fitted | None, runner: Runner, observer: Observer) -> Summary:
    return order.fulfil(runner, observer, fitted or near_the_data(_fit, order.plan, runner))


def _fit(plan: Plan, runner: Runner) -> Fitted:
    return fit(measure(plan, runner))
