"""The stages of a monitor. Its pair is what was expected and what was seen, followed by the strength and the day."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from geochange.core.classes import Scale
from geochange.core.difference import Difference
from geochange.core.filters import Smoother, missing_as_nan, nan_as_zero, reach
from geochange.core.monitoring.watch import Watch
from geochange.core.pixels import Floats, Pixels

EXTRAS = "strength", "day"

_RANGE = 0.65, 4.5  # of the strength: a calm sea must not become a class of its own, nor a saturated pixel
_OPTICAL = Scale(floor=0.7, noise=1.0, gap=0.66, plain=2.6)
_RADAR = Scale(floor=0.7, noise=1.0, gap=0.5, plain=1.45)  # its noise has no long tail of haze and crops
_SIGMA, _RADAR_SIGMA = 1.0, 0.7  # pixels; a run has already averaged over time, and radar is despeckled too
_PULL = -1.4, 0.35  # the most that the blur can move a pixel: too little to erase a clear road, or to grow a rim
_OFFSET_NOTE = "Every band rises by {:g} on 2022-01-25, when Sentinel-2 began to add an offset. It was subtracted."


def as_pair(pixels: Pixels) -> Pixels:
    return replace(pixels, values=pixels.values[: -len(EXTRAS)])


@dataclass(frozen=True, eq=False)
class LastingDeparture(Difference):
    """Without a `halo`, each pixel stands alone, as a fixed cut needs."""

    watch: Watch

    @classmethod
    def under(cls, watch: Watch) -> LastingDeparture:
        notes = (_OFFSET_NOTE.format(watch.offset),) * bool(watch.offset)
        if watch.gauge.least is None:
            return cls(watch, notes=notes)
        facts = {"deviation": np.sqrt(watch.pooled).tolist(), "anomalies": bool(watch.anomalies)}
        return cls(watch, halo=reach(_SIGMA), scale=_RADAR if watch.backscatter else _OPTICAL, facts=facts, notes=notes)

    def ground(self, pixels: Pixels) -> Pixels:
        return as_pair(pixels)

    def planes(self, pixels: Pixels) -> Floats:
        return missing_as_nan(pixels.values[-2:-1].copy(), pixels.valid)

    def image(self, planes: Floats) -> tuple[Floats, None]:
        if not self.halo:
            return planes[0], None
        valid, strength = nan_as_zero(planes), planes[0].clip(*_RANGE)
        blurred = Smoother(valid).gaussian(strength, _RADAR_SIGMA if self.watch.backscatter else _SIGMA)
        image = strength + (blurred - strength).clip(*_PULL)
        return missing_as_nan(image, valid), None

    def delta(self, pixels: Pixels) -> Floats:
        return self.watch.gauge.pair.delta(as_pair(pixels))
