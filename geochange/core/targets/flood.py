"""Flood: ground that is water on the later date, and was not on the earlier one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.backscatter import SPECKLE_REACH, Backscatter
from geochange.core.difference import Difference
from geochange.core.filters import Smoother
from geochange.core.indices import normalised_difference, position
from geochange.core.linear import TINY
from geochange.core.magnitude import NOISE_UNITS
from geochange.core.pixels import Flags, Floats, Pixels
from geochange.core.points import Points, draw_points
from geochange.core.recipe import Recipe
from geochange.core.targets.event import OpticalEvent, OpticalScore, RadarEvent, Score

INDICES = {"MNDWI": ("green", "swir1"), "NDWI": ("green", "nir")}

_DRY_LAND = 0.7  # the quantile of the earlier date that stands for it
_DARKNESS = 0.1  # what darkness counts beside the water index
_BRIGHTNESS = 0.5  # and what brightness counts against it: cloud and white roofs have an index near 0 too
_SOFTENING = 0.05  # of dry land's brightness: in black water the ratio of two bands is noise
# The wetness under 0 at which ground begins to look like water. In the near infrared, char comes closer to it.
_DAMP = {"swir1": 0.3, "nir": 0.1}
# Sodden soil and crops are dark in the short wave too, and only open water is also dark in the near infrared.
_NIR_SHARE, _NIR_LAG = 0.3, 0.2  # what that band's index counts, and how far it lies under the other's in silty water
_WAS_WET = 0.1  # what the earlier wetness takes away, short of having been water
_RISE = 0.9  # the most that the score can be, as a share of the rise in wetness
_FALL = 0.55  # in radar, the weight of the fall. The rest goes to how far the later date lies under dry land.
_LEAST_FALL = 4  # the most that darkness can add, times the fall: a lake is dark on both dates
# Decibels:
_SPECKLE = 0.8  # a fall that speckle alone gives
_UNDER_LAND = 7  # open water lies this far under dry land
_OPEN_WATER = {"VV": -17, "HH": -17, "VH": -24, "HV": -24}  # and under this, if the values are calibrated


@dataclass(frozen=True, eq=False)
class OpticalFlood(OpticalScore):
    """The later water index (Xu, 2006; McFeeters, 1996). `land` is the infrared of dry land."""

    green: int
    infrared: int
    land: float
    damp: float
    nir: int | None = None

    unit = 0.3
    drift = -0.1, 0.2
    shows_through = 2.0

    def index(self, date: Floats) -> Floats:
        return normalised_difference(date[self.green], date[self.infrared])

    def wetness(self, date: Floats) -> Floats:
        green, infrared = date[self.green].clip(0), date[self.infrared].clip(0)  # haze correction overshoots on water
        wetness = normalised_difference(green, infrared, _SOFTENING * self.land)
        if self.nir is not None:
            second = normalised_difference(green, date[self.nir].clip(0), _SOFTENING * self.land)
            wetness += _NIR_SHARE * (second + _NIR_LAG - wetness)
        darkness = (self.land - infrared) / (self.land + infrared)
        wetness += np.minimum(_DARKNESS * darkness, _BRIGHTNESS * darkness)
        return wetness

    def is_permanent(self, pixels: Pixels) -> Flags:
        return np.minimum(self.wetness(pixels.before), self.wetness(pixels.after)) > 0

    def __call__(self, before: Floats, after: Floats) -> Floats:
        was, now = self.wetness(before), self.wetness(after)
        score: Floats = np.minimum(now + self.damp - _WAS_WET * (was + 1), _RISE * (now - was))
        return score


@dataclass(frozen=True, eq=False)
class RadarFlood(Score):
    """Calm water reflects the pulse away. `land` is the backscatter of dry land, as a mean of the polarisations."""

    land: float

    unit = 4.2
    drift = -1.7, 0.8

    def __call__(self, before: Floats, after: Floats) -> Floats:
        now = after.mean(axis=0)
        fall = before.mean(axis=0) - now
        score: Floats = _FALL * fall + np.minimum(
            (1 - _FALL) * (self.land - now), _LEAST_FALL * (fall - _SPECKLE).clip(0)
        )
        return score


def score_for(names: Sequence[str], points: Points) -> OpticalFlood:
    infrared = position(names, "swir1", "nir")
    assert infrared is not None
    return OpticalFlood(
        names.index("green"),
        infrared,
        abs(float(np.quantile(points.values[infrared], _DRY_LAND))) + TINY,
        _DAMP[names[infrared]],
        position(names, "nir") if names[infrared] == "swir1" else None,
    )


@dataclass(frozen=True, eq=False)
class DarkWater:
    """Radar's permanent water: under `limit` decibels on both dates."""

    backscatter: Backscatter
    limit: float

    @classmethod
    def of(cls, backscatter: Backscatter, land: float, names: Sequence[str]) -> DarkWater:
        # The fixed limit serves where the sea is most of the scene. Uncalibrated values lie far above it.
        fixed = np.mean([_OPEN_WATER.get(name, -np.inf) for name in names] or -np.inf)
        return cls(backscatter, max(land - _UNDER_LAND, float(fixed)))

    def __call__(self, pixels: Pixels) -> Flags:
        decibels = self.backscatter.decibels(pixels)
        is_dark: Flags = np.maximum(decibels.before.mean(axis=0), decibels.after.mean(axis=0)) < self.limit
        return is_dark


def permanent_water(sample: Sequence[Pixels], recipe: Recipe) -> Callable[[Pixels], Flags]:
    """The test of which pixels are water on both dates."""
    if not recipe.sar:
        return score_for(recipe.bands, draw_points(sample)).is_permanent
    backscatter = Backscatter.of(sample, recipe.sar)
    return DarkWater.of(backscatter, dry_land(backscatter.points(sample)), recipe.bands)


@dataclass(frozen=True, eq=False)
class RadarFloodEvent(RadarEvent):
    """Averaging speckle away also smears a narrow river into the flood around it, so permanent water is calmed."""

    is_permanent: DarkWater | None = None

    def image(self, planes: Floats) -> tuple[Floats, None]:
        assert self.is_permanent
        valid = planes[0] == planes[0]
        is_dark = self.is_permanent(Pixels(planes, valid, len(planes) // 2)) & valid
        magnitude, _ = super().image(planes)
        is_water = Smoother(valid).square(is_dark.astype(np.float32), SPECKLE_REACH) > 0.5
        return np.minimum(magnitude, NOISE_UNITS.noise, out=magnitude, where=is_water), None


def dry_land(points: Points) -> float:
    return float(np.quantile(points.values[: points.bands_before].mean(axis=0), _DRY_LAND))


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    if not recipe.sar:
        points = draw_points(sample)
        return OpticalEvent.fitted(score_for(recipe.bands, points), points, recipe)
    backscatter = Backscatter.of(sample, recipe.sar)
    points = backscatter.points(sample)
    land = dry_land(points)
    # The event's planes are amplitudes, whatever the files hold.
    water = DarkWater.of(replace(backscatter, unit="amplitude"), land, recipe.bands)
    return replace(RadarFloodEvent.fitted(RadarFlood(land), backscatter, points, recipe), is_permanent=water)
