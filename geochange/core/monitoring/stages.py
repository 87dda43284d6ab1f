"""The stages of a monitor. Its pair is what was expected and what was seen, followed by the strength and the day."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from geochange.core import surroundings
from geochange.core.classing import Labeller
from geochange.core.difference import Difference
from geochange.core.filters import missing_as_nan, nan_as_zero
from geochange.core.magnitude import CALMEST, NOISE_UNITS, STRONGEST
from geochange.core.monitoring.watch import Watch
from geochange.core.pixels import Bytes, Floats, Pixels

EXTRAS = "strength", "day"


def as_pair(pixels: Pixels) -> Pixels:
    return replace(pixels, values=pixels.values[: -len(EXTRAS)])


@dataclass(frozen=True, eq=False)
class LastingDeparture(Difference):
    """Without a `halo`, each pixel stands alone, as a fixed cut needs."""

    watch: Watch

    @classmethod
    def under(cls, watch: Watch) -> LastingDeparture:
        if watch.gauge.least is None:
            return cls(watch)
        facts = {"deviation": np.sqrt(watch.pooled).tolist()}
        return cls(watch, halo=surroundings.HALO, scale=NOISE_UNITS, facts=facts)

    def ground(self, pixels: Pixels) -> Pixels:
        return as_pair(pixels)

    def planes(self, pixels: Pixels) -> Floats:
        return missing_as_nan(pixels.values[-2:-1].copy(), pixels.valid)

    def image(self, planes: Floats) -> tuple[Floats, None]:
        if not self.halo:
            return planes[0], None
        valid, strength = nan_as_zero(planes), planes[0].clip(CALMEST, STRONGEST)
        image = surroundings.with_surroundings(strength, valid, likeness=1, is_smooth=bool(self.watch.backscatter))
        return missing_as_nan(image, valid), None

    def delta(self, pixels: Pixels) -> Floats:
        return self.watch.gauge.pair.delta(as_pair(pixels))


@dataclass(frozen=True, eq=False, kw_only=True)
class PairLabeller(Labeller):
    """Tells classes as `pair` would of two dates."""

    pair: Labeller

    def labels(self, pixels: Pixels) -> Bytes:
        return self.pair.labels(as_pair(pixels))
