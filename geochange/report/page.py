"""The report: one HTML file that needs no other file and no network."""

from __future__ import annotations

import base64
import io
import os
from pathlib import Path

import cv2
import jinja2
import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from geochange.core.histogram import Histogram
from geochange.core.mixture import Mixture
from geochange.core.pixels import Bytes
from geochange.outputs.styles import Legend
from geochange.report import plots
from geochange.report.answer import Answer, in_words
from geochange.report.map_frame import MapFrame
from geochange.report.pictures import date_pictures, mask_picture
from geochange.report.timeline import plot_growth, plot_histories
from geochange.results import Preview, Summary, Timeline, area, hectares, percent

_LOSSLESS_PIXELS = 250_000  # a smaller picture is enlarged on screen, where JPEG's blocks would show


def write_report(
    path: str | os.PathLike[str],
    summary: Summary,
    histogram: Histogram,
    mixture: Mixture,
    preview: Preview,
    pipeline_yaml: str,
    answer: Answer,
    timeline: Timeline | None = None,
) -> None:
    """Write the report of a finished job. Its size depends on the preview's, not on the scene's."""
    limits = plots.value_range(histogram, mixture, summary.threshold)
    dates = date_pictures(preview)
    latest = dates.before if dates.after is None else dates.after
    difference = plots.DIFFERENCE_COLOURS(Normalize(*limits)(preview.difference), bytes=True)
    backdrop = np.asarray(cv2.cvtColor(latest, cv2.COLOR_RGB2GRAY), np.uint8) // 3 * 2 + 80  # pale, under the colours
    if preview.outside is not None:
        backdrop[preview.outside] = 255
    classes = preview.mask if preview.classes is None else preview.classes
    images = {
        "backdrop": _photograph(backdrop),
        "mask": _picture(mask_picture(classes, Legend.of(answer.classes), preview.outside), "png"),
        "difference": _photograph(difference[..., :3]),
        "scale": _picture(plots.DIFFERENCE_COLOURS(np.linspace(0, 1, 256)[None], bytes=True), "png"),
        "fit": _drawing(plots.plot_fit(histogram, mixture, threshold=summary.threshold)),
        "convergence": _drawing(plots.plot_convergence(mixture)),
    }
    if dates.after is not None:
        images |= {"before": _photograph(dates.before), "after": _photograph(dates.after)}
    if timeline:
        images["growth"] = _drawing(plot_growth(timeline, summary.changed_area_m2 is not None))
    if timeline and timeline.pixels:
        images["histories"] = _drawing(plot_histories(timeline.pixels, timeline.days[0]))

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("geochange.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        area=area, percent=percent, count="{:,}".format, value=lambda value: plots.number(value, limits)
    )
    templates.filters.update(hectares=hectares, words=in_words)
    page = templates.get_template("page.html.j2").render(
        summary=summary,
        answer=answer,
        frame=MapFrame.of(answer.grid),
        images=images,
        caption=dates.caption,
        shape=preview.mask.shape,
        limits=limits,
        colours={"changed": plots.RED, "unchanged": plots.BLUE, "unseen": plots.GREY},
        pipeline=pipeline_yaml,
    )
    # A file name need not be valid Unicode.
    Path(path).write_text(page, encoding="utf-8", errors="backslashreplace")


def _photograph(picture: Bytes) -> str:
    if picture.shape[0] * picture.shape[1] <= _LOSSLESS_PIXELS:
        return _picture(picture, "png")
    return _picture(picture, "jpeg", cv2.IMWRITE_JPEG_QUALITY, 80)


def _picture(picture: Bytes, format: str, *options: int) -> str:
    if picture.ndim == 3:  # OpenCV wants blue first
        picture = picture[..., [2, 1, 0, 3][: picture.shape[2]]]
    return _data_url(format, cv2.imencode(f".{format}", picture, options)[1].tobytes())


def _drawing(figure: Figure) -> str:
    buffer = io.BytesIO()
    plots.save_plot(figure, buffer, "svg")
    return _data_url("svg+xml", buffer.getvalue())


def _data_url(format: str, content: bytes) -> str:
    return f"data:image/{format};base64,{base64.b64encode(content).decode()}"
