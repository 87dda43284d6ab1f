"""Vegetation loss: ground that was green and no longer is, or whose canopy no longer scatters the radar."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from geochange.core.calibration import Calibration, Light
from geochange.core.difference import Difference
from geochange.core.indices import normalised_difference, position
from geochange.core.linear import Doubles
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import Points, draw_points
from geochange.core.recipe import Recipe
from geochange.core.targets.event import OpticalEvent, OpticalScore, RadarEvent, Score, calibrated, commonest

INDICES = {"NDVI": ("red", "nir")}

# NDVI:
_BARE = 0.25  # ground under it has no vegetation to lose
_GREEN = 0.6  # ground above it has kept its canopy, however much that has faded
_SATURATED = 4  # how much more a closed canopy can lose than its NDVI shows
_DRYING = 0.1  # the normalised rise of the short wave that a dry summer explains
# A drought takes a share of every plant's NDVI above bare ground:
_DROUGHT = 0.0, 0.5  # the shares that it can explain. A clearing takes nearly all.
_UNEVEN = 1.2  # the worst-hit ground against the commonest
_PARCHED = 0.25  # the further normalised rise of the short wave, by that share
_LEAFY, _SHARE_WIDTH = 0.45, 0.06  # the NDVI from which ground shows the share, and the kernel that finds the commonest
_CROSS_POLARISED = 4  # how much more VH and HV count: crowns turn the polarisation, and bare ground does not
_LIGHT = Light(usual=1.0, leeway=0.15, least=0.3)
# Decibels:
_LEAST_LOSS = 2.0  # a smaller fall of all the ground is the season
_OPEN_WATER = 8.0  # a fall beyond it, or to this far under dry land, is a flood: felled ground stays rough


@dataclass(frozen=True, eq=False)
class OpticalLoss(OpticalScore):
    """The fall of NDVI. With no positions of `red` and `nir`, the one band is a vegetation index times `scale`.

    `browning` is the share of its greenness that standing vegetation may have lost to the season.
    """

    bands: tuple[int, int] | None
    scale: float = 1.0
    swir: int | None = None
    browning: float = 0.0

    unit = 0.25
    drift = 0.0, 0.15

    def index(self, date: Floats) -> Floats:
        return normalised_difference(date[self.bands[1]], date[self.bands[0]]) if self.bands else date[0]

    def in_the_season_of(self, points: Points) -> Self:
        with np.errstate(all="ignore"):
            was, now = map(self._ndvi, np.split(points.means.astype(np.float32), 2))
            lost = ((was - now) / (was - _BARE))[(was > _LEAFY) & np.isfinite(now)]
        return replace(self, browning=_UNEVEN * commonest(lost, _DROUGHT, _SHARE_WIDTH))

    def __call__(self, before: Floats, after: Floats) -> Floats:
        was, now = self._ndvi(before), self._ndvi(after)
        fall = was - now - self.browning * (was - _BARE)
        score: Floats = np.minimum(fall, 2 * np.minimum(was - _BARE, _GREEN + _BARE / 2 - now))
        if self.swir is not None:
            # Weeds soon make a felled wood green again, but it has lost the crowns' shade and their water.
            opened = normalised_difference(after[self.swir], before[self.swir]) - (_DRYING + _PARCHED * self.browning)
            np.fmax(score, np.minimum(opened, _SATURATED * np.minimum(was - now, was - _GREEN)), out=score)
        if self.bands:  # water is darker in the near infrared than in the red, and no soil or ash is
            np.minimum(score, 20 * (now + 0.05), out=score)
        return score

    def _ndvi(self, date: Floats) -> Floats:
        return self.index(date) / np.float32(self.scale)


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
        weights = np.ones(sample[0].bands_before, np.float32)
        weights[[band for band, name in enumerate(recipe.bands) if name in ("VH", "HV")]] = _CROSS_POLARISED
        return RadarEvent.fitted(lambda land: RadarLoss(land, weights / weights.sum()), _LEAST_LOSS, sample, recipe)
    if sample[0].bands_before > 1:
        points, calibration = calibrated(sample, recipe, _LIGHT)
        names = recipe.bands
        score = OpticalLoss((names.index("red"), names.index("nir")), swir=position(names, "swir1", "swir2"))
    else:
        points = draw_points(sample)
        before, after = map(_scale_of_index, points.values)
        # An event can take an index times 255 under 100, but hardly under 1.
        calibration = Calibration(before / after if recipe.normalize and min(before, after) == 1 else 1.0)
        points = calibration.of_points(points)
        score = OpticalLoss(None, _scale_of_index(points.values))
    score = score.in_the_season_of(points) if recipe.normalize else score
    return OpticalEvent.fitted(score, points, calibration, recipe)


def _scale_of_index(values: Doubles) -> int:
    """An index is stored as it is, or times 100, 255 or 10,000."""
    top = float(np.quantile(np.abs(values), 0.99))
    return next((scale for scale in (1, 100, 255) if top <= 1.2 * scale), 10_000)
