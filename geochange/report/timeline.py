"""A monitor's figures: the changed area over time, and the history of a few pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from geochange.report.plots import BLUE, INK, PALE, RED, Plot, tidy
from geochange.results import PixelHistory, Timeline


def plot_growth(timeline: Timeline, has_areas: bool) -> Figure:
    figure = Plot(figsize=(6.4, 4.4), layout="constrained")
    axes, days = figure.subplots(), np.array(timeline.days, "datetime64[D]")
    totals = np.cumsum([timeline.sizes.get(int(day.replace("-", "")), 0) for day in timeline.days])
    totals = totals / (1e4 if has_areas else 1)
    axes.fill_between(days, totals, step="post", color=RED, alpha=0.15, linewidth=0)
    axes.plot(days, totals, drawstyle="steps-post", color=RED, marker="o", markersize=3)
    axes.set_ylim(0, 1.05 * totals[-1] or 1)
    _by_date(axes, "Hectares so far" if has_areas else "Pixels so far")
    return figure


def plot_histories(histories: Sequence[PixelHistory], since: str) -> Figure:
    figure = Plot(figsize=(6.4, 0.4 + 1.3 * len(histories)), layout="constrained")
    for axes, pixel in zip(figure.subplots(len(histories), sharex=True, squeeze=False)[:, 0], histories, strict=True):
        curve: Any = _dates(pixel.curve)
        axes.axvspan(curve[0], np.array(since, "datetime64[D]"), color=PALE, alpha=0.6, linewidth=0)
        axes.plot(curve, pixel.expected, color=BLUE, linewidth=1.2)
        axes.plot(_dates(pixel.days), pixel.observed, "o", color=INK, markersize=2.5)
        verdict = "unchanged"
        if pixel.began is not None:
            began: Any = _dates(pixel.began)
            axes.axvline(began, color=RED, linewidth=1.2)
            verdict = f"changed on {began}"
        axes.set_title(f"Row {pixel.row}, column {pixel.col}: {verdict}", loc="left", fontsize=9, color=INK)
        _by_date(axes, pixel.quantity)
    return figure


def _dates(days: ArrayLike) -> NDArray[np.datetime64]:
    return np.asarray(days).astype(np.int64).astype("datetime64[D]")


def _by_date(axes: Axes, label: str) -> None:
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=8))  # type: ignore[no-untyped-call]
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    tidy(axes, "", label)
