"""A window of the cube: several times on one grid, each with its own validity."""

from dataclasses import dataclass

import numpy as np

from geochange.core.pixels import Bytes, Floats, Pixels
from geochange.grid import Window


@dataclass(frozen=True)
class Stack:
    """`values` is (time, band, row, col), scaled. A time fills as many bands as `bands` gives for it.

    `causes` is (time, row, col): why a pixel was not seen at that time, and 0 where it was. It is None if all was seen.
    """

    window: Window
    values: Floats
    bands: tuple[int, ...]
    causes: Bytes | None

    def as_pair(self) -> tuple[Pixels, Bytes | None]:
        """The times side by side, valid where all are, and the lowest `Cause` of each other pixel. Reuses `values`."""
        if len(set(self.bands)) == 1:
            values = self.values.reshape(-1, *self.window.shape)
        else:
            values = np.concatenate([time[:count] for time, count in zip(self.values, self.bands, strict=True)])
        causes, valid = None, np.ones(self.window.shape, bool)
        if self.causes is not None:
            causes = (self.causes - 1).min(axis=0) + 1  # 0 wraps round, so that any cause comes before it
            valid = causes == 0
            np.copyto(values, 0, where=~valid)
        return Pixels(values, valid, self.bands[0], self.window.top, self.window.left), causes
