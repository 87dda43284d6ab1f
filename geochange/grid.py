"""Where pixels are: windows of an array, and an array's place on the ground."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from affine import Affine

SAME_PLACE = 0.01  # pixels


class Window(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, the ends excluded."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        top, left, bottom, right = self
        return bottom - top if bottom > top else 0, right - left if right > left else 0

    @property
    def size(self) -> int:
        height, width = self.shape
        return height * width

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, margin: int) -> Window:
        return Window(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def moved(self, rows: int, cols: int) -> Window:
        return Window(self.top + rows, self.left + cols, self.bottom + rows, self.right + cols)

    def clipped(self, other: Window) -> Window:
        """The part shared with `other`; its size is 0 if there is none."""
        # Without min and max, which take twice as long: tasks hold the interpreter's lock for little else.
        (top, left, bottom, right), (above, before, below, after) = self, other
        top, left = top if top > above else above, left if left > before else before
        bottom, right = bottom if bottom < below else below, right if right < after else after
        return Window(top, left, bottom if bottom > top else top, right if right > left else left)

    def aligned(self, height: int, width: int) -> Window:
        """Grown to the next lines at multiples of `height` and `width`."""
        top, left = self.top - self.top % height, self.left - self.left % width
        return Window(top, left, self.bottom + -self.bottom % height, self.right + -self.right % width)

    def within(self, outer: Window) -> tuple[slice, slice]:
        """Slices that cut this window out of an array that holds `outer`."""
        top, left = outer.top, outer.left
        return slice(self.top - top, self.bottom - top), slice(self.left - left, self.right - left)

    def split(self, height: int, width: int) -> list[Window]:
        """The pieces, row by row, cut by lines at every multiple of `height` and `width`."""
        return [
            Window(top, left, top + height, left + width).clipped(self)
            for top in range(self.top - self.top % height, self.bottom, height)
            for left in range(self.left - self.left % width, self.right, width)
        ]

    def spread(self, down: int, across: int, side: int) -> list[Window]:
        """Up to `down` by `across` of the pieces that `split(side, side)` gives, evenly from corner to corner."""

        def starts(low: int, high: int, count: int) -> list[int]:
            first, last = low // side, (high - 1) // side
            return sorted({side * (first + round(i * (last - first) / max(count - 1, 1))) for i in range(count)})

        return [
            Window(top, left, top + side, left + side).clipped(self)
            for top in starts(self.top, self.bottom, down)
            for left in starts(self.left, self.right, across)
        ]


@dataclass(frozen=True)
class Grid:
    """A raster's size and place. `crs` is WKT, or None for a plain image."""

    height: int
    width: int
    transform: Affine
    crs: str | None

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def pixel_size(self) -> float:
        """The side of a square as large as a pixel, in the units of the CRS."""
        return math.sqrt(abs(self.transform.determinant))

    def cropped(self, window: Window) -> Grid:
        return Grid(*window.shape, self.transform @ Affine.translation(window.left, window.top), self.crs)
