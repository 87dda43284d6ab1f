"""A gain or loss of fine texture, which tells a new building or a felled wood from a field that only changed colour."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from geochange.core.filters import Smoother
from geochange.core.linear import TINY, Doubles, Linear
from geochange.core.pixels import Flags, Floats
from geochange.core.points import Points

_RADIUS = 4  # of the square in which texture is measured
_SOFTENING = 0.3  # of the scene's mean texture, so that on smooth ground the ratio is not noise
_USUAL_RATIO = 1.3  # between the dates, on unchanged ground
_POWER = 0.35  # of the ratio, in a pair whose pixels agree in nothing
_FLAT = 1e-3  # a band or a scene that varies less than this, relatively, has no texture to tell
_GLARE = 1e4  # a grey beyond this is a faulty pixel, and would swamp the running sums of the blur

HALO = _RADIUS + 1


@dataclass(frozen=True, eq=False)
class Texture:
    """`grey` gives each date's brightness, in units of the scene's mean texture."""

    grey: Linear
    power: float

    @classmethod
    def fitted(cls, points: Points, gain: Doubles, likeness: float) -> Texture:
        """The less the dates' pixels are alike, the less colour can tell, and the more texture counts."""
        spread = points.values[: points.bands_before].std(axis=1)
        weights = spread / (np.square(spread) + np.square(_FLAT * spread.mean()) + TINY)
        mixing = np.kron(np.eye(2), weights) * np.append(np.ones_like(gain), gain)
        grey = Linear(mixing, -mixing @ np.median(points.values, axis=1))
        near = grey.of_image(points.near)
        usual = float(np.abs(near - near.mean(axis=1, keepdims=True)).mean())
        return cls(grey * (1 / (usual + _FLAT)), _POWER * max(1 - likeness, 0) ** 0.5)

    def stress(self, greys: Floats, valid: Flags) -> Floats:
        """The factor on each pixel's magnitude, from the (2, row, col) planes that `grey` gave."""
        smoother, greys = Smoother(valid), greys.clip(-_GLARE, _GLARE, out=greys)
        first, second = (smoother.square(np.abs(grey - smoother.square(grey, 1)), _RADIUS) for grey in greys)
        ratio = np.maximum(first, second)
        ratio += np.float32(_SOFTENING)
        ratio /= cv2.addWeighted(
            np.minimum(first, second, out=first), _USUAL_RATIO, first, 0, _USUAL_RATIO * _SOFTENING
        )
        factor: Floats = np.power(ratio, np.float32(self.power), out=ratio)
        return factor
