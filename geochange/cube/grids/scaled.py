"""A grid parallel to the output's, with any pixel size and origin: each output pixel is the mean over its area."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import Flags
from geochange.grid import SAME_PLACE, Window


def mean_type(pixels: NDArray[Any]) -> np.dtype[Any]:
    """`float32`, unless that would round the values before their offset brings them near zero."""
    return np.result_type(pixels.dtype, np.float32)


def block_means(pixels: NDArray[Any], shape: tuple[int, int]) -> NDArray[Any]:
    """`pixels`, whose sides are multiples of `shape`, averaged down to it."""
    return cv2.resize(pixels.astype(mean_type(pixels), copy=False), shape[::-1], interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class Axis:
    """Output pixel i spans the stored pixels from `origin + i * step` to the next such line."""

    origin: float
    step: float
    length: int

    def _spans(self, start: int, stop: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        lines = self.origin + self.step * np.arange(start, stop + 1)
        # Rounding noise must not let a pixel touch its neighbour.
        lines = np.where(np.abs(lines - lines.round()) < SAME_PLACE * min(abs(self.step), 1), lines.round(), lines)
        return np.minimum(lines[:-1], lines[1:]), np.maximum(lines[:-1], lines[1:])

    def source(self, start: int, stop: int) -> tuple[int, int]:
        low, high = sorted(self.origin + self.step * line for line in (start, stop))
        return math.floor(low), math.ceil(high)

    def outside(self, start: int, stop: int) -> Flags:
        centres = np.mean(self._spans(start, stop), axis=0)
        return np.asarray((centres < 0) | (centres > self.length))

    def taps(self, start: int, stop: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """The stored pixels under each output pixel, and their shares of it, both shaped (tap, output pixel)."""
        low, high = np.clip(self._spans(start, stop), 0, self.length)
        pixels = np.floor(low) + np.arange(math.ceil(abs(self.step)) + 1)[:, None]
        lengths = np.maximum(np.minimum(pixels + 1, high) - np.maximum(pixels, low), 0)
        # A tap of no weight repeats the first, so that it never brings in a NaN from outside the pixel.
        return np.where(lengths > 0, pixels, pixels[0]).astype(np.intp), lengths / np.maximum(high - low, 1e-12)


@dataclass(frozen=True)
class Scaled:
    rows: Axis
    cols: Axis

    @property
    def extent(self) -> Window:
        return Window(0, 0, self.rows.length, self.cols.length)

    @property
    def ratio(self) -> float:
        return max(abs(self.rows.step), abs(self.cols.step))

    def describe(self) -> str | None:
        return f"resampled onto the output grid ({'averaged' if self.ratio > 1.05 else 'bilinear'})"

    def source(self, window: Window) -> Window:
        top, bottom = self.rows.source(window.top, window.bottom)
        left, right = self.cols.source(window.left, window.right)
        return Window(top, left, bottom, right)

    def at(self, window: Window) -> ScaledView:
        return ScaledView(self, window)


class ScaledView:
    def __init__(self, placement: Scaled, window: Window) -> None:
        self._placement, self._window = placement, window
        self.source = placement.source(window).clipped(placement.extent)
        self._rows = placement.rows.taps(window.top, window.bottom)
        self._cols = placement.cols.taps(window.left, window.right)

    def average(self, pixels: NDArray[Any], held: Window, absent: Flags | None = None) -> NDArray[Any]:
        if not self.source.size:
            return np.zeros(self._window.shape, np.float32)
        # Gathering whole rows is several times faster than gathering columns, so the image is turned in between.
        down = _mixed_rows(pixels[self.source.within(held)], *self._rows, self.source.top)
        return cv2.transpose(_mixed_rows(cv2.transpose(down), *self._cols, self.source.left))

    def touched(self, flags: Flags, held: Window) -> Flags:
        """The output pixels with any part flagged."""
        return self.average(flags, held) > 0

    def outside(self) -> Flags | None:
        top, left, bottom, right = self._window
        rows, cols = self._placement.rows.outside(top, bottom), self._placement.cols.outside(left, right)
        return rows[:, None] | cols if rows.any() or cols.any() else None


def _mixed_rows(pixels: NDArray[Any], rows: NDArray[np.intp], shares: NDArray[np.float64], first: int) -> NDArray[Any]:
    rows, weights = np.clip(rows - first, 0, len(pixels) - 1), shares.astype(mean_type(pixels))[:, :, None]
    with np.errstate(over="ignore", invalid="ignore"):
        total = pixels[rows[0]] * weights[0]
        for tap in range(1, len(rows)):
            total += pixels[rows[tap]] * weights[tap]
    return np.asarray(total)
