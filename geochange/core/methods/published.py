"""The difference image of Bruzzone and Fernández Prieto (2000): the plain length of after minus before."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from geochange.core.difference import Difference
from geochange.core.filters import missing_as_nan
from geochange.core.methods.index import as_index
from geochange.core.methods.sar import Backscatter
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import draw_points
from geochange.core.radiometry import Radiometry, stable_points
from geochange.core.recipe import SIGNS, Recipe


@dataclass(frozen=True, eq=False)
class Magnitude(Difference):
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
        delta = np.subtract(self._after(pixels), pixels.before, dtype=np.float32)
        length: Floats = np.einsum("brc,brc->rc", delta, delta)
        np.sqrt(length, out=length)
        if self.sign:
            np.minimum(length, self.usual, out=length, where=delta.sum(axis=0) * self.sign < 0)
        return missing_as_nan(length, pixels.valid)[None]

    def delta(self, pixels: Pixels) -> Floats:
        pixels = self.convert(pixels) if self.convert else pixels
        return missing_as_nan(self._after(pixels) - pixels.before, pixels.valid)

    def _after(self, pixels: Pixels) -> Floats:
        return self.radiometry.applied(pixels.after) if self.radiometry else pixels.after


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    convert: Callable[[Pixels], Pixels] | None = as_index if recipe.method == "index" else None
    if recipe.sar:
        convert = Backscatter.of(sample, recipe.sar).decibels
    sign = SIGNS[recipe.direction]
    if not (recipe.normalize or sign):
        return Magnitude(convert, None)
    points = draw_points([convert(window) if convert else window for window in sample])
    values = points.values
    radiometry = Radiometry.fitted(values.compress(stable_points(points), axis=1)) if recipe.normalize else None
    delta = (radiometry or Radiometry.none(len(values) // 2)).residual()(values)
    usual = float(np.quantile(np.linalg.norm(delta, axis=0), 0.25))
    return Magnitude(convert, radiometry, sign, usual, facts=radiometry.facts() if radiometry else {})
