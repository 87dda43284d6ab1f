"""A fixed cut of the plain difference, on each pixel alone, for analysts who must follow a published rule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from geochange.core.backscatter import Backscatter
from geochange.core.difference import Difference
from geochange.core.filters import missing_as_nan
from geochange.core.methods.index import as_index
from geochange.core.pixels import Floats, Pixels
from geochange.core.recipe import Recipe


@dataclass(frozen=True, eq=False)
class SignedDelta(Difference):
    """`convert` turns bands into an index or decibels. The image is their mean delta, times `sign`."""

    convert: Callable[[Pixels], Pixels] | None
    sign: float

    def planes(self, pixels: Pixels) -> Floats:
        mean: Floats = self.delta(pixels).mean(axis=0, keepdims=True)
        return mean * np.float32(self.sign)

    def delta(self, pixels: Pixels) -> Floats:
        pixels = self.convert(pixels) if self.convert else pixels
        return missing_as_nan(pixels.after - pixels.before, pixels.valid)


def conversion(sample: Sequence[Pixels], recipe: Recipe) -> Callable[[Pixels], Pixels] | None:
    """What turns bands into the physical quantity that is compared, if they are not compared as they are."""
    if recipe.sar:
        return Backscatter.of(sample, recipe.sar).decibels
    return as_index if recipe.method == "index" else None


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    assert recipe.delta is not None
    return SignedDelta(conversion(sample, recipe), float(np.sign(recipe.delta)))
