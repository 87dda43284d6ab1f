"""A grid that is rotated against the output's, or in another projection."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import Flags, Floats
from geochange.cube.grids.overlap import affine_between, outline, to_pixels
from geochange.cube.grids.scaled import block_means, mean_type
from geochange.grid import Grid, Window

_KNOT_SPACING = 16  # output pixels between the points that are projected exactly
_SLACK = 3  # stored pixels around a window's outline, for interpolation and for the curve between its points
_LONGEST = 2048  # samples along a side
_FINEST = 2.0**-12  # of a stored pixel: float32 adds such multiples exactly, so the window cannot change a sample


@dataclass(frozen=True)
class Warped:
    """A pixel is the mean of bilinear samples, one for each stored pixel that it spans."""

    stored: Grid
    output: Grid
    ratios: tuple[float, float]

    @property
    def extent(self) -> Window:
        return self.stored.window

    @property
    def ratio(self) -> float:
        return max(self.ratios)

    def describe(self) -> str | None:
        how = "resampled" if affine_between(self.output, self.stored) else "reprojected and resampled"
        return f"{how} onto the output grid ({'averaged' if self.ratio > 1.05 else 'bilinear'})"

    def source(self, window: Window) -> Window:
        points = to_pixels(outline(window, 17), self.output, self.stored)
        cols, rows = points[:, np.isfinite(points[0])]
        if not cols.size:
            return Window(0, 0, 0, 0)
        return Window(*(math.floor(edge) for edge in (rows.min(), cols.min(), rows.max(), cols.max()))).grown(_SLACK)

    def at(self, window: Window) -> WarpedView:
        return WarpedView(self, window)


class WarpedView:
    def __init__(self, placement: Warped, window: Window) -> None:
        self._placement, self._window = placement, window
        self.source = placement.source(window).clipped(placement.extent)
        self._steps = [math.ceil(ratio - 0.05) or 1 for ratio in placement.ratios]

    @cached_property
    def _knots(self) -> NDArray[np.float64]:
        """Stored (column, row) on a lattice that is fixed to the output grid, and encloses the window."""
        top, left, bottom, right = self._window
        rows, cols = (
            _KNOT_SPACING * np.arange(low // _KNOT_SPACING, -(-high // _KNOT_SPACING) + 1, dtype=float)
            for low, high in ((top, bottom), (left, right))
        )
        knots = to_pixels(np.reshape(np.meshgrid(cols, rows), (2, -1)), self._placement.output, self._placement.stored)
        return np.nan_to_num(knots - 0.5, nan=-1e9).reshape(2, rows.size, cols.size)

    @cached_property
    def _samples(self) -> Floats:
        return self._positions(*self._steps)

    def _positions(self, down: int, across: int) -> Floats:
        """The column and row, in `source`, of `down` by `across` points in each output pixel."""
        (height, width), knots = self._window.shape, self._knots
        top, left = (edge % _KNOT_SPACING for edge in self._window[:2])
        before, share = np.divmod(np.arange(left * across, (left + width) * across), across * _KNOT_SPACING)
        lines = knots[..., before] + np.diff(knots)[..., before] * ((share + 0.5) / (across * _KNOT_SPACING))
        step = np.diff(lines, axis=1) / (down * _KNOT_SPACING)
        first, step = (np.rint(part / _FINEST) * _FINEST for part in (lines[:, :-1] + step / 2, step))
        first -= np.reshape([self.source.left, self.source.top], (2, 1, 1))
        positions = step.astype(np.float32)[:, :, None] * np.arange(down * _KNOT_SPACING, dtype=np.float32)[:, None]
        positions += first.astype(np.float32)[:, :, None]
        return np.asarray(positions.reshape(2, -1, width * across)[:, top * down : (top + height) * down])

    def _sampled(self, pixels: NDArray[Any], at: Floats, interpolation: int) -> NDArray[Any]:
        values = pixels.astype(mean_type(pixels))
        samples = cv2.remap(values, at[0], at[1], interpolation, borderMode=cv2.BORDER_REPLICATE)
        if samples.shape == self._window.shape:
            return samples
        return block_means(samples, self._window.shape)

    def average(self, pixels: NDArray[Any], held: Window, absent: Flags | None = None) -> NDArray[Any]:
        if not self.source.size:
            return np.zeros(self._window.shape, np.float32)
        side = max(1, _LONGEST // max(self._steps))
        if max(self._steps) > 2 and max(self._window.shape) > side:  # a much finer input, in pieces to bound memory
            means = np.empty(self._window.shape, mean_type(pixels))
            for part in self._window.split(side, side):
                view = WarpedView(self._placement, part)
                if (there := view.source.clipped(held)).size:
                    cut = there.within(held)
                    found = view.average(pixels[cut], there, None if absent is None else absent[cut])
                means[part.within(self._window)] = found if there.size else 0
            return means
        if absent is not None:  # NaN would spread even to a neighbour that gives it no weight
            pixels = np.where(absent, 0, pixels)
        return self._sampled(pixels[self.source.within(held)], self._samples, cv2.INTER_LINEAR)

    def touched(self, flags: Flags, held: Window) -> Flags:
        """The output pixels with any part flagged."""
        if self.source.size and self._placement.ratio < 0.9:  # interpolation would widen each coarse flag
            return self._sampled(flags[self.source.within(held)], self._positions(4, 4), cv2.INTER_NEAREST) > 0
        return self.average(flags, held) > 0

    def outside(self) -> Flags | None:
        if self.source == self._placement.source(self._window) and self.source.size:
            return None
        cols, rows = self._samples if self._steps == [1, 1] else self._positions(1, 1)
        extent = self._placement.extent.moved(-self.source.top, -self.source.left)
        inside = (rows >= extent.top - 0.5) & (rows <= extent.bottom - 0.5)
        inside &= (cols >= extent.left - 0.5) & (cols <= extent.right - 0.5)
        return None if inside.all() else np.asarray(~inside)
