"""A ready-made difference image, taken as it is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geochange.core.difference import Difference
from geochange.core.filters import Smoother, missing_as_nan
from geochange.core.histogram import Histogram
from geochange.core.noise import has_second_class, noise_scale
from geochange.core.pixels import Floats, Pixels
from geochange.core.recipe import Recipe

_RADIUS = 2


@dataclass(frozen=True, eq=False)
class Given(Difference):
    def planes(self, pixels: Pixels) -> Floats:
        return missing_as_nan(pixels.values, pixels.valid)

    def delta(self, pixels: Pixels) -> Floats:
        return missing_as_nan(pixels.values.copy(), pixels.valid)


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    if not recipe.no_change_test:
        return Given()
    # Speckle can hide a second class that the means of small squares show.
    apart = np.s_[_RADIUS :: 2 * _RADIUS + 1, _RADIUS :: 2 * _RADIUS + 1]
    means = [Smoother(part.valid).square(part.values[0], _RADIUS)[apart][part.valid[apart]] for part in sample]
    histogram = Histogram.of(np.concatenate(means))
    return Given(shows_change=histogram.total > 0 and has_second_class(histogram, noise_scale(histogram)))
