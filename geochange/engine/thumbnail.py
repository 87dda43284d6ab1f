"""Every n-th pixel of the output, gathered on the way for the plot and the report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import Floats, Pixels
from geochange.grid import Window

_SIDE = 1200


@dataclass(frozen=True)
class Thumbnail:
    """`frame` is the output's window in the scene; `bands` are the positions in `Pixels.values` to keep."""

    frame: Window
    bands: tuple[int, ...] = ()

    @property
    def step(self) -> int:
        return -(-max(self.frame.shape) // _SIDE)

    def blank(self, fill: float, dtype: type, *bands: int) -> NDArray[Any]:
        return np.full((*bands, *(-(-length // self.step) for length in self.frame.shape)), fill, dtype)

    def of(self, array: NDArray[Any], window: Window) -> tuple[Window, NDArray[Any]]:
        """The place in the thumbnail, and the pixels, of an array that holds `window` of the scene."""
        part = window.clipped(self.frame).moved(-self.frame.top, -self.frame.left)
        place = Window(*(-(-edge // self.step) for edge in part))
        top, left = (self.frame[axis] + place[axis] * self.step - window[axis] for axis in (0, 1))
        height, width = place.shape
        return place, array[..., top :: self.step, left :: self.step][..., :height, :width].copy()

    def of_dates(self, pixels: Pixels, window: Window) -> tuple[Window, Floats]:
        place, valid = self.of(pixels.valid, window)
        values = np.stack([self.of(pixels.values[band], window)[1] for band in self.bands])
        return place, np.where(valid, values, np.float32(np.nan))
