"""A raster of the whole world, read across the meridian at which it was cut open."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import Flags
from geochange.grid import Window

if TYPE_CHECKING:
    from geochange.cube.grids.placement import Placement, View


@dataclass(frozen=True)
class Wrapped:
    """`turned` places the same raster as if it began at its column `start`. One turn is `width` columns."""

    turned: Placement
    start: int
    width: int

    @property
    def ratio(self) -> float:
        return self.turned.ratio

    def describe(self) -> str | None:
        return self.turned.describe()

    def source(self, window: Window) -> Window:
        """A window across the cut needs both ends of its rows, and so takes them whole."""
        top, left, bottom, right = self.turned.source(window)
        first = (left + self.start) % self.width
        last = first + right - left
        return Window(top, first, bottom, last) if last <= self.width else Window(top, 0, bottom, self.width)

    def at(self, window: Window) -> WrappedView:
        return WrappedView(self, self.turned.at(window), self.source(window))


@dataclass(frozen=True)
class WrappedView:
    placement: Wrapped
    turned: View
    source: Window

    def average(self, pixels: NDArray[Any], held: Window, absent: Flags | None = None) -> NDArray[Any]:
        columns, there = self.turn(held)
        return self.turned.average(pixels[:, columns], there, None if absent is None else absent[:, columns])

    def touched(self, flags: Flags, held: Window) -> Flags:
        columns, there = self.turn(held)
        return self.turned.touched(flags[:, columns], there)

    def outside(self) -> Flags | None:
        return self.turned.outside()

    def turn(self, held: Window) -> tuple[NDArray[np.int64], Window]:
        """The columns of `held` in the order of the turned raster, and the window of it that they fill."""
        _, left, _, right = self.turned.source
        if not held.size:
            return np.empty(0, np.int64), held
        columns = (np.arange(left, right) + self.placement.start) % self.placement.width - held.left
        return columns, Window(held.top, left, held.bottom, right)
