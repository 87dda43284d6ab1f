"""The shape of an area of one value: a border that software drew, or ground such as black water and shadow.

A border reaches the scene's edge and cuts the image off abruptly, mostly along straight lines. Real ground fades into
its darkest value, winds, and also forms patches inside the scene.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from geochange.core.fill import SOLID, Zone, majority, solid
from geochange.core.filters import Smoother
from geochange.core.pixels import Flags, Floats
from geochange.core.validity import buffered
from geochange.grid import Window

_MOST_PIXELS = 6_000_000  # of a sheet
_MOST_PATCHES = 24  # the largest are examined
_ABRUPT = 0.75  # the first pixels beside a border, against those a little further in
# In pixels:
_SIDE = 18  # the shortest straight side
_LONG_SIDE = 56  # no shore is straight for so long
_LONG_SHORE = 200  # nor convex for so long
_JPEG_BLOCK = 8
BLUR = 2 * _JPEG_BLOCK  # its colours are at half resolution


@dataclass(frozen=True)
class Excerpt:
    """A window of the output grid, as the least and greatest stored value of each pixel's bands. NaN is nodata."""

    window: Window
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Sheet:
    """The sample's windows side by side, without the gaps between them. For a small scene, it is the scene."""

    rows: NDArray[np.int64]
    cols: NDArray[np.int64]
    low: Floats
    high: Floats

    @classmethod
    def of(cls, excerpts: Sequence[Excerpt]) -> Sheet:
        rows, cols = (
            np.unique(np.concatenate([np.arange(*ends) for ends in {e.window[axis::2] for e in excerpts}]))
            for axis in (0, 1)
        )
        step = math.ceil(math.sqrt(rows.size * cols.size / _MOST_PIXELS))
        all_rows, all_cols, rows, cols = rows, cols, rows[::step], cols[::step]
        planes = np.full((2, rows.size, cols.size), np.nan, excerpts[0].low.dtype)
        for excerpt in excerpts:
            window = excerpt.window
            down, across = slice(*np.searchsorted(rows, window[::2])), slice(*np.searchsorted(cols, window[1::2]))
            top, left = -all_rows.searchsorted(window.top) % step, -all_cols.searchsorted(window.left) % step
            for plane, values in zip(planes, (excerpt.low, excerpt.high), strict=True):
                plane[down, across] = np.broadcast_to(values, window.shape)[top::step, left::step]
        return cls(rows, cols, *planes)

    @cached_property
    def absent(self) -> Flags:
        return np.isnan(self.low)

    @cached_property
    def rim(self) -> Flags:
        """The pixels at the scene's edge, or beside nodata that reaches it."""
        _, labels = cv2.connectedComponents(np.pad(self.absent, 1, constant_values=True).view(np.uint8))
        return buffered(labels == labels[0, 0], 1)[1:-1, 1:-1] & ~self.absent

    @cached_property
    def seams(self) -> Flags:
        """The pixels whose neighbours on the sheet are not their neighbours on the ground."""
        down, across = (np.diff(lines, prepend=lines[0]) for lines in (self.rows, self.cols))
        return buffered((down > 2 * np.median(down))[:, None] | (across > 2 * np.median(across)), 1)

    def distance(self, value: float) -> Floats:
        """How far each pixel is from holding `value` in every band."""
        with np.errstate(over="ignore"):
            return np.asarray(np.maximum(np.abs(self.high - value), np.abs(self.low - value)))

    def without(self, value: float) -> Sheet:
        low, high = (np.where(self.distance(value) == 0, np.nan, plane) for plane in (self.low, self.high))
        return Sheet(self.rows, self.cols, low, high)

    def with_nodata_as(self, value: float) -> Sheet:
        low, high = (np.where(self.absent, value, plane) for plane in (self.low, self.high))
        return Sheet(self.rows, self.cols, low, high)

    def zone(self, flags: Flags) -> Zone:
        """Grown a little, for the tips of a wedge and for the gaps between windows."""
        return Zone(self.rows, self.cols, np.packbits(buffered(flags, 2), axis=1))


@dataclass(frozen=True, eq=False)
class Area:
    """The pixels of a sheet that may be fill. `distance` is each pixel's from that fill, in stored values."""

    sheet: Sheet
    flags: Flags
    distance: Floats

    def has_border(self) -> bool:
        """Whether it holds a border of any outline. That is enough where no large area of ground has one value."""
        outer, rim = self.outer, self.sheet.rim
        on_rim = _count(outer & rim) / max(_count(rim), 1)
        if on_rim < 0.03 or (on_rim < 0.15 and _count(outer & self.beyond_data) < 0.005 * outer.size):
            return False
        if self._is_abrupt(outer) or self._follows_jpeg_blocks() or self.beyond_footprint().any():
            return True
        # JPEG leaves ripples in a border, but the image still begins with a jump.
        rippled = buffered(outer, BLUR) & (self.distance <= self.halfway / 2)
        return self._is_abrupt(outer | rippled, 0.85)

    def with_ripples(self) -> Area:
        """With the ripples that JPEG leaves in it, and the line of pixels in which it is mixed with the image."""
        near = self.distance <= self.halfway / 2
        rippled = buffered(majority(near) | (near & self.sheet.rim), 1)  # the majority would blunt a wedge's tips
        return Area(self.sheet, rippled & ~self.sheet.absent, self.distance)

    def border_beside_water(self, level: float) -> Flags | None:
        """The part that is a border, where black water can have the same value. `level` is the values' resolution."""
        border, winding = self.beyond_footprint(), np.zeros(self.flags.shape, bool)
        labels, sizes, outer = self._patches
        for label in sorted(outer, key=lambda label: -sizes[label])[:_MOST_PATCHES]:
            patch = solid(whole & ~border) if ((whole := labels == label) & border).any() else whole
            if not patch.any():
                continue
            if self._has_straight_sides(patch, level):
                border |= patch
            elif self._is_cut_out(patch, level):
                winding |= patch
        if (winding & ~border).any() and self._is_winding_border(winding | border, level):
            border |= winding
        return border if border.any() else None

    def outlying_strips(self) -> Flags:
        """Its abrupt part at the scene's edge, if it mostly lies beyond the data's convex hull, as no bay does."""
        is_outlying = _count(self._solid & self.beyond_data) >= 0.6 * _count(self._solid)
        return self.outer & (is_outlying and self._is_abrupt(self.outer, 0.5))

    def blurred_edge(self) -> tuple[int, float]:
        """How many pixels wide the blur beside it is, and how near to its value the blurred pixels are."""
        tolerance = self.halfway
        if not self.outer.any() or not 0 < tolerance < np.inf:
            return 0, 0.0
        rings = self._rings(self.outer)
        usable = ~(self.flags | self.sheet.absent | self.sheet.seams) & (rings <= 2 * BLUR)
        # Shadows that run into a border fade of themselves. Its outermost stretches are free of them.
        beside = self.distance[self._shore(self.outer & self.beyond_data)]
        if beside.size > 4 * _SIDE and np.mean(beside <= tolerance) < 0.3:
            return 0, 0.0
        counts = np.bincount(rings[usable], minlength=2 * BLUR + 1)
        near = np.bincount(rings[usable & (self.distance <= tolerance)], minlength=2 * BLUR + 1)
        shares = near / counts.clip(1)
        # Blur darkens the first ring far more than the ground's own pattern does.
        usual = np.median(shares[BLUR:])
        further_in = shares[BLUR if shares[1] > 0.85 else 4]
        if counts[1] < 2 * _SIDE or shares[1] < max(usual + 0.25 * (1 - usual), further_in + 0.15):
            return 0, 0.0
        return min(int(np.argmax(shares[1:] <= usual + 0.02)) + 2, BLUR), tolerance

    @cached_property
    def halfway(self) -> float:
        """Half the usual distance of the data."""
        data = self.distance[::2, ::2][~(self.flags | self.sheet.absent)[::2, ::2]]
        return float(np.median(data)) / 2 if data.size else 0.0

    @cached_property
    def _solid(self) -> Flags:
        """Nodata and the world outside count as flagged here, so that a thin line along them is solid too."""
        wider = np.pad(self.flags | self.sheet.absent, SOLID, constant_values=True)
        return solid(wider)[SOLID:-SOLID, SOLID:-SOLID] & self.flags

    @cached_property
    def _patches(self) -> tuple[NDArray[Any], NDArray[Any], list[int]]:
        """The labels and sizes of its solid patches, and the labels of those that reach the rim."""
        _, labels, stats, _ = cv2.connectedComponentsWithStats(self._solid.view(np.uint8))
        sizes = stats[:, cv2.CC_STAT_AREA]
        return labels, sizes, [label for label in np.unique(labels[self.sheet.rim]) if label and sizes[label] >= _SIDE]

    @cached_property
    def outer(self) -> Flags:
        labels, _, outer = self._patches
        return np.isin(labels, outer)

    @cached_property
    def _hull(self) -> NDArray[Any]:
        """The corners of the convex hull of the data, as (x, y)."""
        data = ~(self.flags | self.sheet.absent)
        outlines, _ = cv2.findContours(data.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        points = np.concatenate(outlines)[:, 0] if outlines else np.zeros((1, 2), np.int32)
        return np.asarray(cv2.convexHull(points)[:, 0])

    @cached_property
    def beyond_data(self) -> Flags:
        return np.asarray(cv2.fillConvexPoly(np.zeros(self.flags.shape, np.uint8), self._hull, (1,)) == 0)

    def _shore(self, part: Flags) -> Flags:
        """The data that touch `part`."""
        return buffered(part, 1) & ~(part | self.flags | self.sheet.absent | self.sheet.seams)

    @staticmethod
    def _rings(part: Flags) -> NDArray[np.uint8]:
        """Each pixel's distance from `part`, up to 255."""
        return np.asarray(cv2.distanceTransform((~part).view(np.uint8), cv2.DIST_C, 3).clip(0, 255), np.uint8)

    def _is_abrupt(self, part: Flags, ratio: float = _ABRUPT, along: Flags | None = None) -> bool:
        """Whether the image is at full strength right beside `part`. It passes if no window holds a shore."""
        shore = self._shore(part) if along is None else self._shore(part) & along
        inland = buffered(shore, 4) & ~(buffered(part, 3) | self.flags | self.sheet.absent)
        if not inland.any():
            return bool(self.sheet.seams.any())
        if along is None:
            return bool(np.median(self.distance[shore]) >= ratio * np.median(self.distance[inland]))
        # A long side crosses land and water, so each of its pixels is held against the ground behind it.
        behind = Smoother(inland).square(np.where(inland, self.distance, 0).clip(max=1e30).astype(np.float32), 4)
        return bool(np.mean(self.distance[shore] >= ratio * behind[shore]) >= 0.5)

    def beyond_footprint(self) -> Flags:
        """What lies beyond a long straight side of the data, or beyond a convex outline, even if water runs into it."""
        outer, beyond = self.outer, self.outer & self.beyond_data
        if not beyond.any():
            return beyond
        hugging = self._shore(outer) & buffered(beyond, 1)
        found = np.zeros(outer.shape, bool)
        rows, cols = np.ogrid[: outer.shape[0], : outer.shape[1]]
        for (x0, y0), (x1, y1) in _sides([self._hull]):
            outwards = ((y1 - y0) * (cols - x0) - (x1 - x0) * (rows - y0)) / math.hypot(x1 - x0, y1 - y0)
            along = hugging & (np.abs(outwards) <= 1)
            if _count(along) >= _LONG_SIDE and self._is_abrupt(outer, along=along):
                found |= outer & (outwards > -1)
        curved = hugging & ~buffered(found, 1)
        is_convex = _count(hugging) >= _LONG_SHORE and _count(curved) > 0.3 * _count(hugging)
        return beyond if is_convex and self._is_abrupt(outer, along=curved) else found

    def _follows_jpeg_blocks(self) -> bool:
        """Strong compression smears a collar's edge, and leaves its exact value only in whole blocks."""
        rows, cols = np.nonzero((self.outer[:, 1:] != self.outer[:, :-1]) & ~self.sheet.seams[:, 1:])
        phases = np.bincount(self.sheet.cols[cols] % _JPEG_BLOCK, minlength=1)
        return rows.size > 4 * _SIDE and np.unique(cols).size > 3 and bool(phases.max() > 0.6 * rows.size)

    def _has_straight_sides(self, patch: Flags, level: float) -> bool:
        """Short sides count only for a corner of the scene, since a bay at its edge can be straight for a while."""
        lines = np.zeros(patch.shape, np.uint8)
        for start, end in _sides(cv2.findContours(patch.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]):
            cv2.line(lines, start, end, (1,), 2)
        shore = self._shore(patch)
        straight = _count(shore & buffered(lines.view(bool), 1))
        is_corner = patch[[0, 0, -1, -1], [0, -1, 0, -1]].any() and self._is_cut_out(patch, level)
        is_straight = straight >= max(0.9 * _count(shore), 1.5 * _SIDE if is_corner else 2 * _LONG_SIDE)
        return bool(is_straight) and self._is_abrupt(patch)

    def _is_cut_out(self, part: Flags, level: float) -> bool:
        """Whether it ends abruptly, and not among values that are nearly its own."""
        beside = self.distance[self._shore(part)]
        return (not beside.size or float(np.median(beside)) > 3 * level) and self._is_abrupt(part)

    def _is_winding_border(self, part: Flags, level: float) -> bool:
        """As terrain correction or a clip to an outline leaves. It must be unlike a flood in every way."""
        if _count(part & self.beyond_data) < 0.75 * _count(part):
            return False
        inner, shore = self._solid & ~self.outer, _count(self._shore(part))
        if self.sheet.seams.any() and shore < _SIDE:  # it ends between the windows of a large scene
            return not inner.any() and _count(part) > _LONG_SIDE**2
        is_long = shore >= _LONG_SHORE or bool(self.sheet.seams.any())
        return is_long and not (_count(inner) > _SIDE**2 and self._is_cut_out(inner, level))


def _sides(outlines: Sequence[NDArray[Any]]) -> list[tuple[list[int], list[int]]]:
    """The longest straight stretches of closed outlines, as (x, y) of their ends."""
    rings = [cv2.approxPolyDP(outline, 1, True)[:, 0].tolist() for outline in outlines if len(outline) > 1]
    sides = [side for ring in rings for side in zip(ring, ring[1:] + ring[:1], strict=True)]
    return sorted((side for side in sides if math.dist(*side) >= _SIDE), key=lambda side: -math.dist(*side))[:16]


def _count(flags: Flags) -> int:
    return int(np.count_nonzero(flags))
