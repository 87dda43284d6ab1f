"""How strongly a pixel changed, in units of the noise on stable ground.

The strength is the square root of the whitened residual's length, which makes noise nearly Gaussian. It is lowered on
land covers that are restless anyway, and leans towards the scene's main kind of change.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from geochange.core.filters import Smoother, missing_as_nan, nan_as_zero, reach
from geochange.core.linear import Linear
from geochange.core.pixels import Floats, Pixels

_RESTLESS = (0.95, 1.5)  # the least and most that a cover may divide by
_RANGE = (0.7, 6.0)  # flat water must not become a class of its own, nor a saturated pixel
_NEAR_SIGMA = 0.9
_WIDE_RADIUS = 8
_WIDE_SHARE, _WIDE_SHARE_DESPECKLED = 0.4, 0.25
_PULL = 0.8  # the most that its surroundings can move a pixel
_RUN = 1 << 15  # pixels that stay in the processor's cache from one step to the next

HALO = reach(_NEAR_SIGMA) + _WIDE_RADIUS


@dataclass(frozen=True, eq=False)
class Strength:
    """Linear maps of a pixel's values: its whitened `residual`, the `lean` that is added to the residual's length, and
    how restless its `cover` is, as each date tells it. With a `sign`, only a residual of that sign counts.
    """

    residual: Linear
    lean: Linear
    cover: Linear
    sign: int = 0

    @classmethod
    def plain(cls, residual: Linear) -> Strength:
        """With no lean, and the same noise on every cover."""
        bands = residual.weights.shape[1]
        return cls(residual, Linear(np.zeros((1, bands)), np.zeros(1)), Linear(np.zeros((2, bands)), np.ones(2)))

    @property
    def bands(self) -> int:
        return len(self.residual.constant)

    @cached_property
    def _rows(self) -> Linear:
        return Linear.stacked(self.residual, self.lean, self.cover)

    def of(self, values: Floats) -> Floats:
        """The strength of each pixel alone, for values of shape (band, ...)."""
        flat = values.reshape(len(values), -1)
        strength = np.empty(flat.shape[1], np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, strength.size, _RUN):
                self._combine(self._rows.of_image(flat[:, start : start + _RUN]), strength[start : start + _RUN])
        cv2.patchNaNs(strength, _RANGE[1])  # values so large that they overflowed
        return strength.reshape(values.shape[1:])

    def _combine(self, mapped: Floats, out: Floats) -> None:
        residual, (lean, cover, later_cover) = mapped[:-3], mapped[-3:]
        np.sqrt(np.einsum("bp,bp->p", residual, residual, out=out), out=out)
        out += lean
        np.sqrt(np.abs(out, out=out), out=out)
        out /= np.minimum(cover, later_cover, out=cover).clip(*_RESTLESS, out=cover)
        out.clip(*_RANGE, out=out)
        if self.sign:  # a move the other way looks like noise
            np.minimum(out, 1, out=out, where=residual.sum(axis=0) * self.sign < 0)

    def planes(self, pixels: Pixels) -> Floats:
        return missing_as_nan(self.of(pixels.values), pixels.valid)[None]

    def image(self, planes: Floats, despeckled: bool = False) -> Floats:
        """The strength, drawn towards that of its surroundings, but too little to erase a road or grow a rim."""
        alone, smoother = planes[0], Smoother(valid := nan_as_zero(planes))
        near = alone if despeckled else smoother.gaussian(alone, _NEAR_SIGMA)
        share = _WIDE_SHARE_DESPECKLED if despeckled else _WIDE_SHARE
        pull = smoother.square(near, _WIDE_RADIUS)
        cv2.addWeighted(near, 1 - share, pull, share, 0, dst=pull)
        pull -= alone
        alone += pull.clip(-_PULL, _PULL, out=pull)
        return missing_as_nan(alone, valid)
