"""From a plan to a fitted rule: sample, learn the difference image, count it, fit the mixture."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from geochange.core.detector import Decision, Difference, decide, learn
from geochange.core.histogram import BINS, Histogram, centre_of
from geochange.core.mosaic import Mosaic
from geochange.core.pixels import Floats, Pixels
from geochange.core.shift import Shift, measure_shift
from geochange.cube.reader import Reader
from geochange.cube.sampled_tiles import SampledTiles
from geochange.cube.spill import Spill
from geochange.engine.classifying import Classifier
from geochange.engine.differencing import Counted, DifferenceImage
from geochange.engine.runners import Runner
from geochange.engine.sampling import Sample, Sampler, evenly
from geochange.engine.tasks import Pass, single_threaded
from geochange.engine.thumbnail import Thumbnail
from geochange.engine.tiling import Tiling
from geochange.errors import InputError
from geochange.workflow import wording
from geochange.workflow.plan import Plan

_CENTRE_WINDOWS = 5


@dataclass(frozen=True)
class Measured:
    """A scene after the first pass. `glimpse` is the thumbnail of the dates, if a report needs one."""

    plan: Plan
    image: DifferenceImage
    histogram: Histogram
    shift: Shift | None
    notes: list[str]
    glimpse: Floats | None


@dataclass(frozen=True)
class Fitted:
    """A measured scene and its rule. `histogram` is the one that was fitted: its own, or a batch's."""

    measured: Measured
    histogram: Histogram
    decision: Decision

    @property
    def plan(self) -> Plan:
        return self.measured.plan

    @property
    def classifier(self) -> Classifier:
        return Classifier(self.measured.image, self.decision, self.plan.frame, self.plan.outline)


def measure(plan: Plan, runner: Runner, *, keep_codes: bool = True) -> Measured:
    decoded_bytes = plan.reader.grid.window.size * sum(layer.bytes_per_pixel for layer in plan.reader.layers)
    sampled = SampledTiles.for_inputs(int(decoded_bytes)) if runner.is_local else None
    sampler = Sampler(runner, plan.arrays)
    with single_threaded:
        sample, shift = _aligned_sample(plan, replace(plan.reader, sampled=sampled), sampler)
        difference = _learn(plan, sample)
        if isinstance(difference, Mosaic):
            difference = _learn(plan, sample := sampler.denser(sample))
        centre = _centre(plan, difference, sample)
    if sampled:
        sampled.end_sampling()
    reader = sample.reader
    del sample  # it would otherwise add to the peak of the pass
    tiling = Tiling.of(reader, plan.job.compute.chunk, runner.threads, is_local=runner.is_local)
    cache = Spill.with_room(2 * tiling.extent.size) if keep_codes and runner.is_local else None
    image = DifferenceImage(reader, difference, centre, tiling, cache)

    thumbnail = report_thumbnail(plan) if plan.job.output.report else None
    glimpse = thumbnail.blank(np.nan, np.float32, len(thumbnail.bands)) if thumbnail else None
    counts, fills_seen = np.zeros(BINS, np.int64), [set[str]() for _ in reader.dates]

    def add(block: Counted) -> None:
        counts[block.codes] += block.counts
        for seen, more in zip(fills_seen, block.fills_seen, strict=True):
            seen |= more
        for place, values in block.glimpses:
            assert glimpse is not None
            glimpse[:, *place.slices] = values

    work = partial(image.count, thumbnail=thumbnail)
    runner.run(Pass("difference", work, tiling.blocks(), reader, image.reach, plan.arrays), add)
    histogram = Histogram.from_counts(counts, centre)
    if not histogram.total:
        raise nothing_valid(plan)
    notes = wording.plan_notes(plan) + wording.fill_notes(plan, fills_seen)
    notes += wording.shift_notes(shift, plan.job.coregister == "auto")
    return Measured(plan, replace(image, reader=replace(reader, sampled=None)), histogram, shift, notes, glimpse)


def fit(measured: Measured) -> Fitted:
    with single_threaded:
        decision = decide(measured.histogram, measured.image.difference, measured.plan.recipe)
    return Fitted(measured, measured.histogram, decision)


def nothing_valid(plan: Plan) -> InputError:
    where = " in the area of interest" if plan.outline else ""
    inputs = " and ".join(date.label for date in plan.dates.values())
    return InputError(
        f"There is no valid pixel{where} to compare in {inputs}: each is nodata, fill, cloud or without an index.\n"
        "Check nodata, mask, scale and offset (`geochange check` shows them), or choose clearer dates."
    )


def report_thumbnail(plan: Plan) -> Thumbnail:
    from geochange.report.pictures import shown_bands

    first, last = (len(plan.reader.dates[position].date.bands) for position in (0, -1))
    shown = shown_bands(tuple(plan.band_names))
    later = [first + min(band, last - 1) for band in shown] if len(plan.dates) > 1 else []
    return Thumbnail(plan.frame, (*shown, *later))


def _aligned_sample(plan: Plan, reader: Reader, sampler: Sampler) -> tuple[Sample, Shift | None]:
    sample = sampler.sample(reader)
    shift = None if plan.job.image else measure_shift(sample.windows)
    if shift and shift.correction != (0, 0) and plan.job.coregister == "auto":
        moved = replace(sample.reader.dates[1], shift=shift.correction)
        sample = sampler.again(sample, sample.reader.with_date(1, moved))
    if not sample.windows:
        raise nothing_valid(plan)
    return sample, shift


def _learn(plan: Plan, sample: Sample) -> Difference:
    try:
        return learn(sample.windows, plan.recipe)
    except InputError as error:  # the core knows no file names
        raise InputError(f"{' and '.join(date.label for date in plan.dates.values())}: {error}") from None


def _centre(plan: Plan, difference: Difference, sample: Sample) -> float:
    """Codes are finest about their centre. On a threshold that was given, no pixel can round across it."""
    if plan.job.decision.threshold is not None:
        return plan.job.decision.threshold

    def image(window: Pixels) -> Floats:
        return difference.of(replace(window, values=window.values.copy()))[::2, ::2].ravel()

    return centre_of(np.concatenate([image(window) for window in evenly(sample.windows, _CENTRE_WINDOWS)]))
