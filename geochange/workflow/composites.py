"""What the detector learns from a composite beyond its values: how many views it averages, and how they varied."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from geochange.core.classing import Labeller
from geochange.core.classing.labeller import GroundLabeller
from geochange.core.difference import Difference
from geochange.core.recipe import Recipe
from geochange.core.variability import OwnNoise
from geochange.cube.composite import Composite
from geochange.cube.reader import Cube, SceneReader
from geochange.engine.sampling import Sample, Sampler
from geochange.workflow.plan import Plan

_FEWEST = 0.1  # the share of the sample that may have fewer views than are counted


def with_views(plan: Plan, sample: Sample, sampler: Sampler) -> Recipe:
    """Scenes that lie side by side, or are masked, average nothing, so views are counted by the pixel."""

    def views(side: Composite | None, reader: SceneReader) -> int:
        if not (side and side.counts_views):
            return 1
        found = sampler.valid_pixels(Cube((replace(side.views, shift=reader.shift),)), sample.places)
        counts = [one.values[0, own.valid] for one, own in zip(found, sample.windows, strict=True)]
        return max(int(np.quantile(np.concatenate(counts), _FEWEST)), 1)

    return replace(plan.recipe, views=tuple(map(views, _sides(plan), sample.cube.scenes)))


def with_own_noise(
    plan: Plan, sampler: Sampler, sample: Sample, difference: Difference, labeller: Labeller
) -> tuple[Sample, Difference, Labeller]:
    """The same stages, unless before has a deviation and the difference image has units of noise."""
    before, bands = _sides(plan)[0], {len(reader.scene.bands) for reader in sample.cube.scenes}
    if not (before and before.has_deviation and difference.scale and len(bands) == 1):
        return sample, difference, labeller
    sample = sampler.again(sample, replace(sample.cube, layers=(before.deviation,)))
    difference = OwnNoise.around(difference, sample.windows, plan.job.sar)
    return sample, difference, GroundLabeller.around(labeller, difference)


def _sides(plan: Plan) -> list[Composite | None]:
    return [plan.composites.get(date.rasters[0].token) for date in plan.dates.values()]
