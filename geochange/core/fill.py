"""Untagged fill: the stored values that stand for no measurement, and where in a block they lie."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import Flags
from geochange.core.validity import Range, buffered
from geochange.grid import Window

SOLID = 5  # the side of the smallest square that counts as an area, and not as speckle

# Takes a test of one band's stored values, and whether one band is enough. Gives the pixels that pass, or None.
Finder = Callable[[Callable[[NDArray[Any]], Flags], bool], Flags | None]


@dataclass(frozen=True, eq=False)
class Zone:
    """A part of the scene, known at the sampled `rows` and `cols`. Pixels between them take the next one's answer."""

    rows: NDArray[np.int64]
    cols: NDArray[np.int64]
    bits: NDArray[np.uint8]  # packed, since it travels with every task

    def covers(self, window: Window) -> Flags:
        rows = np.searchsorted(self.rows[:-1], np.arange(window.top, window.bottom))
        cols = np.searchsorted(self.cols[:-1], np.arange(window.left, window.right))
        return np.unpackbits(self.bits[rows], axis=1).view(bool)[:, cols]


@dataclass(frozen=True)
class Fill:
    """One kind of fill in a date.

    Where real ground has the same value, `zone` confines it. Where compression or resampling has blurred its edge,
    the pixels within `fringe` of it whose values are within `tolerance` go too.
    """

    value: float
    held: Literal["in every band", "in any band", "or less in every band"] = "in every band"
    zone: Zone | None = None
    fringe: int = 0
    tolerance: float = 0.0

    def __str__(self) -> str:
        where = "of a border " if self.zone else ""
        return f"pixels {where}that are {self.value:g} {self.held}" + (", and their blurred edge," * bool(self.fringe))

    @property
    def halo(self) -> int:
        return SOLID + self.fringe if self.fringe or self.held == "or less in every band" else 0

    def may_be_in(self, bands: Sequence[Range]) -> bool:
        """False only if it is nowhere, which is quick to tell."""
        if self.halo:
            return True
        return (any if self.held == "in any band" else all)(band.may_hold(self.value) for band in bands)

    def find(self, where: Finder, window: Window) -> Flags | None:
        """The fill in `window`, or None. It is right from `halo` pixels inwards."""
        inside = self.zone.covers(window) if self.zone else None
        if inside is not None and not inside.any():
            return None
        if self.held == "or less in every band":
            flags = where(lambda band: band <= self.value, False)
            flags = None if flags is None else buffered(majority(flags), 2)
        else:
            flags = where(lambda band: band == self.value, self.held == "in any band")
        if flags is not None and self.fringe:
            low, high = self.value - self.tolerance, self.value + self.tolerance
            near = where(lambda band: (band >= low) & (band <= high), self.held == "in any band")
            assert near is not None
            flags = flags | buffered(buffered(flags if self.zone else solid(flags, 3), self.fringe + 1) & near, 1)
        if flags is not None and inside is not None:
            flags = flags & inside
        return flags if flags is not None and flags.any() else None


def fill_candidates(dtypes: set[str], zero_is_measured: bool) -> tuple[Fill, ...]:
    """What software pads a scene with. These count until the sample speaks against them, as it may miss a thin line."""
    values = reduce(set.intersection, map(_padding_values, dtypes)) - ({0} if zero_is_measured else set())
    return tuple(Fill(value, "in any band" if 255 < abs(value) < 1e30 else "in every band") for value in sorted(values))


def _padding_values(dtype: str) -> set[float]:
    if np.dtype(dtype).kind == "f":
        floats = {dtype, "float32"} if np.dtype(dtype).itemsize >= 4 else {dtype}
        extremes = [sign * float(np.finfo(name).max) for name in floats for sign in (-1, 1)]
    else:
        extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    return {0, *extremes, *([-9999] if min(extremes) < -9999 else [])}


def flagged(bands: Sequence[NDArray[Any]], test: Callable[[NDArray[Any]], Flags], in_any: bool) -> Flags | None:
    """Where every band passes `test`, or any band; None if nowhere."""
    flags = test(bands[0])
    for band in bands[1:]:
        if not (in_any or flags.any()):
            return None
        flags = flags | test(band) if in_any else flags & test(band)
    return flags if flags.any() else None


def solid(flags: Flags, side: int = SOLID) -> Flags:
    """The flags without speckle: their morphological opening."""
    square = np.ones((side, side), np.uint8)
    return cv2.morphologyEx(np.ascontiguousarray(flags).view(np.uint8), cv2.MORPH_OPEN, square).view(bool)


def majority(flags: Flags) -> Flags:
    return cv2.medianBlur(np.ascontiguousarray(flags).view(np.uint8), SOLID).view(bool)
