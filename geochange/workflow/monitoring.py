"""What a monitor learns before its first pass, and the few pixels' histories that its report shows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from geochange.core.backscatter import SPECKLE_HALO
from geochange.core.classing import Labeller, labeller_for
from geochange.core.classing.labeller import GroundLabeller
from geochange.core.difference import Difference
from geochange.core.monitoring.seasons import Views
from geochange.core.monitoring.stages import LastingDeparture, as_pair
from geochange.core.monitoring.watch import LEAST_HISTORY, Watch, has_history
from geochange.core.pixels import CHANGED, UNCHANGED
from geochange.cube.composite import Composite
from geochange.engine.decoding import Decoder
from geochange.engine.monitoring import Monitor, day_of, read_views
from geochange.engine.runners import Runner
from geochange.engine.sampling import Sample, Sampler, evenly
from geochange.engine.thumbnail import Thumbnail
from geochange.errors import InputError
from geochange.grid import Window
from geochange.results import PixelHistory
from geochange.workflow.plan import Plan

if TYPE_CHECKING:
    from geochange.workflow.fit import Measured

_ACROSS, _SIDE, _WIDEST_STEP = 5, 16, 4  # windows of the sample, the pixels across each, and their spacing
_RANKS = 0.95, 0.6, 0.2  # of the changed pixels that a report shows, by their difference


def learn(plan: Plan, sampler: Sampler) -> tuple[Sample, Difference]:
    """The sample is of the pair that the monitor makes."""
    history, watched = _sides(plan, sampler.decoder)
    watch = _watch(plan, history, watched, sampler)
    cube = Monitor(history, watched, watch).cube(plan.cube, sampler.decoder)
    return sampler.sample(cube), LastingDeparture.under(watch)


def labeller(plan: Plan, sample: Sample, difference: Difference) -> Labeller:
    assert isinstance(difference, LastingDeparture)
    pair = labeller_for([*map(as_pair, sample.windows)], plan.recipe, difference.watch.gauge.pair, *plan.own_classes)
    return GroundLabeller.around(pair, difference)


def _sides(plan: Plan, decoder: Decoder) -> list[Composite]:
    return [decoder.composites[date.rasters[0].token] for date in plan.dates.values()]


def _watch(plan: Plan, history: Composite, watched: Composite, sampler: Sampler) -> Watch:
    readers, since = [*history.readers, *watched.readers], day_of(watched.readers[0])

    def with_history(windows: list[Window], step: int) -> list[tuple[Views, tuple[int, int]]]:
        found = read_views(readers, windows, sampler.decoder, sampler.runner, step)
        return [(views, shape) for views, shape in found if has_history(views.before(since)).any()]

    # Radar needs each pixel's neighbours to despeckle it.
    extent = plan.cube.grid.window
    step = 1 if plan.job.sar else min(max(round(extent.size**0.5 / (_ACROSS * _SIDE)), 1), _WIDEST_STEP)
    sample = with_history(extent.spread(_ACROSS, _ACROSS, _SIDE * step), step)
    if len(sample) < _ACROSS and max(extent.shape) > _ACROSS * _SIDE * step:  # little is seen, so it is searched for
        sample += with_history(evenly(sampler.sample(replace(plan.cube, exclusion=None)).places, 3), step)
    if not sample:
        raise InputError(
            f"The history is too short: no sampled pixel is seen on {LEAST_HISTORY} days before {plan.job.since}.\n"
            "Add earlier scenes, and check their nodata and masks."
        )
    return Watch.learnt(sample, since, plan.recipe)


def pixel_histories(measured: Measured, thumbnails: Mapping[str, NDArray[Any]], runner: Runner) -> list[PixelHistory]:
    """Of a strong, a middling and a weak change, and of ordinary ground."""
    plan, difference, step = measured.plan, measured.difference, Thumbnail(measured.plan.frame).step
    difference = measured.teaching.difference.describer.automatic if measured.teaching else difference
    assert isinstance(difference, LastingDeparture)
    places: dict[tuple[int, ...], int] = {}
    for label, ranks in ((CHANGED, _RANKS), (UNCHANGED, (0.5,))):
        where = np.argwhere(thumbnails["mask"] == label)
        where = where[np.argsort(thumbnails["difference"][*where.T], kind="stable")]
        places |= {tuple(where[int(rank * len(where))].tolist()): label for rank in ranks if len(where)}
    pixels = [Window(0, 0, 1, 1).moved(row * step, col * step).moved(*plan.frame[:2]) for row, col in places]
    windows = [pixel.grown(SPECKLE_HALO).clipped(plan.cube.grid.window) for pixel in pixels]
    history, watched = _sides(plan, measured.decoder)
    found = read_views([*history.readers, *watched.readers], windows, measured.decoder, runner) if windows else []
    watch, histories = difference.watch, []
    for ((row, col), label), pixel, window, (stored, _) in zip(places.items(), pixels, windows, found, strict=True):
        at = (pixel.top - window.top) * window.shape[1] + pixel.left - window.left
        unscreened = watch.prepared_views(stored, window.shape).of_pixels(slice(at, at + 1))
        days, _, _ = views = watch.screened(unscreened)
        curve = np.linspace(days[0], days[-1], 300).round()
        name, (observed, expected) = telling_quantity(
            plan, views.values[..., 0], watch.seasons(views).on(curve)[..., 0]
        )
        began = float(watch.departure(unscreened).day[0]) if label == CHANGED else None
        clear = views.seen[:, 0]
        histories.append(
            PixelHistory(row * step, col * step, name, days[clear], observed[clear], curve, expected, began)
        )
    return histories


def telling_quantity(plan: Plan, *series: NDArray[Any]) -> tuple[str, list[NDArray[Any]]]:
    """One number for each time of (band, time) values: the index that tells most, or else the mean of the bands."""
    names = plan.recipe.bands
    indices = {"NDVI": ("nir", "red"), "NBR": ("nir", "swir2"), "MNDWI": ("green", "swir1"), "NDWI": ("green", "nir")}
    wanted = {"burn": ["NBR"], "flood": ["MNDWI", "NDWI"]}.get(str(plan.job.target), ["NDVI", "NBR"])
    if plan.job.difference.index:
        indices, wanted = {"Index": (names[0], names[1])}, ["Index"]
    for name in (name for name in wanted if {*indices[name]} <= {*names}):
        first, second = map(names.index, indices[name])
        with np.errstate(all="ignore"):
            return name, [(values[first] - values[second]) / (values[first] + values[second]) for values in series]
    name = "Decibels" if plan.job.sar else "Mean of the bands" if len(names) > 1 else "Value"
    return name, [values.mean(axis=0) for values in series]
