"""The change in a normalised difference of two bands, such as NDVI or NBR."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.difference import Difference, Prepared
from geochange.core.filters import missing_as_nan
from geochange.core.invariants import find_invariants
from geochange.core.magnitude import NOISE_UNITS
from geochange.core.methods import cva
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import draw_points
from geochange.core.recipe import Recipe
from geochange.core.survey import Survey, survey

_QUIETEST = 0.05  # moisture and the sun's angle move the index of unchanged ground by about this


def as_index(pixels: Pixels) -> Pixels:
    """(a - b) / (a + b) of each date's two bands, missing where the denominator is not positive."""
    first, second = pixels.values[::2], pixels.values[1::2]
    with np.errstate(over="ignore", invalid="ignore"):
        total = first + second
        valid = pixels.valid & (total[0] > 0) & (total[1] > 0)
        if not valid.all():
            np.copyto(total, np.inf, where=~valid)
        index = first - second
        index /= total
    return Pixels(index, valid, 1, pixels.top, pixels.left)


@dataclass(frozen=True, eq=False)
class IndexChange(Prepared):
    def delta(self, pixels: Pixels) -> Floats:
        index = as_index(pixels)
        return missing_as_nan(index.after - index.before, index.valid)


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    indices = [as_index(window) for window in sample]
    # The same points in the two bands, which show unchanged ground more surely than their ratio does.
    defined = [replace(window, valid=index.valid) for window, index in zip(sample, indices, strict=True)]
    bands, points = survey(draw_points(defined), replace(recipe, bands=())), draw_points(indices)
    invariants = find_invariants(points, bands.invariants.weights, gains=False)  # an index has a scale of its own
    found = Survey(
        invariants.radiometry.detrended_points(points),
        bands.ground,
        invariants,
        bands.likeness,
        is_ambiguous=bands.is_ambiguous,
    )
    # Some ground makes the mean move of unchanged ground twice, and some not at all.
    floor = _QUIETEST**2 + invariants.radiometry.offset[0] ** 2 * recipe.normalize
    method = cva.compare(found, recipe, by_cover=False, floor=floor)
    # The analyst asked how far the index moved, and not whether it grew rougher. Its floor already allows for weather.
    return IndexChange.by(as_index, replace(method, texture=None, scale=NOISE_UNITS))
