"""Running or checking a whole pipeline. Every command and `geochange.run` comes through here."""

from typing import Any

from geochange.config.schema import Pipeline
from geochange.engine.progress import Observer
from geochange.engine.runners import Watched, open_runner
from geochange.errors import GeochangeError
from geochange.io.staging import refuse_inputs
from geochange.results import Failure, Summary
from geochange.workflow.batch import run_batch
from geochange.workflow.job import Order
from geochange.workflow.plan import make_plan
from geochange.workflow.wording import describe_plan


def run_pipeline(pipeline: Pipeline, observer: Observer, overwrite: bool) -> Summary | list[Summary | Failure]:
    """A single pair raises its error. A batch lists its failures, in the pipeline's order."""
    if pipeline.batch:
        with open_runner(pipeline.compute, observer) as runner:
            return run_batch(pipeline, runner, observer, overwrite)
    plan = make_plan(pipeline.jobs[0])
    order = Order.of(plan, plan.fingerprint, overwrite, pipeline.files)
    with open_runner(pipeline.compute, observer) as runner:
        return order.fulfil(Watched(runner, observer), observer)


def check_pipeline(pipeline: Pipeline) -> list[dict[str, Any]]:
    """Each pair's plan, or, in a batch, its failure. Nothing is written."""
    checked = []
    for job in pipeline.jobs:
        try:
            plan = make_plan(job)
            refuse_inputs(job.output.paths().values(), [*plan.local_inputs, *pipeline.files])
            order = Order.of(plan, plan.fingerprint, overwrite=True)
        except GeochangeError as error:
            if not pipeline.batch:
                raise
            checked.append(Failure(job.name, str(error)).as_dict())
            continue
        in_the_way = [str(path) for path in order.targets.values() if path.exists()]
        status = "up_to_date" if order.finished else "ready"
        checked.append(
            {"status": status, **describe_plan(plan), "would_replace": in_the_way * (pipeline.fit != "shared")}
        )
    return checked
