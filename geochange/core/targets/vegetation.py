"""Vegetation loss: ground that was green and no longer is, or whose canopy no longer scatters the radar."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from geochange.core.backscatter import Backscatter
from geochange.core.difference import Difference
from geochange.core.indices import normalised_difference, position
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import draw_points
from geochange.core.recipe import Recipe
from geochange.core.targets.event import OpticalEvent, OpticalScore, RadarEvent, Score
from geochange.core.targets.flood import dry_land

INDICES = {"NDVI": ("red", "nir")}

# NDVI:
_BARE = 0.25  # ground under it has no vegetation to lose
_GREEN = 0.6  # ground above it has kept its canopy, however much that has faded
_SATURATED = 4  # how much more a closed canopy can lose than its NDVI shows
_DRYING = 0.1  # the normalised rise of the short wave that a dry summer explains
_CROSS_POLARISED = 4  # how much more VH and HV count: crowns turn the polarisation, and bare ground does not
# Decibels:
_OPEN_WATER = 8.0  # a fall beyond it, or to this far under dry land, is a flood: felled ground stays rough


@dataclass(frozen=True, eq=False)
class OpticalLoss(OpticalScore):
    """The fall of NDVI. With no positions of `red` and `nir`, the one band is a vegetation index times `scale`."""

    bands: tuple[int, int] | None
    scale: float = 1.0
    swir: int | None = None

    unit = 0.25
    drift = -0.1, 0.15

    def index(self, date: Floats) -> Floats:
        return normalised_difference(date[self.bands[1]], date[self.bands[0]]) if self.bands else date[0]

    def __call__(self, before: Floats, after: Floats) -> Floats:
        was, now = (self.index(date) / np.float32(self.scale) for date in (before, after))
        score: Floats = np.minimum(was - now, 2 * np.minimum(was - _BARE, _GREEN + _BARE / 2 - now))
        if self.swir is not None:
            # Weeds soon make a felled wood green again, but it has lost the crowns' shade and their water.
            opened = normalised_difference(after[self.swir], before[self.swir]) - _DRYING
            np.fmax(score, np.minimum(opened, _SATURATED * np.minimum(was - now, was - _GREEN)), out=score)
        if self.bands:  # water is darker in the near infrared than in the red, and no soil or ash is
            np.minimum(score, 20 * (now + 0.05), out=score)
        return score


@dataclass(frozen=True, eq=False)
class RadarLoss(Score):
    """The fall of backscatter, as a mean of the polarisations by `weights`. `land` is that of dry land."""

    land: float
    weights: Floats

    unit = 2.5
    drift = -1.5, 1.0

    def __call__(self, before: Floats, after: Floats) -> Floats:
        fall = np.tensordot(self.weights, before - after, 1)
        score: Floats = np.minimum(fall, _OPEN_WATER + 3 * (_OPEN_WATER - _OPEN_WATER / 8 - fall))
        np.minimum(score, 2 * (after.mean(axis=0) - self.land + _OPEN_WATER), out=score)
        return score


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    if recipe.sar:
        backscatter = Backscatter.of(sample, recipe.sar)
        points = backscatter.points(sample)
        weights = np.ones(points.bands_before, np.float32)
        weights[[band for band, name in enumerate(recipe.bands) if name in ("VH", "HV")]] = _CROSS_POLARISED
        return RadarEvent.fitted(RadarLoss(dry_land(points), weights / weights.sum()), backscatter, points, recipe)
    points, names = draw_points(sample), recipe.bands
    if points.bands_before > 1:
        return OpticalEvent.fitted(
            OpticalLoss((names.index("red"), names.index("nir")), swir=position(names, "swir1", "swir2")),
            points,
            recipe,
        )
    # An index is stored as it is, or times 100, 255 or 10,000.
    top = float(np.quantile(np.abs(points.values), 0.99))
    scale = next((scale for scale in (1, 100, 255) if top <= 1.2 * scale), 10_000)
    return OpticalEvent.fitted(OpticalLoss(None, scale), points, recipe)
