"""Each pixel's own variability as its noise: ground that moved this much among the earlier scenes has not changed.

    z = min(z, noise + gap * (t / 3.2) ** 2),    t = |after - before| / sqrt(s ** 2 - s0 ** 2)

`s` is the pixel's robust standard deviation over the earlier scenes, and `s0` that of ordinary ground, which the
detector allows for already. So the stage works on any difference image, and leaves steady ground as it is.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.backscatter import Backscatter
from geochange.core.difference import Difference
from geochange.core.filters import Smoother, missing_as_nan, nan_as_zero, reach
from geochange.core.pixels import Bytes, Floats, Pixels
from geochange.core.recipe import SarUnit

_SIGMA, _RADAR_SIGMA = 1.0, 1.8  # pixels. A few scenes give a rough deviation, so neighbours share theirs.
_CALMEST = 0.03, 0.3  # quantiles of the variance; ordinary ground ends at the first, mirrored about the second
_CLEAR = 3.2  # the pixel's own deviations at which a move counts as much as the weakest class of change
_TINY = np.float32(1e-12)


@dataclass(frozen=True, eq=False)
class OwnNoise(Difference):
    """Its pixels are those of the `pair`, followed by the deviation of each band. `units` make the bands alike."""

    pair: Difference
    backscatter: Backscatter | None
    units: Floats
    ordinary: float = 0.0

    @classmethod
    def around(cls, pair: Difference, sample: Sequence[Pixels], sar: SarUnit | None) -> OwnNoise:
        bands = sample[0].bands_before
        means = np.concatenate([window.values[-bands:, window.valid] for window in sample], axis=1).mean(axis=1)
        backscatter = Backscatter.of([_as_pair(window) for window in sample], sar) if sar else None
        units = (np.ones_like(means) if sar else means + _TINY)[:, None, None]
        halo = max(pair.halo, reach(_RADAR_SIGMA))
        stage = cls(pair, backscatter, units, halo=halo, scale=pair.scale, facts=pair.facts, notes=pair.notes)
        variances = [stage._smoothed(stage._own_planes(window))[1][window.valid] for window in sample]
        least, calm = np.quantile(np.concatenate(variances), _CALMEST)
        return replace(stage, ordinary=float(2 * calm - least))

    def ground(self, pixels: Pixels) -> Pixels:
        return _as_pair(pixels)

    def planes(self, pixels: Pixels) -> Floats:
        own = self._own_planes(pixels)  # first, since the pair may overwrite the pixels
        return np.concatenate([self.pair.planes(_as_pair(pixels)), own])

    def image(self, planes: Floats) -> tuple[Floats, Bytes | None]:
        assert self.scale
        move, variance = self._smoothed(planes[-2:])
        image, causes = self.pair.image(planes[:-2])
        with np.errstate(all="ignore"):
            squared = np.square(move) / (variance - np.float32(self.ordinary)).clip(0)
            most = np.float32(self.scale.noise) + np.float32(self.scale.gap / _CLEAR**2) * squared
        return np.where(most < image, most, image), causes

    def delta(self, pixels: Pixels) -> Floats:
        return self.pair.delta(_as_pair(pixels))

    def _own_planes(self, pixels: Pixels) -> Floats:
        """The move and the variance. Radar's move keeps its sign, so that speckle cancels when it is smoothed."""
        pair = _as_pair(pixels)
        with np.errstate(all="ignore"):
            if self.backscatter:
                move = self.backscatter.delta(pair).mean(axis=0)
            else:
                move = np.sqrt(np.square((pair.after - pair.before) / self.units).mean(axis=0))
            variance = np.square(pixels.values[-pixels.bands_before :] / self.units).mean(axis=0)
        return missing_as_nan(np.stack([move, variance]), pixels.valid)

    def _smoothed(self, planes: Floats) -> list[Floats]:
        smoother = Smoother(nan_as_zero(planes))
        return [smoother.gaussian(plane, _RADAR_SIGMA if self.backscatter else _SIGMA) for plane in planes]


def _as_pair(pixels: Pixels) -> Pixels:
    return replace(pixels, values=pixels.values[: -pixels.bands_before])
