"""A flood in optical bands: water is darker in the infrared than in green."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core import surroundings
from geochange.core.calibration import Light
from geochange.core.indices import normalised_difference, position
from geochange.core.linear import TINY, quantile
from geochange.core.pixels import Bytes, Flags, Floats, Pixels
from geochange.core.points import Points
from geochange.core.recipe import Recipe
from geochange.core.targets.event import DRY_LAND, OpticalEvent, OpticalScore, calibrated
from geochange.core.targets.shore import WATER, Shore

_DARKNESS = 0.1  # what darkness counts beside the water index
_BRIGHTNESS = 0.5  # and what brightness counts against it: cloud and white roofs have an index near 0 too
_SOFTENING = 0.05  # of dry land's brightness: in black water the ratio of two bands is noise
_CLOUDY = 1.5  # of dry land's brightness: a pixel above it may be cloud, however wet it looks
# The wetness under 0 at which ground begins to look like water. In the near infrared, char comes closer to it.
_DAMP = {"swir1": 0.33, "nir": 0.1}
# Sodden soil and crops are dark in the short wave too, and only open water is also dark in the near infrared.
_NIR_SHARE, _NIR_LAG = 0.3, 0.2  # what that band's index counts, and how far it lies under the other's in silty water
_WAS_WET = 0.1  # what the earlier wetness takes away, short of having been water
_RISE = 0.9  # the most that the score can be, as a share of the rise in wetness
_DIMMED = 0.5  # the most that the land's dryness adds, as a share of the infrared's normalised fall
# A lake's index rises too, when the flood fills it with silt.
_WAS_WATER, _SHORT_OF_WATER = (
    0.1,
    3,
)  # the earlier wetness that leaves no score, and the most score per wetness under it
_SHORE = Shore(share=0.5, width=4)
_LIGHT = Light(usual=0.85, leeway=0.4, least=0.15)  # the rain that brings a flood darkens the ground around it


@dataclass(frozen=True, eq=False)
class OpticalFlood(OpticalScore):
    """The later water index (Xu, 2006; McFeeters, 1996). `land` is the infrared of dry land.

    `dryness` stands for a level under 0. It lifts only ground that darkened, or an unchanged town or marsh would stand
    out from a forest.
    """

    green: int
    infrared: int
    land: float
    damp: float
    nir: int | None = None
    dryness: float = 0.0

    unit = 0.3
    drift = -0.15, 0.05

    @classmethod
    def of(cls, names: Sequence[str], points: Points) -> OpticalFlood:
        green, infrared = names.index("green"), position(names, "swir1", "nir")
        assert infrared is not None
        is_dry = points.values[infrared] > points.values[green]  # however much of the scene is sea
        land = abs(quantile(points.values[infrared], is_dry + 1e-3, DRY_LAND)) + TINY
        nir = position(names, "nir") if names[infrared] == "swir1" else None
        return cls(green, infrared, land, _DAMP[names[infrared]], nir)

    def index(self, date: Floats) -> Floats:
        return normalised_difference(date[self.green], date[self.infrared])

    def wetness(self, date: Floats) -> Floats:
        """Above 0 on water."""
        infrared, wetness = date[self.infrared].clip(0), self._softened_index(date, self.infrared)
        if self.nir is not None:
            wetness += _NIR_SHARE * (self._softened_index(date, self.nir) + _NIR_LAG - wetness)
        darkness = (self.land - infrared) / (self.land + infrared)
        wetness += np.minimum(_DARKNESS * darkness, _BRIGHTNESS * darkness)
        return wetness

    def __call__(self, before: Floats, after: Floats) -> Floats:
        was, now = self.wetness(before), self.wetness(after)
        score: Floats = now + self.damp - _WAS_WET * (was + 1)
        if self.nir is not None:  # leaves that stand clear of the water take their share of the pixel away
            score += np.minimum(self._softened_index(after, self.nir), 0) * np.maximum(score, 0)
        np.minimum(score, _RISE * (now - was), out=score)
        if self.dryness:
            dimmed = normalised_difference(before[self.infrared], after[self.infrared], _SOFTENING * self.land)
            score += np.fmin(np.fmax(_DIMMED * dimmed, 0), self.dryness)
        return np.minimum(score, _SHORT_OF_WATER * (_WAS_WATER - was), out=score)

    def shows_through(self, pixels: Pixels, magnitude: Floats) -> Flags:
        brightest = np.maximum(pixels.before[self.green], pixels.after[self.infrared])
        is_seen: Flags = (magnitude > WATER) & (brightest < _CLOUDY * self.land)
        return is_seen

    def _softened_index(self, date: Floats, infrared: int) -> Floats:
        # Haze correction overshoots on water, and leaves values under 0.
        return normalised_difference(date[self.green].clip(0), date[infrared].clip(0), _SOFTENING * self.land)


@dataclass(frozen=True, eq=False)
class OpticalFloodEvent(OpticalEvent):
    score: OpticalFlood

    @classmethod
    def learn(cls, sample: Sequence[Pixels], recipe: Recipe) -> OpticalFloodEvent:
        points, calibration = calibrated(sample, recipe, _LIGHT)
        event = cls.fitted(OpticalFlood.of(recipe.bands, points), points, calibration, recipe)
        if event.level < 0:
            event = replace(event, level=0.0, score=replace(event.score, dryness=-event.level))
        return replace(event, halo=max(event.halo, _SHORE.halo + surroundings.HALO))

    def is_permanent(self, pixels: Pixels) -> Flags:
        pixels = self.calibration.of_pixels(pixels)
        return np.minimum(self.score.wetness(pixels.before), self.score.wetness(pixels.after)) > 0

    def image(self, planes: Floats) -> tuple[Floats, Bytes | None]:
        _SHORE.lower(planes[0], planes[0] == planes[0])
        return super().image(planes)
