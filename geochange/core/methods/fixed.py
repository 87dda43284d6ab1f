"""A fixed cut of the plain difference, on each pixel alone, for analysts who must follow a published rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from geochange.core import targets
from geochange.core.backscatter import Backscatter
from geochange.core.difference import Difference
from geochange.core.filters import missing_as_nan
from geochange.core.methods.index import as_index
from geochange.core.pixels import Floats, Pixels
from geochange.core.recipe import Recipe


@dataclass(frozen=True, eq=False)
class SignedDelta(Difference):
    """The image is the mean of the bands that `delta_of` gives, times `sign`."""

    delta_of: Callable[[Pixels], Floats]
    sign: float

    def planes(self, pixels: Pixels) -> Floats:
        mean: Floats = self.delta(pixels).mean(axis=0, keepdims=True)
        return mean * np.float32(self.sign)

    def delta(self, pixels: Pixels) -> Floats:
        return self.delta_of(pixels)


def _plain_delta(convert: Callable[[Pixels], Pixels] | None, pixels: Pixels) -> Floats:
    pixels = convert(pixels) if convert else pixels
    return missing_as_nan(pixels.after - pixels.before, pixels.valid)


def conversion(sample: Sequence[Pixels], recipe: Recipe) -> Callable[[Pixels], Pixels] | None:
    """What turns bands into the physical quantity that is compared, if they are not compared as they are."""
    if recipe.sar:
        return Backscatter.of(sample, recipe.sar).decibels
    return as_index if recipe.method == "index" else None


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    assert recipe.delta is not None
    sign = float(np.sign(recipe.delta))
    if recipe.target:
        return SignedDelta(targets.learn(sample, recipe).delta, sign)
    return SignedDelta(partial(_plain_delta, conversion(sample, recipe)), sign)
