"""Fire: the near infrared falls as leaves go, while char and dry soil keep the short-wave infrared bright."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geochange.core.difference import Difference
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import draw_points
from geochange.core.recipe import Recipe
from geochange.core.targets.event import OpticalEvent, OpticalScore, normalised_difference, position

INDICES = {"NBR": ("nir", "swir2")}

_FALL_BESIDE_DNBR = 3  # the most that the fall adds, times dNBR: a shadow dims the near infrared too, but keeps its NBR
# Harvest, clearing and drying lay reddish ground bare. Rises of the red are shares of the near infrared before.
_ASH_RISE, _SMOKE_RISE = 0.025, 0.1  # what ash explains, and smoke where there is no blue band to measure it by
_BARE_SOIL = 5  # what any further rise takes away
_DRYING, _SOIL_BLUE = 1.5, 0.5  # the gain in the short wave that drying explains, and the blue that soil adds beyond it
_LEAST_SWIR = 0.3  # the share of its short-wave light that even black ash keeps, and water does not


@dataclass(frozen=True, eq=False)
class Burn(OpticalScore):
    """dNBR (Key and Benson, 2006) plus the fall of the near infrared. The fields are positions of bands."""

    nir: int
    swir2: int
    red: int | None
    blue: int | None
    swir1: int | None

    unit = 0.3
    drift = -0.1, 0.07

    def index(self, date: Floats) -> Floats:
        return normalised_difference(date[self.nir], date[self.swir2])

    def __call__(self, before: Floats, after: Floats) -> Floats:
        score = self.index(before) - self.index(after)
        score += np.minimum(normalised_difference(before[self.nir], after[self.nir]), _FALL_BESIDE_DNBR * score)
        if self.red is not None:
            smoke = self._smoke(before, after)
            score -= _BARE_SOIL * ((after[self.red] - before[self.red] - smoke) / before[self.nir] - _ASH_RISE).clip(0)
        np.minimum(score, 2 * (after[self.swir2] / np.abs(before[self.swir2]) - _LEAST_SWIR), out=score)
        return score

    def _smoke(self, before: Floats, after: Floats) -> Floats:
        """The rise of the blue, less what bare soil explains: that brightens the short wave too, and smoke does not."""
        if self.blue is None:
            allowed: Floats = _SMOKE_RISE * before[self.nir]
            return allowed
        rise: Floats = after[self.blue] - before[self.blue]
        if self.swir1 is not None:
            rise -= _SOIL_BLUE * (after[self.swir1] - _DRYING * before[self.swir1]).clip(0)
        return rise.clip(0)


def score_for(names: Sequence[str]) -> Burn:
    return Burn(
        names.index("nir"),
        names.index("swir2"),
        position(names, "red"),
        position(names, "blue"),
        position(names, "swir1"),
    )


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    return OpticalEvent.fitted(score_for(recipe.bands), draw_points(sample), recipe)
