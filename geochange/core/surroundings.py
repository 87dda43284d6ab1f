"""Draw each pixel's magnitude towards that of its surroundings: real change comes in patches, and noise does not."""

import cv2
import numpy as np

from geochange.core.filters import Smoother, reach
from geochange.core.pixels import Flags, Floats

_NEAR_SIGMA = 1.6
_WIDE_RADIUS, _WIDE_SHARE = 18, 0.45
_LOUDEST = 2.5  # the most that a pixel tells the wide mean, so that a strong change does not lift the land around it
_PULL = (-1.4, 0.35)  # the most that a pixel can move: too little to erase a clear road, or to grow a rim

HALO = reach(_NEAR_SIGMA) + _WIDE_RADIUS


def with_surroundings(magnitude: Floats, valid: Flags, *, is_smooth: bool = False) -> Floats:
    """An image that `is_smooth` needs no near blur. Overwrites `magnitude`."""
    smoother = Smoother(valid)
    near = magnitude if is_smooth else smoother.gaussian(magnitude, _NEAR_SIGMA)
    pull = smoother.square(np.minimum(near, np.float32(_LOUDEST)), _WIDE_RADIUS)
    cv2.addWeighted(near, 1 - _WIDE_SHARE, pull, _WIDE_SHARE, 0, dst=pull)
    pull -= magnitude
    magnitude += pull.clip(*_PULL, out=pull)
    return magnitude
