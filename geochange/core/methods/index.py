"""The change in a normalised difference of two bands, such as NDVI or NBR."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.comparison import Comparison, compare
from geochange.core.difference import Difference
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import draw_points
from geochange.core.radiometry import Radiometry, correlation, doubt_about, stable_points
from geochange.core.recipe import Recipe
from geochange.core.strength import HALO

_SOME_PATTERN = 0.7  # a correlation
_FAR = 0.25  # a shift of the index that is not put down to the season, if the pattern went too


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
class IndexChange(Difference):
    comparison: Comparison

    def planes(self, pixels: Pixels) -> Floats:
        return self.comparison.strength.planes(as_index(pixels))

    def image(self, planes: Floats) -> tuple[Floats, None]:
        return self.comparison.strength.image(planes), None

    def delta(self, pixels: Pixels) -> Floats:
        return self.comparison.delta(as_index(pixels))


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    indices = [as_index(window) for window in sample]
    points = draw_points(indices)
    # The same points in the two bands, which show stable ground more surely than their ratio does.
    bands = draw_points([replace(window, valid=index.valid) for window, index in zip(sample, indices, strict=True)])
    stable = stable_points(bands)
    ground = points.values.compress(stable, axis=1)
    doubt = doubt_about(bands.values, stable)
    if correlation(ground) < _SOME_PATTERN:
        doubt = max(doubt, abs(float(np.mean(ground[1] - ground[0]))) / _FAR)
    comparison = compare(points, stable, Radiometry.fitted(ground), recipe, doubt=doubt)
    return IndexChange(comparison, halo=HALO, **comparison.traits())
