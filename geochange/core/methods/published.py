"""The difference image of Bruzzone and Fernández Prieto (2000): the plain length of after minus before."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from geochange.core.difference import Difference
from geochange.core.filters import missing_as_nan
from geochange.core.invariants import find_invariants, prior_weights, texture_likeness
from geochange.core.methods.fixed import conversion
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import draw_points
from geochange.core.radiometry import Radiometry
from geochange.core.recipe import SIGNS, Recipe


@dataclass(frozen=True, eq=False)
class PlainMagnitude(Difference):
    """`convert` turns bands into an index or decibels. With a `sign`, an opposite move counts as `usual` at most."""

    convert: Callable[[Pixels], Pixels] | None
    radiometry: Radiometry | None
    sign: int = 0
    usual: float = 0.0

    @property
    def takes_integers(self) -> bool:
        return not (self.convert or self.radiometry)

    def planes(self, pixels: Pixels) -> Floats:
        pixels = self.convert(pixels) if self.convert else pixels
        delta = self._difference(pixels, self.radiometry)
        length: Floats = np.einsum("brc,brc->rc", delta, delta)
        np.sqrt(length, out=length)
        if self.sign:
            np.minimum(length, self.usual, out=length, where=delta.sum(axis=0) * self.sign < 0)
        return missing_as_nan(length, pixels.valid)[None]

    def delta(self, pixels: Pixels) -> Floats:
        pixels = self.convert(pixels) if self.convert else pixels
        # An index and decibels are physical units, which no fit may move.
        return missing_as_nan(self._difference(pixels, None if self.convert else self.radiometry), pixels.valid)

    @staticmethod
    def _difference(pixels: Pixels, radiometry: Radiometry | None) -> Floats:
        return radiometry.delta(pixels) if radiometry else np.subtract(pixels.after, pixels.before, dtype=np.float32)


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    convert, sign = conversion(sample, recipe), SIGNS[recipe.direction]
    if not (recipe.normalize or sign):
        return PlainMagnitude(convert, None)
    points = draw_points([convert(window) if convert else window for window in sample])
    prior = prior_weights(points, texture_likeness(points), np.ones(points.values.shape[1]))
    radiometry = find_invariants(points, prior, gains=not convert).radiometry if recipe.normalize else None
    delta = (radiometry or Radiometry.none(points.bands_before)).residual()(points.values)
    usual = float(np.quantile(np.linalg.norm(delta, axis=0), 0.25))
    return PlainMagnitude(convert, radiometry, sign, usual, facts=radiometry.facts() if radiometry else {})
