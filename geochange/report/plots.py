"""Figures of the fit. They use no pyplot, so they are safe in threads and need no display."""

from __future__ import annotations

import io
import os
from typing import IO, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray

from geochange.core.histogram import Histogram
from geochange.core.linear import Doubles
from geochange.core.mixture import Mixture
from geochange.core.pixels import CHANGED, NODATA
from geochange.errors import PipelineError
from geochange.outputs.styles import COLOURS

RED, GREY = (f"#{bytes(COLOURS[value][:3]).hex()}" for value in (CHANGED, NODATA))
BLUE, INK, MUTED, PALE = "#2467b3", "#1b2430", "#5b6675", "#dde2e9"
DIFFERENCE_COLOURS = colormaps["magma"].with_extremes(bad=GREY)

_BARS = 140
_TAIL = 0.0005  # the share of pixels at each end that may lie outside a plot
_DWARFED = 0.03  # a class whose peak is below this share of the tallest bar needs a logarithmic axis


class Plot(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        save_plot(self, buffer, "png")
        return buffer.getvalue()


def plot_fit(
    histogram: Histogram,
    mixture: Mixture,
    *,
    threshold: float | None,
    iteration: int | None = None,
    difference: NDArray[Any] | None = None,
) -> Figure:
    """The histogram with both weighted Gaussians and the threshold, beside the difference image if one is given.

    `iteration` draws that step of the fit instead of the last: 0 is the start.
    """
    steps = len(mixture.trace)
    if iteration is not None and not -steps <= iteration < steps:
        raise PipelineError(f"The fit has no iteration {iteration}. Choose one from 0 to {steps - 1}.")
    figure = Plot(figsize=(6.4 if difference is None else 12, 4.4), layout="constrained")
    limits = value_range(histogram, mixture, threshold)
    if difference is not None:
        _draw_difference(figure, difference, limits, threshold)
    axes = figure.add_subplot(111 if difference is None else 122)
    _draw_classes(axes, histogram, mixture, -1 if iteration is None else iteration, limits)
    if threshold is not None:
        label = f"{'Threshold' if iteration is None else 'Final threshold'} {number(threshold, limits)}"
        axes.axvline(threshold, color=INK, linestyle=(0, (4, 3)), linewidth=1.2, label=label)
    axes.legend(frameon=False, ncols=4, loc="lower left", bbox_to_anchor=(-0.02, 1), columnspacing=1.2, fontsize=9)
    if iteration is not None:
        axes.set_title(f"Iteration {iteration % steps} of {steps - 1}", loc="left", pad=28, color=INK)
    return figure


def plot_convergence(mixture: Mixture) -> Figure:
    """The log-likelihood and the two means, iteration by iteration."""
    figure = Plot(figsize=(6.4, 3.4), layout="constrained")
    top, bottom = figure.subplots(2, 1, sharex=True)
    line: dict[str, Any] = {"marker": "o" if len(mixture.trace) < 40 else "", "markersize": 3.5}
    top.plot([step.log_likelihood for step in mixture.trace], color=INK, **line)
    bottom.plot([step.unchanged.mean for step in mixture.trace], color=BLUE, **line)
    bottom.plot([step.changed.mean for step in mixture.trace], color=RED, **line)
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    tidy(top, "", "Log-likelihood")
    tidy(bottom, "Iteration", "Class means")
    figure.align_ylabels()
    return figure


def save_plot(figure: Figure, path: str | os.PathLike[str] | IO[bytes], format: str) -> None:
    """Write a figure as `format` (png, svg, pdf, ...), whatever the name of `path`."""
    figure.savefig(path, format=format, dpi=130, facecolor="white")


def value_range(histogram: Histogram, mixture: Mixture, threshold: float | None) -> tuple[float, float]:
    """The values worth drawing: nearly all pixels, the changed class however rare, and the threshold."""
    low, high = histogram.quantile(_TAIL), histogram.quantile(1 - _TAIL)
    high = max(high, min(mixture.changed.mean + 3 * mixture.changed.variance**0.5, float(histogram.values[-1])))
    if threshold is not None:
        low, high = min(low, threshold), max(high, threshold)
    if high == low:  # a constant image belongs at the dark end of the scale
        high += abs(low) or 1.0
    margin = 0.02 * (high - low)
    return 0.0 if 0 < low < margin else low - margin, high + margin


def number(value: float, limits: tuple[float, float]) -> str:
    """A value with enough digits to place it within `limits`, even if those are far from zero."""
    extra = int(np.log10(max(abs(value) / (limits[1] - limits[0]), 1)))
    return f"{value:.{4 + extra}g}"


def bar_heights(histogram: Histogram, edges: Doubles) -> Doubles:
    """Pixels between equal edges. Each bin is spread towards its neighbours, or grey levels would draw a comb."""
    gaps = np.pad(np.diff(histogram.values), 1, "edge") if histogram.values.size > 1 else np.full(2, np.inf)
    reach = np.minimum(gaps / 2, (edges[-1] - edges[0]) / 60)
    knots = np.column_stack([histogram.values - reach[:-1], histogram.values + reach[1:]])
    running = np.cumsum(histogram.counts)
    below = np.column_stack([running - histogram.counts, running])
    return np.diff(np.interp(edges, knots.ravel(), below.ravel().astype(np.float64)))


def _draw_classes(axes: Axes, histogram: Histogram, mixture: Mixture, step: int, limits: tuple[float, float]) -> None:
    edges = np.linspace(*limits, _BARS + 1)
    heights = bar_heights(histogram, edges)
    axes.stairs(heights, edges, fill=True, color=PALE, label="Pixels")
    classes = mixture.trace[step]
    values = np.sort(np.r_[np.linspace(*limits, 500), classes.unchanged.mean, classes.changed.mean])
    peaks = []
    for name, gaussian, colour in (("Unchanged", classes.unchanged, BLUE), ("Changed", classes.changed, RED)):
        if gaussian.prior:
            curve = np.exp(gaussian.log_density(values)) * histogram.total * (edges[1] - edges[0])
            axes.plot(values, curve, color=colour, linewidth=2, label=f"{name} class")
            peaks.append(curve.max())
    tallest = max(heights.max(), 1)
    if min(peaks) < _DWARFED * tallest:
        axes.set(yscale="log", ylim=(max(min(peaks) / 100, 0.5), 2 * tallest))
    else:
        axes.set(ylim=(0, 1.08 * max(tallest, min(max(peaks), 1.5 * tallest))))
    axes.set_xlim(limits)
    axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    tidy(axes, "Difference", "Pixels (logarithmic)" if axes.get_yscale() == "log" else "Pixels")


def _draw_difference(figure: Figure, image: NDArray[Any], limits: tuple[float, float], threshold: float | None) -> None:
    axes = figure.add_subplot(121)
    shown = axes.imshow(image, cmap=DIFFERENCE_COLOURS, vmin=limits[0], vmax=limits[1])
    axes.set_axis_off()
    axes.set_title("Difference image", color=INK, fontsize=10)
    scale = figure.colorbar(shown, ax=axes, shrink=0.85)
    scale.ax.tick_params(colors=MUTED, labelsize=9)
    if threshold is not None:
        scale.ax.axhline(threshold, color="white", linewidth=2)


def tidy(axes: Axes, x_label: str, y_label: str) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(which="both", color=GREY, labelcolor=MUTED, labelsize=9)
    axes.set_xlabel(x_label, color=MUTED)
    axes.set_ylabel(y_label, color=MUTED)
