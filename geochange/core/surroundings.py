"""Draw each pixel's magnitude towards that of its surroundings: real change comes in patches, and noise does not."""

import cv2
import numpy as np

from geochange.core.filters import Smoother, halved_reach, reach
from geochange.core.guided import guided_mean
from geochange.core.pixels import Flags, Floats

_NEAR_SIGMA = 1.3
_WIDE_RADIUS = 9  # in pairs of pixels
_WIDE_SHARE = 0.9, 0.2  # what it counts where the dates' textures agree in nothing, and where in everything
_WIDE_CAP = 2.6  # the most that a pixel tells the wide mean, so that a strong change does not lift the land around it
_PULL = (-1.4, 0.35)  # the most that a pixel can move: too little to erase a clear road, or to grow a rim

HALO = reach(_NEAR_SIGMA) + halved_reach(_WIDE_RADIUS)


def with_surroundings(
    magnitude: Floats, valid: Flags, *, likeness: float | None, is_smooth: bool = False, greys: Floats | None = None
) -> Floats:
    """Overwrites `magnitude`. `likeness` is that of unchanged ground, or None for the score of one kind of event.

    An image that `is_smooth` needs no near blur. With both dates' `greys`, the wide mean follows their edges, and takes
    the guided filter's halo.
    """
    smoother = Smoother(valid)
    near = magnitude if is_smooth else smoother.gaussian(magnitude, _NEAR_SIGMA)
    capped = near.clip(-np.inf, _WIDE_CAP)
    if greys is None:
        pull = smoother.wide(capped, _WIDE_RADIUS)
    else:
        pull = guided_mean(magnitude.clip(-np.inf, _WIDE_CAP), greys, valid)
    # All of one event is one class, and is drawn together. Among several kinds of change, a strong one must stay clear
    # of the values in doubt, or it would raise the threshold over a moderate one.
    pull -= near if likeness is None else capped
    cv2.scaleAdd(pull, float(np.interp(0.5 if likeness is None else likeness, (0, 1), _WIDE_SHARE)), near, dst=pull)
    pull -= magnitude
    magnitude += pull.clip(*_PULL, out=pull)
    return magnitude
