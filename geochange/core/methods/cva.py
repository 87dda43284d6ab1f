"""Change-vector analysis: how far a pixel moved in all its bands together."""

from collections.abc import Sequence
from dataclasses import dataclass

from geochange.core.comparison import Comparison, compare
from geochange.core.difference import Difference
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import draw_points
from geochange.core.radiometry import Radiometry, doubt_about, stable_points
from geochange.core.recipe import Recipe
from geochange.core.strength import HALO


@dataclass(frozen=True, eq=False)
class ChangeVector(Difference):
    comparison: Comparison

    @property
    def takes_integers(self) -> bool:
        return True

    def planes(self, pixels: Pixels) -> Floats:
        return self.comparison.strength.planes(pixels)

    def image(self, planes: Floats) -> tuple[Floats, None]:
        return self.comparison.strength.image(planes), None

    def delta(self, pixels: Pixels) -> Floats:
        return self.comparison.delta(pixels)


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    points = draw_points(sample)
    stable = stable_points(points)
    radiometry = Radiometry.fitted(points.values.compress(stable, axis=1))
    comparison = compare(points, stable, radiometry, recipe, doubt=doubt_about(points.values, stable), by_cover=True)
    return ChangeVector(comparison, halo=HALO, **comparison.traits())
