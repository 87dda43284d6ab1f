"""A gain or loss of fine texture, which tells a new building or a felled wood from a field that only changed colour."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from geochange.core.filters import doubled, halved, halved_reach
from geochange.core.linear import TINY, Doubles, Linear, average, quantiles
from geochange.core.pixels import Flags, Floats
from geochange.core.points import Points

_RADIUS = 2  # of the square in which texture is measured, in pairs of pixels
_SOFTENING = 0.3  # of the scene's mean texture, so that on smooth ground the ratio is not noise
_USUAL_RATIO = 1.3  # between the dates, on unchanged ground
_POWER = 0.35  # of the ratio, in a pair whose pixels agree in nothing
_FLAT = 1e-3  # a band or a scene that varies less than this, relatively, has no texture to tell
_STEPS, _LOG_STEPS = 24, 64  # of a byte, for the scene's mean texture and for a factor of e
_LOGARITHMS = np.round(_LOG_STEPS * np.log1p(np.arange(256) / (_SOFTENING * _STEPS))).astype(np.uint8)
_LESS_ITS_MEAN = np.pad([[1.0]], 1) - 1 / 9  # a pixel, less the mean of the 3 x 3 about it

HALO = halved_reach(_RADIUS) + 1


@dataclass(frozen=True, eq=False)
class Texture:
    """`grey` gives each date's brightness, in units of the scene's mean texture."""

    grey: Linear
    power: float

    @classmethod
    def fitted(cls, points: Points, gain: Doubles, likeness: float, ground: Doubles) -> Texture:
        """The less the dates' pixels are alike, the less colour can tell, and the more texture counts."""
        spread = points.values[: points.bands_before].std(axis=1)
        weights = spread / (np.square(spread) + np.square(_FLAT * spread.mean()) + TINY)
        mixing = np.kron(np.eye(2), weights) * np.append(np.ones_like(gain), gain)
        grey = Linear(mixing, -mixing @ quantiles(points.patches[:, 0], 0.5))
        near = grey.of_image(points.near)
        usual = float(np.abs(near - near.mean(axis=1, keepdims=True)).mean()) + _FLAT
        # One date can be sharper or noisier all over, as between two sensors. That is no change of the ground.
        detail = np.abs(near[:, 0] - near.mean(axis=1)).clip(max=255 / _STEPS * usual)
        own = average(detail, ground) + _FLAT * usual
        return cls(grey.then(np.diag(own.mean() / own / usual)), _POWER * max(1 - likeness, 0) ** 0.5)

    def stress(self, greys: Floats, valid: Flags) -> Floats:
        """The factor on each pixel's magnitude, from the (2, row, col) planes that `grey` gave. Bytes make it quick."""
        inner = None if valid.all() else cv2.erode(valid.view(np.uint8), np.ones((3, 3), np.uint8))
        means = []
        for grey in greys:
            detail = cv2.convertScaleAbs(cv2.filter2D(grey, -1, _LESS_ITS_MEAN), alpha=_STEPS)
            if inner is not None:
                detail *= inner
            means.append(cv2.blur(halved(detail), (2 * _RADIUS + 1,) * 2))
        return doubled(cv2.LUT(cv2.merge(means).view(np.uint16)[..., 0], _factors(self.power)), valid.shape)


@lru_cache(maxsize=8)
def _factors(power: float) -> Floats:
    """The factor for each pair of bytes, the two dates' textures, so that a pixel takes one look-up."""
    factors = (np.exp(np.arange(256) / _LOG_STEPS) / _USUAL_RATIO) ** power
    ratios = np.abs(_LOGARITHMS[:, None].astype(np.int16) - _LOGARITHMS)
    return np.asarray(factors.astype(np.float32)[ratios.ravel()])
