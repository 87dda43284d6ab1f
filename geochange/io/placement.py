"""Bringing a raster's pixels onto the output grid.

Both placements take `pixels`, an array that holds the raster's window `held`, and give a `window` of the output grid.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from affine import Affine
from numpy.typing import NDArray

from geochange.core.pixels import Flags, Floats
from geochange.grid import Grid, Window
from geochange.io.overlap import SAME_PLACE, affine_between, outline, pixel_ratio, to_pixels

_KNOT_SPACING = 16  # output pixels between the points that are projected exactly
_SLACK = 3  # stored pixels around a window's outline, for interpolation and for the curve between its points


@dataclass(frozen=True)
class Nested:
    """The grids share their lines: an output pixel is `shrink` stored pixels wide, or a stored one is `grow`."""

    extent: Window
    top: int  # where the output grid begins, in pixels of the finer grid
    left: int
    shrink: int = 1
    grow: int = 1
    upside_down: bool = False

    @property
    def ratio(self) -> float:
        return self.shrink / self.grow

    def describe(self) -> str | None:
        return f"averaged {self.shrink} x {self.shrink} onto the output grid" if self.shrink > 1 else None

    def overlap(self, pixels: int) -> int:
        """How many stored pixels two windows share, if they share `pixels` of the output grid."""
        return pixels * self.shrink if self.grow == 1 else pixels // self.grow + 2

    def _fine(self, window: Window) -> Window:
        top, left, bottom, right = (edge * self.shrink for edge in window)
        if self.upside_down:
            top, bottom = -bottom, -top
        return Window(top, left, bottom, right).moved(self.top, self.left)

    def source(self, window: Window) -> Window:
        """The stored pixels that `window` needs. They may reach beyond the raster."""
        top, left, bottom, right = self._fine(window)
        return Window(top // self.grow, left // self.grow, -(-bottom // self.grow), -(-right // self.grow))

    def _cut(self, pixels: NDArray[Any], held: Window, window: Window) -> NDArray[Any]:
        wanted = self.source(window)
        there = wanted.clipped(held)
        if there == wanted:
            cut = pixels[wanted.within(held)]
        else:
            cut = np.zeros(wanted.shape, pixels.dtype)
            if there.size:
                cut[there.within(wanted)] = pixels[there.within(held)]
        if self.grow > 1:
            grown = cut.repeat(self.grow, 1).repeat(self.grow, 0)
            cut = grown[self._fine(window).within(Window(*(edge * self.grow for edge in wanted)))]
        return cut[::-1] if self.upside_down else cut

    def at(self, window: Window) -> NestedView:
        return NestedView(self, window)


@dataclass(frozen=True)
class NestedView:
    placement: Nested
    window: Window

    @property
    def source(self) -> Window:
        return self.placement.source(self.window)

    def average(self, pixels: NDArray[Any], held: Window, absent: Flags | None = None) -> NDArray[Any]:
        cut = self.placement._cut(pixels, held, self.window)
        if self.placement.shrink == 1:
            return cut
        return cv2.resize(cut.astype(np.float32), self.window.shape[::-1], interpolation=cv2.INTER_AREA)

    def touched(self, flags: Flags, held: Window) -> Flags:
        """The output pixels with any part flagged."""
        return self.average(flags, held) > 0

    def outside(self) -> Flags | None:
        there = self.source.clipped(self.placement.extent)
        if there == self.source:
            return None
        flags = np.ones(self.source.shape, bool)
        if there.size:
            flags[there.within(self.source)] = False
        return self.touched(flags, self.source)


@dataclass(frozen=True)
class Warped:
    """Any other pair of grids. A pixel is the mean of bilinear samples, one for each stored pixel that it spans."""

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
        verb = "resampled" if affine_between(self.output, self.stored) else "reprojected"
        return f"{verb} onto the output grid ({'averaged' if self.ratio > 1.05 else 'bilinear'})"

    def overlap(self, pixels: int) -> int:
        """How many stored pixels two windows share, if they share `pixels` of the output grid."""
        return math.ceil(pixels * self.ratio) + 2 * _SLACK + 1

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
        self._placement, self._shape = placement, window.shape
        # The knots reach one step past the window, so that every sample lies between them.
        rows, cols = (
            start + _KNOT_SPACING * (np.arange(-1, -(-size // _KNOT_SPACING) + 1) + 0.5)
            for start, size in zip(window[:2], window.shape, strict=True)
        )
        knots = to_pixels(np.reshape(np.meshgrid(cols, rows), (2, -1)), placement.output, placement.stored)
        self.source = placement.source(window).clipped(placement.extent)
        knots -= [[self.source.left + 0.5], [self.source.top + 0.5]]
        self._knots = np.nan_to_num(knots, nan=-1e4).astype(np.float32).reshape(2, rows.size, cols.size)
        self._samples = self._positions(*(math.ceil(ratio - 0.05) or 1 for ratio in placement.ratios))

    def _positions(self, down: int, across: int) -> list[Floats]:
        """The stored column and row of `down` by `across` points in each output pixel."""
        top, left = down * _KNOT_SPACING, across * _KNOT_SPACING
        cut = Window(0, 0, down * self._shape[0], across * self._shape[1]).moved(top, left).slices
        return [np.asarray(cv2.resize(knots, None, fx=left, fy=top)[cut], np.float32) for knots in self._knots]

    def _sampled(self, pixels: NDArray[Any], at: list[Floats], interpolation: int) -> NDArray[Any]:
        samples = cv2.remap(pixels.astype(np.float32), at[0], at[1], interpolation, borderMode=cv2.BORDER_REPLICATE)
        return self._shrunk(samples)

    def _shrunk(self, samples: NDArray[Any]) -> NDArray[Any]:
        if samples.shape == self._shape:
            return samples
        return cv2.resize(samples, self._shape[::-1], interpolation=cv2.INTER_AREA)

    def average(self, pixels: NDArray[Any], held: Window, absent: Flags | None = None) -> NDArray[Any]:
        if not self.source.size:
            return np.zeros(self._shape, np.float32)
        if absent is not None:  # NaN would spread even to a neighbour that gives it no weight
            pixels = np.where(absent, 0, pixels)
        return self._sampled(pixels[self.source.within(held)], self._samples, cv2.INTER_LINEAR)

    def touched(self, flags: Flags, held: Window) -> Flags:
        """The output pixels with any part flagged."""
        if self.source.size and self._placement.ratio < 0.9:  # interpolation would widen each coarse flag
            return self._sampled(flags[self.source.within(held)], self._positions(4, 4), cv2.INTER_NEAREST) > 0
        return self.average(flags, held) > 0

    def outside(self) -> Flags | None:
        cols, rows = self._positions(1, 1)
        extent = self._placement.extent.moved(-self.source.top, -self.source.left)
        inside = (rows >= extent.top - 0.5) & (rows <= extent.bottom - 0.5)
        inside &= (cols >= extent.left - 0.5) & (cols <= extent.right - 0.5)
        return None if inside.all() else ~inside


Placement = Nested | Warped
View = NestedView | WarpedView


def place(stored: Grid, output: Grid) -> Placement:
    affine = affine_between(output, stored)
    if affine and affine.a > 0:
        shrink, grow = max(1, round(affine.a)), max(1, round(1 / affine.a))
        top, left = round(affine.f * grow), round(affine.c * grow)
        nested = Affine(shrink, 0, left, 0, math.copysign(shrink, affine.e), top)
        corners = tuple(outline(output.window, 2))
        if np.abs(np.array(affine @ corners) * grow - nested @ corners).max() < SAME_PLACE * shrink:
            return Nested(stored.window, top, left, shrink, grow, affine.e < 0)
    return Warped(stored, output, pixel_ratio(output, stored))
