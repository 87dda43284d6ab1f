"""From a plan to a fitted rule: sample, learn the difference image, count it, fit the mixture."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from geochange.allocator import return_freed_memory
from geochange.core.classified import Stages
from geochange.core.classing import Labeller, labeller_for
from geochange.core.detector import Decision, Difference, decide, learn
from geochange.core.histogram import BINS, Histogram, centre_of
from geochange.core.pixels import Floats, Pixels
from geochange.core.recipe import Recipe
from geochange.core.regions import BlockRegions, BlockVerdict, join_regions
from geochange.core.shift import Shift, measure_shift
from geochange.cube.reader import Cube
from geochange.engine.classifying import Classifier
from geochange.engine.decoding import Decoder
from geochange.engine.differencing import LABELS, Counted, Differencer
from geochange.engine.runners import Runner
from geochange.engine.sampling import Sample, Sampler, evenly
from geochange.engine.screening import screen
from geochange.engine.tasks import Task, single_threaded
from geochange.engine.thumbnail import Thumbnail
from geochange.engine.tiling import Blocks, Tiling
from geochange.errors import InputError
from geochange.grid import Window
from geochange.outputs.layers import reads_scenes
from geochange.workflow import wording
from geochange.workflow.composites import with_own_noise, with_views
from geochange.workflow.plan import Plan

if TYPE_CHECKING:
    from geochange.workflow.teaching import Teacher, Teaching

_CENTRE_WINDOWS = 5
_LARGE_PIXELS = 10**8  # from here on the sample grows with the scene


@dataclass(frozen=True)
class Measured:
    """A scene after the first pass. `glimpse` is the thumbnail of the dates, if a report needs one."""

    plan: Plan
    cube: Cube  # the plan's, which now knows its fill and its shift
    decoder: Decoder
    difference: Difference
    labeller: Labeller
    centre: float
    tiling: Tiling
    codes: Blocks
    histogram: Histogram
    shift: Shift | None
    fills: list[list[float]]  # the values that each date had as fill
    notes: list[str]
    glimpse: Floats | None
    teaching: Teaching | None = None


@dataclass(frozen=True)
class Fitted:
    """A measured scene and its rule. `histogram` is the one that was fitted: its own, or a batch's."""

    measured: Measured
    histogram: Histogram
    decision: Decision

    @property
    def plan(self) -> Plan:
        return self.measured.plan

    def tasks(self, wanted: Iterable[str], verdicts: Mapping[Window, BlockVerdict]) -> dict[Window, Task]:
        """The second pass: for each block of the output, the task that makes what is `wanted` of it."""
        measured, classifier, codes = self.measured, self._classifier(wanted), self.measured.codes
        if classifier.needs_labels and LABELS not in codes.names:  # classes that were asked for after the first pass
            again = Differencer(measured.difference, measured.centre, measured.tiling, None, measured.labeller)
            codes = again.tasks(measured.decoder.plan(measured.cube, measured.tiling.blocks()), keep=False)[1]
        return classifier.tasks(codes, measured.cube, measured.decoder, verdicts)

    def find_regions(self, runner: Runner) -> dict[Window, BlockVerdict]:
        """Which regions are whole and large enough. They have no halo, so they take a pass of their own."""
        blocks: list[BlockRegions] = []
        runner.run("regions", self._classifier(()).region_tasks(self.measured.codes), blocks.append)
        return join_regions(blocks, self.plan.job.min_area_m2 or 0.0)

    def _classifier(self, wanted: Iterable[str]) -> Classifier:
        plan, measured, zones = self.plan, self.measured, self.plan.zones.placed if self.plan.zones else None
        stages = Stages(measured.difference, measured.centre, self.decision, measured.labeller)
        place = measured.tiling, plan.frame, plan.outline, plan.areas
        return Classifier(stages, *place, frozenset(wanted), plan.has_clipped_edges, zones)


def measure(plan: Plan, runner: Runner, *, keep: bool = True) -> Measured:
    """Sample, learn and count. With `keep`, the runner holds on to what the second pass needs."""
    decoder = Decoder(plan.arrays, dict(plan.decoded), dict(plan.composites))
    scene_notes = screen(decoder, runner)
    sampler = Sampler(runner, decoder)
    with single_threaded:
        teacher = _teacher(plan, sampler)
        sample, shift, difference, labeller = learn_stages(plan, sampler, teacher)
        if teaching := teacher.teach(difference, sample) if teacher else None:
            difference = teaching.difference
        centre = centre_for(plan, difference, sample)
    cube = sample.cube
    del sample  # it would otherwise add to the peak of the pass
    if is_large := cube.grid.window.size > _LARGE_PIXELS:
        return_freed_memory()

    thumbnail = report_thumbnail(plan) if plan.job.output.report else None
    glimpse = thumbnail.blank(np.nan, np.float32, len(thumbnail.bands)) if thumbnail else None
    counts, fills_seen = np.zeros(BINS, np.int64), [set[str]() for _ in cube.scenes]

    def add(block: Counted) -> None:
        counts[block.codes] += block.counts
        for seen, more in zip(fills_seen, block.fills_seen, strict=False):
            seen |= more
        for place, values in block.glimpses:
            assert glimpse is not None
            glimpse[:, *place.slices] = values

    tiling, reads_again = Tiling.of(cube, plan.job.compute.chunk, runner), reads_scenes(plan.job.output.paths())
    reads_again |= bool(plan.job.scenes)  # for the dates
    readings = decoder.plan(cube, tiling.blocks(), keep=keep and reads_again)
    differencer = Differencer(difference, centre, tiling, thumbnail, labeller if plan.counts_classes and keep else None)
    tasks, codes = differencer.tasks(readings, keep)
    runner.run("difference", tasks, add)
    if not (keep and reads_again):
        decoder.release()
    if is_large:  # the threads that write cannot reuse it
        return_freed_memory()
    histogram = Histogram.from_counts(counts, centre)
    if not histogram.total:
        raise nothing_valid(plan)
    notes = wording.plan_notes(plan) + scene_notes + wording.fill_notes(plan, fills_seen)
    notes += wording.shift_notes(shift, plan.job.coregister == "auto") + (teaching.notes if teaching else [])
    fills = [
        [f.value for f in date.fills if str(f) in seen] for date, seen in zip(cube.scenes, fills_seen, strict=True)
    ]
    image = centre, tiling, codes, histogram
    return Measured(plan, cube, decoder, difference, labeller, *image, shift, fills, notes, glimpse, teaching)


def fit(measured: Measured) -> Fitted:
    with single_threaded:
        decision = decide(measured.histogram, measured.difference, measured.plan.recipe)
    return Fitted(measured, measured.histogram, decision)


def nothing_valid(plan: Plan) -> InputError:
    where = " in the area of interest" if plan.outline else ""
    inputs = " and ".join(date.label for date in plan.dates.values())
    return InputError(
        f"There is no valid pixel{where} to compare in {inputs}: each is nodata, fill, cloud, excluded or without "
        "an index.\nCheck nodata, mask, scale and offset (`geochange check` shows them), or choose clearer dates."
    )


def report_thumbnail(plan: Plan) -> Thumbnail:
    from geochange.report.pictures import shown_bands

    first, last = (len(plan.cube.scenes[position].scene.bands) for position in (0, -1))
    shown = shown_bands(tuple(plan.band_names))
    later = [first + min(band, last - 1) for band in shown] if len(plan.dates) > 1 else []
    return Thumbnail(plan.frame, (*shown, *later))


def learn_stages(
    plan: Plan, sampler: Sampler, teacher: Teacher | None
) -> tuple[Sample, Shift | None, Difference, Labeller]:
    """The sample and what it teaches, before any examples correct it."""
    return _learn_series(plan, sampler) if plan.job.scenes else _learn_pair(plan, sampler, teacher)


def _learn_pair(
    plan: Plan, sampler: Sampler, teacher: Teacher | None
) -> tuple[Sample, Shift | None, Difference, Labeller]:
    sample, shift = aligned_sample(plan, sampler)
    recipe = with_views(plan, sample, sampler)
    difference = _learn(plan, recipe, sample, teacher)
    if difference.needs_more_sample and (denser := sampler.denser(sample)) is not sample:
        sample, difference = denser, _learn(plan, recipe, denser, teacher)
    is_labelled = plan.counts_classes or plan.may_grow
    labeller = labeller_for(sample.windows, recipe, difference, *plan.own_classes) if is_labelled else Labeller(())
    sample, difference, labeller = with_own_noise(plan, sampler, sample, difference, labeller)
    return sample, shift, difference, labeller


def _learn_series(plan: Plan, sampler: Sampler) -> tuple[Sample, None, Difference, Labeller]:
    from geochange.workflow import monitoring

    sample, difference = monitoring.learn(plan, sampler)
    if not sample.windows:
        raise nothing_valid(plan)
    return sample, None, difference, monitoring.labeller(plan, sample, difference)


def aligned_sample(plan: Plan, sampler: Sampler) -> tuple[Sample, Shift | None]:
    sample = sampler.sample(plan.cube)
    shift = None if plan.job.image else measure_shift(sample.windows)
    if shift and shift.correction != (0, 0) and plan.job.coregister == "auto":
        moved = replace(sample.cube.scenes[1], shift=shift.correction)
        sample = sampler.again(sample, sample.cube.with_scene(1, moved))
    if not sample.windows:
        raise nothing_valid(plan)
    return sample, shift


def _teacher(plan: Plan, sampler: Sampler) -> Teacher | None:
    if not plan.examples:
        return None
    from geochange.workflow.teaching import Teacher

    return Teacher(plan.examples, plan.recipe, sampler.valid_pixels)


def _learn(plan: Plan, recipe: Recipe, sample: Sample, teacher: Teacher | None) -> Difference:
    try:
        return replace(teacher, recipe=recipe).automatic(sample) if teacher else learn(sample.windows, recipe)
    except InputError as error:  # the core knows no file names
        raise InputError(f"{' and '.join(date.label for date in plan.dates.values())}: {error}") from None


def centre_for(plan: Plan, difference: Difference, sample: Sample) -> float:
    """Codes are finest about their centre. On a threshold that was given, no pixel can round across it."""
    if (given := plan.recipe.given_threshold) is not None:
        return given
    if difference.scale:
        return difference.scale.noise

    def image(window: Pixels) -> Floats:
        return difference.of(replace(window, values=window.values.copy()))[::2, ::2].ravel()

    return centre_of(np.concatenate([image(window) for window in evenly(sample.windows, _CENTRE_WINDOWS)]))
