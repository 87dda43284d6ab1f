"""Many pairs in one run. A bad pair fails alone, and a second run does only what is left."""

from __future__ import annotations

import hashlib
import itertools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from dask.delayed import delayed

from geochange.config.schema import Pipeline
from geochange.config.secrets import redact
from geochange.core.detector import decide
from geochange.core.histogram import Histogram
from geochange.engine.progress import Observer
from geochange.engine.runners import Runner, Threads, Watched
from geochange.errors import ClusterError, GeochangeError, PipelineError
from geochange.io.staging import refuse_inputs
from geochange.results import Failure, Summary
from geochange.workflow.batch_table import check_table, write_table
from geochange.workflow.fit import Fitted, measure
from geochange.workflow.job import Order
from geochange.workflow.plan import Plan, make_plan, named_inputs

T = TypeVar("T")

_SMALL_PIXELS = 8_000_000  # a pair of this size has too few blocks to fill the cores alone
_MOST_AT_ONCE = 32


@dataclass
class _Batch:
    """Pairs are known by their position in the pipeline."""

    pipeline: Pipeline
    runner: Runner
    observer: Observer
    failures: dict[int, Failure] = field(default_factory=dict)

    def attempt(self, steps: Mapping[int, Callable[[], T]]) -> dict[int, T]:
        results = {}
        for position, step in steps.items():
            try:
                results[position] = step()
            except ClusterError:
                raise  # the fault of no pair
            except GeochangeError as error:
                self.failures[position] = Failure(self.pipeline.jobs[position].name, redact(str(error)))
        return results

    def share_out(self, stage: str, plans: Mapping[int, Plan], step: Callable[[int, Runner], T]) -> dict[int, T]:
        """Small pairs run side by side, a thread each; large ones take turns on all threads."""
        done = itertools.count(1)

        def run(position: int, runner: Runner) -> dict[int, T]:
            found = self.attempt({position: partial(step, position, runner)})
            self.observer.advanced(stage, next(done), len(plans))
            return found

        self.observer.advanced(stage, 0, len(plans))
        small = [position for position, plan in plans.items() if plan.reader.grid.window.size <= _SMALL_PIXELS]
        small = small if len(small) > 1 else []
        alone = Threads(1) if self.runner.is_local else self.runner
        at_once = self.runner.threads if self.runner.is_local else min(2 * self.runner.threads, _MOST_AT_ONCE)
        found = list(Threads(at_once).compute([delayed(partial(run, position, alone))() for position in small]))
        found += [run(position, Watched(self.runner, self.observer)) for position in sorted(plans.keys() - set(small))]
        return dict(sorted(item for results in found for item in results.items()))


def run_batch(pipeline: Pipeline, runner: Runner, observer: Observer, overwrite: bool) -> list[Summary | Failure]:
    batch = _Batch(pipeline, runner, observer)
    plans = batch.attempt({position: partial(make_plan, job) for position, job in enumerate(pipeline.jobs)})
    # One pair's output may be another's input, even that of a pair that cannot be planned.
    inputs = [*pipeline.files, *(file for plan in plans.values() for file in plan.local_inputs)]
    inputs += [file for job in pipeline.jobs for file in named_inputs(job)]
    refuse_inputs([path for job in pipeline.jobs for path in job.output.paths().values()], inputs)
    if pipeline.table:
        check_table(pipeline.table, inputs, overwrite)

    prints = _shared_fingerprints(plans) if pipeline.fit == "shared" else {i: p.fingerprint for i, p in plans.items()}
    orders = batch.attempt({i: partial(Order.of, plan, prints[i], overwrite) for i, plan in plans.items()})
    fitted: dict[int, Fitted] = {}
    if pipeline.fit == "shared" and not all(order.finished for order in orders.values()):
        fitted = _fit_together(batch, plans)
    left = {position: plans[position] for position in orders if position not in batch.failures}
    done = batch.share_out("pairs", left, lambda i, runner: orders[i].fulfil(runner, observer, fitted.get(i)))

    outcomes = [done.get(position) or batch.failures[position] for position in range(len(pipeline.jobs))]
    if pipeline.table:
        write_table(pipeline.table, outcomes)
    return outcomes


def _shared_fingerprints(plans: Mapping[int, Plan]) -> dict[int, str | None]:
    """With one fit, each mask depends on every pair."""
    own = [plan.fingerprint for plan in plans.values()]
    everyone = "".join(sorted(map(str, own)))
    return {
        position: None if None in own else hashlib.sha256(f"{plan.fingerprint} {everyone}".encode()).hexdigest()
        for position, plan in plans.items()
    }


def _fit_together(batch: _Batch, plans: Mapping[int, Plan]) -> dict[int, Fitted]:
    if len({(plan.recipe, plan.job.difference.index, len(plan.band_names)) for plan in plans.values()}) > 1:
        raise PipelineError("fit: shared needs one method, the same settings and as many bands for every pair.")
    # Keeping the codes of every pair until the fit would take scratch space without bound.
    measured = batch.share_out("histograms", plans, lambda i, runner: measure(plans[i], runner, keep_codes=False))
    if not measured:
        return {}
    histogram = Histogram.merged(scene.histogram for scene in measured.values())
    largest = max(measured.values(), key=lambda scene: scene.histogram.total)
    decision = decide(histogram, largest.image.difference, largest.plan.recipe)
    return {position: Fitted(scene, histogram, decision) for position, scene in measured.items()}
