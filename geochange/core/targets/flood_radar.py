"""A flood in radar: calm water reflects the pulse away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.backscatter import SPECKLE_REACH
from geochange.core.filters import Smoother
from geochange.core.magnitude import CALMEST, NOISE_UNITS
from geochange.core.pixels import Flags, Floats, Pixels
from geochange.core.recipe import Recipe
from geochange.core.targets.event import RadarEvent, Score
from geochange.core.targets.shore import Shore

_SHORE = Shore(share=0.2, width=8)
_FALL = 0.55  # the weight of the fall. The rest goes to how far the later date lies under dry land.
_LEAST_FALL = 4  # the most that darkness can add, times the fall: a lake is dark on both dates
# Decibels:
_SPECKLE = 0.8  # a fall that speckle alone gives
_LEAST_FLOOD = 4.0  # a smaller fall of all the ground is no flood
_UNDER_LAND = 7  # open water lies this far under dry land
_OPEN_WATER = {"VV": -17, "HH": -17, "VH": -24, "HV": -24}  # and under this, if the values are calibrated


@dataclass(frozen=True, eq=False)
class RadarFlood(Score):
    """The fall of backscatter and the later darkness, as means of the polarisations. `land` is that of dry land."""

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


@dataclass(frozen=True, eq=False)
class RadarFloodEvent(RadarEvent):
    """Averaging speckle away also smears a narrow river into the flood around it, so permanent water is calmed.

    That is under `water` decibels on both dates.
    """

    water: float = -np.inf

    @classmethod
    def learn(cls, sample: Sequence[Pixels], recipe: Recipe) -> RadarFloodEvent:
        event = cls.fitted(RadarFlood, _LEAST_FLOOD, sample, recipe)
        # The fixed limit serves where the sea is most of the scene. Uncalibrated values lie far above it.
        fixed = np.mean([_OPEN_WATER.get(name, -np.inf) for name in recipe.bands] or -np.inf)
        return replace(event, water=max(event.land - _UNDER_LAND, float(fixed)), halo=event.halo + _SHORE.halo)

    def is_permanent(self, pixels: Pixels) -> Flags:
        return self._stayed_dark(self.amplitudes(pixels), pixels.valid)

    def magnitude(self, amplitudes: Floats, valid: Flags) -> Floats:
        magnitude = super().magnitude(amplitudes, valid)
        _SHORE.lower(magnitude, valid)
        return magnitude.clip(CALMEST, None, out=magnitude)

    def image(self, planes: Floats) -> tuple[Floats, None]:
        valid = planes[0] == planes[0]
        is_dark = self._stayed_dark(planes, valid) & valid
        magnitude, _ = super().image(planes)
        is_water = Smoother(valid).square(is_dark.astype(np.float32), SPECKLE_REACH) > 0.5
        return np.minimum(magnitude, NOISE_UNITS.noise, out=magnitude, where=is_water), None

    def _stayed_dark(self, amplitudes: Floats, valid: Flags) -> Flags:
        decibels = replace(self.backscatter, unit="amplitude").decibels(Pixels(amplitudes, valid, len(amplitudes) // 2))
        is_dark: Flags = np.maximum(decibels.before.mean(axis=0), decibels.after.mean(axis=0)) < self.water
        return is_dark
