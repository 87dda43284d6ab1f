"""Beside open water lie sodden ground and mixed pixels, so more is asked of a pixel there than of a lone puddle."""

from dataclasses import dataclass

import cv2
import numpy as np

from geochange.core.filters import Smoother, reach
from geochange.core.pixels import Flags, Floats

WATER = 2.0  # a magnitude that neither damp ground nor a shadow reaches
_OPEN_WATER = 3.7  # and one that no shore reaches, so that muddy water loses nothing beside clear water
_SIGMA = 1.3  # pixels; one odd pixel is no water's edge


@dataclass(frozen=True)
class Shore:
    """A pixel loses the `share` of how far the wettest ground within `width` pixels passes `WATER`."""

    share: float
    width: int

    @property
    def halo(self) -> int:
        return reach(_SIGMA) + self.width

    def lower(self, magnitude: Floats, valid: Flags) -> None:
        smooth = Smoother(valid).gaussian(np.fmax(magnitude, 0), _SIGMA)
        wettest = cv2.dilate(smooth * valid, np.ones((2 * self.width + 1,) * 2, np.uint8))
        magnitude -= self.share * np.maximum(wettest - WATER, 0) * (_OPEN_WATER - magnitude).clip(0, 1)
