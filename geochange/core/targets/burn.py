"""Burn: ground whose colour moved as fire moves it."""

from collections.abc import Sequence

from geochange.core.difference import Difference
from geochange.core.pixels import Pixels
from geochange.core.points import draw_points
from geochange.core.recipe import Recipe
from geochange.core.scorch import Scorch
from geochange.core.targets.event import OpticalEvent, OpticalScore

INDICES = {"NBR": ("nir", "swir2")}


class Burn(Scorch, OpticalScore):
    unit = 0.3
    drift = -0.1, 0.07


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    return OpticalEvent.fitted(Burn.of(recipe.bands), draw_points(sample), recipe)
