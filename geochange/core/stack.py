"""A window of the cube: several times on one grid, each with its own validity."""

from dataclasses import dataclass, replace

import numpy as np

from geochange.core.pixels import Bytes, Flags, Floats, Pixels
from geochange.core.validity import ON_EVERY_DATE, Cause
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

    def without(self, excluded: Flags) -> "Stack":
        """With these pixels unseen at every time. Where the images hold nothing, that stays the cause."""
        if not excluded.any():
            return self
        causes = np.zeros((len(self.bands), *self.window.shape), np.uint8) if self.causes is None else self.causes
        is_ground = (causes == 0) | (causes == Cause.CLOUD)
        return replace(self, causes=np.where(excluded & is_ground, np.uint8(Cause.EXCLUDED), causes))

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
            causes += ((self.causes - 1).max(axis=0) < Cause.FILL).view(np.uint8) * np.uint8(ON_EVERY_DATE)
            np.copyto(values, 0, where=~valid)
        return Pixels(values, valid, self.bands[0], self.window.top, self.window.left), causes
