"""Burn: ground whose colour moved as fire moves it."""

from collections.abc import Sequence

from geochange.core.calibration import Light
from geochange.core.difference import Difference
from geochange.core.pixels import Pixels
from geochange.core.recipe import Recipe
from geochange.core.scorch import Scorch
from geochange.core.targets.event import OpticalEvent, OpticalScore, calibrated

INDICES = {"NBR": ("nir", "swir2")}

# The score needs an exact gain. A later date that is a little dark leaves a light burn to its dNBR.
_LIGHT = Light(usual=0.92, leeway=0.01, least=0.3, most=1.0)


class Burn(Scorch, OpticalScore):
    unit = 0.3
    drift = -0.1, 0.07


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    return OpticalEvent.fitted(Burn.of(recipe.bands), *calibrated(sample, recipe, _LIGHT), recipe)
