"""What the detector is given: both dates of one window."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geochange.grid import Window

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Bytes = NDArray[np.uint8]

UNCHANGED, CHANGED, NODATA = 0, 1, 255


@dataclass(frozen=True)
class Pixels:
    """A window of the pair, scaled and on one grid.

    `values` is (band, row, col): the bands of before, then those of after. It is finite, and 0 in every band
    wherever `valid` is false. A ready-made difference image is one band of before and none of after.
    It is `float32` and C-contiguous, except for a `Difference` that `takes_integers`.
    """

    values: Floats
    valid: Flags
    bands_before: int
    top: int = 0
    left: int = 0

    @property
    def window(self) -> Window:
        """Where they lie in the scene."""
        return Window(0, 0, *self.valid.shape).moved(self.top, self.left)

    @property
    def before(self) -> Floats:
        return self.values[: self.bands_before]

    @property
    def after(self) -> Floats:
        return self.values[self.bands_before :]
