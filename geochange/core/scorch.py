"""Fire: the near infrared falls as leaves go, while char and dry soil keep the short-wave infrared bright."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from geochange.core.indices import normalised_difference, position
from geochange.core.linear import TINY, Doubles, average, below
from geochange.core.pixels import Floats
from geochange.core.radiometry import Radiometry

_LIGHTEST_BURN = 0.06  # the score that season and haze seldom pass
_OTHER_UNITS = 0.45  # no season moves all bands together by this share of their level
_FALL_BESIDE_DNBR = 3  # the most that the fall adds, times dNBR: a shadow dims the near infrared too, but keeps its NBR
# Harvest, clearing and drying lay reddish ground bare. Rises of the red are shares of the near infrared before.
_ASH_RISE, _SMOKE_RISE = 0.025, 0.1  # what ash explains, and smoke where there is no blue band to measure it by
_BARE_SOIL = 5  # what any further rise takes away
_DRYING, _SOIL_BLUE = 1.5, 0.5  # the gain in the short wave that drying explains, and the blue that soil adds beyond it
_LEAST_SWIR = 0.3  # the share of its short-wave light that even black ash keeps, and water does not


@dataclass(frozen=True, eq=False)
class Scorch:
    """dNBR (Key and Benson, 2006) plus the fall of the near infrared. The fields are positions of bands."""

    nir: int
    swir2: int
    red: int | None
    blue: int | None
    swir1: int | None

    @classmethod
    def of(cls, names: Sequence[str]) -> Self:
        optional = (position(names, name) for name in ("red", "blue", "swir1"))
        return cls(names.index("nir"), names.index("swir2"), *optional)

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


def unburnt(values: Doubles, names: Sequence[str], weights: Doubles) -> Doubles:
    """A weight for each of (band, point) values that is near 0 if it looks burnt.

    A light burn keeps the ground's texture, so only its colour tells it from unchanged ground. That colour
    counts if it shows once the dates are matched by one gain and offset for all bands, which can hide a wide fire, or
    as they stand, which can hide a light one. Dates that are plainly in different units never stand without a gain.
    """
    kept = np.ones_like(weights)
    if not {"nir", "swir2"} <= set(names):
        return kept
    before, after = np.split(values, 2)
    for _ in range(3):
        units = Radiometry.fitted(values.reshape(2, -1), np.tile(weights * kept, len(before)))
        move = after * units.gain + units.offset - after
        size = np.linalg.norm(average(move, weights)) / (np.linalg.norm(average(before, weights)) + TINY)
        is_alike = float(below(np.asarray(size), _OTHER_UNITS, 8))
        gain = np.divide(*(np.linalg.norm(average(date, weights * kept)) + TINY for date in (before, after)))
        laters = (later.astype(np.float32) for later in (after + move, after * gain ** (1 - is_alike)))
        with np.errstate(all="ignore"):
            score = np.fmax(*(Scorch.of(names)(before.astype(np.float32), later) for later in laters))
        kept = below(np.nan_to_num(score).astype(np.float64), _LIGHTEST_BURN, 3)
    return kept
