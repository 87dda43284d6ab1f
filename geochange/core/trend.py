"""A smooth trend across the scene, such as the tilt or doming of a surface model, or haze that thickens to one side."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from geochange.core.linear import TINY, Doubles, Linear, average, below, regression
from geochange.core.pixels import Floats, Pixels

_RIDGE = 1e-3  # only for points that lie on one line
_PLAIN_TREND = 2.5  # the variance that a trend explains, against what it leaves, at which half of it is believed
_NEGLIGIBLE = 0.01  # the share of a trend that is not worth a pass over the pixels


@dataclass(frozen=True, eq=False)
class Trend:
    """A quadratic `surface` for each band, in rows and columns measured from `centre` in units of `size`."""

    surface: Linear
    centre: Doubles
    size: float

    @classmethod
    def fitted(cls, residual: Doubles, places: Doubles, weights: Doubles) -> Trend | None:
        """The trend of a (band, point) residual, or None if there is none to speak of.

        Any scene shows some by chance, and the edge of a fire shows more. So each band's is scaled down unless it
        explains several times the variance that it leaves, as a true trend does.
        """
        centre, size = (places.min(axis=1) + places.max(axis=1)) / 2, float(np.ptp(places, axis=1).max()) + 1
        terms = _terms(*(places - centre[:, None]) / size)
        surface = regression(residual, terms, np.eye(len(terms)), weights, _RIDGE)
        mean = average(residual, weights)
        explained, total = (average(np.square(part - mean[:, None]), weights) for part in (surface(terms), residual))
        trust = 1 - below(explained / (total - explained).clip(TINY**2), _PLAIN_TREND, 4)
        centred = surface - Linear(0 * surface.weights, mean)
        return cls(centred.then(np.diag(trust)), centre, size) if trust.max() > _NEGLIGIBLE else None

    def at(self, places: Doubles) -> Doubles:
        """(band, point), for (2, point) rows and columns."""
        return self.surface(_terms(*(places - self.centre[:, None]) / self.size))

    def over(self, pixels: Pixels) -> Floats:
        """(band, row, col), for a window."""
        height, width = pixels.valid.shape
        rows, cols = pixels.top + np.arange(height) - self.centre[0], pixels.left + np.arange(width) - self.centre[1]
        grid = np.broadcast_arrays(np.float32(rows / self.size)[:, None], np.float32(cols / self.size))  # type: ignore[index]
        return self.surface.of_image(_terms(*grid))  # type: ignore[arg-type]


def _terms(rows: Doubles, cols: Doubles) -> Doubles:
    return np.stack([rows, cols, rows * rows, rows * cols, cols * cols])
