"""The plot and the report of a job. Only a job that asks for them pays for importing matplotlib."""

import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from geochange.config.load import to_yaml
from geochange.report.answer import Answer
from geochange.report.page import write_report
from geochange.report.plots import plot_fit, save_plot
from geochange.results import Preview, Summary, Timeline, ZoneAreas
from geochange.workflow.fit import Fitted, report_thumbnail

_VERBS = {None: "changed", "burn": "burnt", "flood": "flooded", "vegetation_loss": "lost vegetation"}
_DRAWING = threading.Lock()  # the pairs of a batch share matplotlib's text caches


def draw(
    fitted: Fitted,
    summary: Summary,
    zones: ZoneAreas,
    thumbnails: Mapping[str, NDArray[Any]],
    paths: Mapping[str, Path],
    timeline: Timeline | None,
) -> None:
    plan, mixture, dates = fitted.plan, fitted.decision.mixture, fitted.measured.glimpse
    with _DRAWING:
        if path := paths.get("plot"):
            figure = plot_fit(
                fitted.histogram, mixture, threshold=summary.threshold, difference=thumbnails["difference"]
            )
            save_plot(figure, path, path.suffix[1:].lower())
        if (path := paths.get("report")) and dates is not None:
            names = tuple(plan.band_names[band] for band in report_thumbnail(plan).bands if band < len(plan.band_names))
            before, after = dates[: len(names)], dates[len(names) :]
            preview = Preview(before, after, bands=names, sar=plan.job.sar, **thumbnails)
            table, borders = (zones, plan.zones.placed) if plan.zones else ({}, None)
            answer = Answer(plan.grid, fitted.measured.labeller.classes, table, borders, _VERBS[plan.job.target])
            write_report(path, summary, fitted.histogram, mixture, preview, to_yaml(plan.job), answer, timeline)
