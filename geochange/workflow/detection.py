"""What the library returns."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from geochange.config.load import build_job
from geochange.config.schema import Output
from geochange.core.histogram import Histogram
from geochange.core.mixture import Mixture
from geochange.core.regions import BlockVerdict
from geochange.cube.pieces import Pieces
from geochange.engine.progress import Observer
from geochange.engine.runners import open_runner
from geochange.errors import PipelineError
from geochange.grid import Window
from geochange.outputs.layers import LAYERS, NO_DATES
from geochange.results import Summary, ZoneAreas, in_words, percent
from geochange.workflow.areas import zone_areas
from geochange.workflow.faults import explained
from geochange.workflow.fit import Fitted
from geochange.workflow.job import Order
from geochange.workflow.summary import Tally, summarise
from geochange.workflow.targets import bands_of
from geochange.workflow.wording import method_in_words

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

File = str | os.PathLike[str]


@dataclass(frozen=True)
class MixtureFit(Mixture):
    """A fitted mixture that can draw itself."""

    histogram: Histogram = field(repr=False)

    @classmethod
    def of(cls, mixture: Mixture, histogram: Histogram) -> MixtureFit:
        return cls(**vars(mixture), histogram=histogram)

    @explained()
    def plot(self, iteration: int | None = None) -> Figure:
        """The histogram, both weighted Gaussians and the threshold. `iteration` picks a step; 0 is the start."""
        from geochange.report.plots import plot_fit

        return plot_fit(self.histogram, self, threshold=self.threshold, iteration=iteration)

    def __repr__(self) -> str:
        ending = "converged" if self.converged else "not converged"
        threshold = "none" if self.threshold is None else f"{self.threshold:.6g}"
        lines = [f"<geochange.MixtureFit: threshold {threshold}, {ending} after {len(self.trace) - 1} iterations>"]
        return "\n".join([*lines, f"  unchanged  {in_words(self.unchanged)}", f"  changed    {in_words(self.changed)}"])


class Detection:
    """A fitted pair: its verdict, what was learnt, and its layers as lazy, georeferenced DataArrays.

    Attributes
    ----------
    verdict, reason
        "change" or "no_change", and why.
    threshold
        In the units of `difference`; None with "no_change".
    mixture
        The two classes that EM fitted, with their histogram and each iteration.
    radiometry
        What the difference learnt from the sample, such as each band's `gain` and `offset`.
    shift
        How far `after` is displaced, and the `correction` for that. None for a ready-made difference image.
    fill
        For each date, the untagged values that were taken as missing.
    notes
        What was masked, resampled or assumed.
    """

    def __init__(self, fitted: Fitted) -> None:
        self._fitted, measured = fitted, fitted.measured
        self.verdict, self.reason = fitted.decision.verdict, fitted.decision.reason
        self.threshold = fitted.decision.threshold
        self.mixture = MixtureFit.of(fitted.decision.mixture, fitted.histogram)
        self.radiometry, self.shift = dict(measured.difference.facts), measured.shift
        self.fill = dict(zip(fitted.plan.dates, measured.fills, strict=True))
        self.notes = [*measured.notes, *measured.difference.notes]

    @cached_property
    def mask(self) -> xr.DataArray:
        """0 unchanged, 1 changed, 255 not seen."""
        return self._layer("mask")

    @cached_property
    def classes(self) -> xr.DataArray:
        """0 unchanged, 255 not seen, and otherwise the class. `attrs["classes"]` has the name of each value."""
        layer = self._layer("classes")
        layer.attrs["classes"] = {one.value: one.name for one in self._fitted.measured.labeller.classes}
        return layer

    @cached_property
    def date(self) -> xr.DataArray:
        """The day of each change that a monitor found, as 20240627; 0 unchanged, -1 not seen."""
        if not self._fitted.plan.job.scenes:
            raise PipelineError(NO_DATES)
        return self._layer("date")

    @cached_property
    @explained()
    def areas(self) -> ZoneAreas:
        """Square metres by zone and then by class, as in `output.areas`. The first use classifies the scene."""
        plan = self._fitted.plan
        if plan.areas is None:
            raise PipelineError("areas needs georeferenced images, since plain ones have no areas.")
        tally = self._tally if plan.counts_classes else self._tallied(["census"])
        return zone_areas(plan, self._fitted.measured.labeller.classes, tally.census)

    @cached_property
    def difference(self) -> xr.DataArray:
        """The image that was fitted, in the units of `threshold`."""
        return self._layer("difference")

    @cached_property
    def probability(self) -> xr.DataArray:
        """The probability of change."""
        return self._layer("probability")

    @cached_property
    def delta(self) -> xr.DataArray:
        """After minus before, not smoothed, as (band, y, x). Bands are normalised; an index and decibels are not."""
        return self._layer("delta")

    @cached_property
    def summary(self) -> Summary:
        """Pixel counts, the changed area and the notes. The first use classifies the scene."""
        return summarise(self._fitted, self._tally)

    @explained()
    def plot(self, iteration: int | None = None) -> Figure:
        """The difference image beside the histogram, the fitted classes and the threshold."""
        from geochange.report.plots import plot_fit

        image = self._tally.thumbnails["difference"]
        return plot_fit(
            self._fitted.histogram, self.mixture, threshold=self.threshold, iteration=iteration, difference=image
        )

    @explained()
    def write(
        self,
        mask: File,
        *,
        classes: File | None = None,
        date: File | None = None,
        areas: File | None = None,
        difference: File | None = None,
        probability: File | None = None,
        delta: File | None = None,
        polygons: File | None = None,
        plot: File | None = None,
        report: File | None = None,
        summary: File | None = None,
        overwrite: bool = False,
        **outputs: Any,
    ) -> Summary:
        """Write the mask and any other outputs: all of them, or none. Those that are up to date are left as they are.

        Parameters
        ----------
        mask, classes, date, difference, probability, delta
            The layers of those names, each as a Cloud-Optimized GeoTIFF.
        areas
            The area of each class in each zone, as CSV.
        polygons
            The changed regions, as a GeoPackage or GeoJSON.
        plot
            A picture of the difference image and of the fit.
        report
            An HTML page about the run.
        summary
            The summary, as JSON.
        overwrite
            Whether the files of another job may be replaced.
        **outputs
            Any other keyword is an error that names the nearest key.

        Returns
        -------
        Summary

        Examples
        --------
        >>> result = geochange.detect("before.tif", "after.tif")
        >>> result.write("change.tif", polygons="change.gpkg").status
        'done'
        """
        paths = {key: path for key, path in locals().items() if key in Output.model_fields}
        job = self._fitted.plan.job
        output = build_job({"name": job.name, "output": paths | outputs}).output
        if output.mask is None:
            raise PipelineError("write needs the path of the mask, such as write('change.tif').")
        plan = replace(self._fitted.plan, job=job.model_copy(update={"output": output}))
        order = Order.of(plan, plan.fingerprint, overwrite)
        with open_runner(job.compute) as runner:
            return order.fulfil(runner, Observer(), self._fitted)

    def __repr__(self) -> str:
        plan, changed = self._fitted.plan, self.mixture.changed
        seen = percent(self._fitted.measured.histogram.total / plan.cube.grid.window.size)
        lines = [
            f"<geochange.Detection: {self.verdict}>",
            f"  {self.reason} {seen} of the area{' and its margin' if plan.outline else ''} could be seen.",
            f"  method     {method_in_words(plan.job)} on {', '.join(plan.band_names[:12])}",
            f"  grid       {plan.grid.width} x {plan.grid.height} pixels",
        ]
        if self.threshold is not None:
            lines += [
                f"  threshold  {self.threshold:.5g} (changed class: prior {changed.prior:.3g}, mean {changed.mean:.5g})"
            ]
        lines += [f"  note       {note}" for note in self.notes]
        return "\n".join(
            [*lines, "  .mask .classes .areas .difference .probability .delta .summary .plot() .write(path)"]
        )

    @cached_property
    @explained()
    def _verdicts(self) -> dict[Window, BlockVerdict]:
        job = self._fitted.plan.job
        if not job.min_area_m2:
            return {}
        with open_runner(job.compute) as runner:
            return self._fitted.find_regions(runner)

    @cached_property
    @explained()
    def _tally(self) -> Tally:
        return self._tallied(["thumbnail", *["census"] * self._fitted.plan.counts_classes])

    def _tallied(self, wanted: list[str]) -> Tally:
        plan, tasks = self._fitted.plan, self._fitted.tasks(wanted, self._verdicts)
        tally = Tally.with_thumbnails(plan.frame)
        with open_runner(plan.job.compute) as runner:
            runner.run("classify", list(tasks.values()), tally.add)
        return tally

    def _layer(self, name: str) -> xr.DataArray:
        from geochange.engine.lazy import lazy_layer

        plan, tasks = (
            self._fitted.plan,
            self._fitted.tasks([name], self._verdicts if LAYERS[name].dtype != "float32" else {}),
        )
        return lazy_layer(name, tasks, _only_layer, LAYERS[name], bands_of(plan, name), plan.grid, plan.arrays.values())


def _only_layer(result: Pieces) -> Any:
    (layer,) = result.facts.layers.values()
    return layer
