"""Flood: ground that is water on the later date, and was not on the earlier one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.backscatter import SPECKLE_REACH, Backscatter
from geochange.core.difference import Difference
from geochange.core.filters import Smoother
from geochange.core.linear import TINY
from geochange.core.magnitude import NOISE_UNITS
from geochange.core.pixels import Flags, Floats, Pixels
from geochange.core.points import Points, draw_points
from geochange.core.recipe import Recipe
from geochange.core.targets.event import OpticalEvent, OpticalScore, RadarEvent, Score, normalised_difference, position

INDICES = {"MNDWI": ("green", "swir1"), "NDWI": ("green", "nir")}

_DRY_LAND = 0.7  # the quantile of the earlier date that stands for it
_DARKNESS = 0.1  # what darkness counts beside the water index
_BRIGHTNESS = 0.5  # and what brightness counts against it: cloud and white roofs have an index near 0 too
_SOFTENING = 0.05  # of dry land's brightness: in black water the ratio of two bands is noise
# The wetness under 0 at which ground begins to look like water. In the near infrared, char comes closer to it.
_DAMP = {"swir1": 0.3, "nir": 0.1}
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

    unit = 0.3
    drift = -0.1, 0.2
    shows_through = 2.0

    def index(self, date: Floats) -> Floats:
        return normalised_difference(date[self.green], date[self.infrared])

    def wetness(self, date: Floats) -> Floats:
        green, infrared = date[self.green].clip(0), date[self.infrared].clip(0)  # haze correction overshoots on water
        wetness = normalised_difference(green, infrared, _SOFTENING * self.land)
        darkness = (self.land - infrared) / (self.land + infrared)
        wetness += np.minimum(_DARKNESS * darkness, _BRIGHTNESS * darkness)
        return wetness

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
    )


@dataclass(frozen=True, eq=False)
class PermanentWater:
    """Which pixels are water on both dates: by their `optical` wetness, or else by radar under `limit` decibels."""

    optical: OpticalFlood | None = None
    backscatter: Backscatter | None = None
    limit: float = 0.0

    @classmethod
    def of(cls, sample: Sequence[Pixels], recipe: Recipe) -> PermanentWater:
        if not recipe.sar:
            return cls(score_for(recipe.bands, draw_points(sample)))
        backscatter = Backscatter.of(sample, recipe.sar)
        # The fixed limit serves where the sea is most of the scene. Uncalibrated values lie far above it.
        fixed = np.mean([_OPEN_WATER.get(name, -np.inf) for name in recipe.bands] or -np.inf)
        return cls(None, backscatter, max(dry_land(backscatter.points(sample)) - _UNDER_LAND, float(fixed)))

    def __call__(self, pixels: Pixels) -> Flags:
        if self.optical:
            return np.minimum(self.optical.wetness(pixels.before), self.optical.wetness(pixels.after)) > 0
        assert self.backscatter
        decibels = self.backscatter.decibels(pixels)
        is_dark: Flags = np.maximum(decibels.before.mean(axis=0), decibels.after.mean(axis=0)) < self.limit
        return is_dark


@dataclass(frozen=True, eq=False)
class RadarFloodEvent(RadarEvent):
    """Averaging speckle away also smears a narrow river into the flood around it, so permanent water is calmed."""

    is_permanent: PermanentWater | None = None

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
    event = RadarFloodEvent.fitted(RadarFlood(dry_land(points)), backscatter, points, recipe)
    # The event's planes are amplitudes, whatever the files hold.
    water = replace(PermanentWater.of(sample, recipe), backscatter=replace(backscatter, unit="amplitude"))
    return replace(event, is_permanent=water)
