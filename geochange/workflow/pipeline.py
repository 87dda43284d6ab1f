"""Running or checking a whole pipeline. Every command and `geochange.run` comes through here."""

from typing import Any

from geochange.config.schema import Pipeline
from geochange.engine.progress import Observer
from geochange.engine.runners import open_runner
from geochange.outputs.scratch import sweep
from geochange.results import Failure, Summary
from geochange.workflow.batch import Batch
from geochange.workflow.faults import explained
from geochange.workflow.job import Order
from geochange.workflow.plan import make_plan
from geochange.workflow.wording import describe_plan


@explained()
def run_pipeline(
    pipeline: Pipeline, observer: Observer, overwrite: bool, *, processes: bool = False
) -> Summary | list[Summary | Failure]:
    """A single pair raises its error. A batch lists its failures, in the pipeline's order, and may use `processes`."""
    _sweep(pipeline)
    if pipeline.batch:
        try:
            return Batch(pipeline, observer, overwrite).run(processes)
        finally:
            _sweep(pipeline)  # one of its processes may have been killed
    order = _only_order(pipeline, overwrite)
    if order.finished:
        return order.finished
    with open_runner(pipeline.compute, observer) as runner:
        return order.fulfil(runner, observer)


@explained()
def check_pipeline(pipeline: Pipeline) -> list[dict[str, Any]]:
    """Each pair's plan, or, in a batch, its failure. Nothing is written."""
    if not pipeline.batch:
        return [_described(_only_order(pipeline, overwrite=True))]
    batch = Batch(pipeline, Observer(), overwrite=True)
    orders = batch.orders(batch.plans)
    return [_described(orders[i]) if i in orders else batch.failures[i].as_dict() for i in range(len(pipeline.jobs))]


def _sweep(pipeline: Pipeline) -> None:
    for folder in {path.parent for job in pipeline.jobs for path in job.output.paths().values()}:
        sweep(folder)


def _only_order(pipeline: Pipeline, overwrite: bool) -> Order:
    plan = make_plan(pipeline.jobs[0])
    return Order.of(plan, plan.fingerprint, overwrite, pipeline.files)


def _described(order: Order) -> dict[str, Any]:
    in_the_way = [str(path) for path in order.targets.values() if path.exists()]
    status = "up_to_date" if order.finished else "ready"
    return {"status": status, **describe_plan(order.plan), "would_replace": in_the_way}
