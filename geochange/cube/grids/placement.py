"""Bringing a raster's pixels onto the output grid.

All placements take `pixels`, an array that holds the raster's window `held`, and give a `window` of the output grid.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray

from geochange.core.pixels import Flags
from geochange.cube.grids.longitudes import world_width
from geochange.cube.grids.overlap import affine_between, is_parallel, outline, pixel_ratio, turned_towards
from geochange.cube.grids.scaled import Axis, Scaled, ScaledView, block_means
from geochange.cube.grids.warped import Warped, WarpedView
from geochange.cube.grids.wrapped import Wrapped, WrappedView
from geochange.grid import SAME_PLACE, Grid, Window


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

    @property
    def is_shift(self) -> bool:
        return self.shrink == self.grow == 1 and not self.upside_down

    def describe(self) -> str | None:
        return f"resampled onto the output grid (averaged {self.shrink} x {self.shrink})" if self.shrink > 1 else None

    def _fine(self, window: Window) -> Window:
        top, left, bottom, right = (edge * self.shrink for edge in window)
        if self.upside_down:
            top, bottom = -bottom, -top
        return Window(top, left, bottom, right).moved(self.top, self.left)

    def source(self, window: Window) -> Window:
        """The stored pixels that `window` needs. They may reach beyond the raster."""
        if self.is_shift:
            return window.moved(self.top, self.left)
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
        return block_means(cut, self.window.shape)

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


Placement = Nested | Scaled | Warped | Wrapped
View = NestedView | ScaledView | WarpedView | WrappedView


def place(stored: Grid, output: Grid) -> Placement:
    if width := world_width(stored):
        turn = turned_towards(stored, output)
        turned = _place(stored.cropped(turn), output)
        needed = turned.source(output.window).moved(0, turn.left)
        if needed.left < 0 or needed.right > stored.width:
            return Wrapped(turned, turn.left, width)
    return _place(stored, output)


def _place(stored: Grid, output: Grid) -> Placement:
    affine = affine_between(output, stored)
    if affine and affine.a > 0:
        shrink, grow = max(1, round(affine.a)), max(1, round(1 / affine.a))
        top, left = round(affine.f * grow), round(affine.c * grow)
        nested = Affine(shrink, 0, left, 0, math.copysign(shrink, affine.e), top)
        corners = tuple(outline(output.window, 2))
        if np.abs(np.array(affine @ corners) * grow - nested @ corners).max() < SAME_PLACE * shrink:
            return Nested(stored.window, top, left, shrink, grow, affine.e < 0)
    if affine and is_parallel(affine, output):
        return Scaled(Axis(affine.f, affine.e, stored.height), Axis(affine.c, affine.a, stored.width))
    return Warped(stored, output, pixel_ratio(output, stored))


def nearest(view: View, bands: NDArray[Any], held: Window) -> NDArray[Any]:
    """The stored pixel under the centre of each output pixel, for values that cannot be averaged."""
    if isinstance(view, WrappedView):
        columns, there = view.turn(held)
        return nearest(view.turned, bands[:, :, columns], there)
    if isinstance(view, NestedView) and view.placement.shrink == 1:
        return np.stack([view.average(band, held) for band in bands])
    # The mean of the stored pixels' own row and column numbers is where that centre lies.
    places = (view.average(numbers, held) for numbers in np.indices(held.shape, np.float32))
    rows, cols = (np.nan_to_num(place + 0.501).astype(np.intp) for place in places)
    if not held.size:
        return np.zeros((len(bands), *rows.shape), bands.dtype)
    return bands[:, rows.clip(0, held.shape[0] - 1), cols.clip(0, held.shape[1] - 1)]
