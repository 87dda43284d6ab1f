"""A histogram that needs no range in advance, so that blocks can be counted apart and added exactly.

A value's bin, its *code*, is the top 16 bits of the `float32` distance from a centre. Bins are therefore at most 0.8%
of that distance wide, at any scale. The codes double as a compact copy of the image.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Codes = NDArray[np.uint16]
Counts = NDArray[np.int64]

BINS = 1 << 16
_FARTHEST = np.uint32(0x7F7F0000).view(np.float32)  # the largest finite code
_EXACT_COUNT = 1 << 24  # OpenCV returns its counts as float32


def centre_of(values: ArrayLike) -> float:
    """A median that is itself one of the finite values, or 0 if there is none."""
    flat = np.ravel(values)
    finite = flat[np.isfinite(flat)]
    middle = finite.size // 2
    return float(np.partition(finite, middle)[middle]) if finite.size else 0.0


def encode(image: NDArray[Any], centre: float) -> Codes:
    """The nearest code to each value. NaN stays missing; a value too far away gets the farthest code."""
    distance = np.empty(image.shape, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        np.subtract(image, centre, out=distance, dtype=np.result_type(image.dtype, np.float32))
    distance.clip(-_FARTHEST, _FARTHEST, out=distance)
    cv2.patchNaNs(distance.reshape(-1), np.nan)  # rounding would carry some NaN bit patterns over into zero
    bits = distance.view(np.uint32)
    bits += 0x8000
    bits >>= 16
    return bits.astype(np.uint16)


def decode(codes: Codes, centre: float) -> NDArray[np.float32]:
    """The value of each code, NaN where missing."""
    bits = codes.astype(np.uint32)
    bits <<= 16
    values = bits.view(np.float32)
    if centre:
        with np.errstate(over="ignore", invalid="ignore"):
            values += np.float32(centre)
    return values


def count(codes: Codes) -> Counts:
    """How often each of the 65,536 codes occurs."""
    flat = codes.reshape(1, -1)
    counts = np.zeros(BINS, np.int64)
    for start in range(0, flat.size, _EXACT_COUNT):
        part = cv2.calcHist([flat[:, start : start + _EXACT_COUNT]], [0], None, [BINS], [0, BINS])
        counts += part.ravel().astype(np.int64)
    return counts


@dataclass(frozen=True, eq=False)
class Histogram:
    """The distinct values of an image, in rising order, and how many pixels hold each, or what they weigh."""

    values: NDArray[np.float64]
    counts: NDArray[Any]

    @classmethod
    def from_counts(cls, counts: Counts, centre: float) -> Histogram:
        """The result of `count`, less its missing and empty bins."""
        codes = np.flatnonzero(counts).astype(np.uint16)
        distances = decode(codes, 0.0)
        seen = np.isfinite(distances)
        return cls._tallied(distances[seen].astype(np.float64) + centre, counts[codes[seen]])

    @classmethod
    def of(cls, array: ArrayLike) -> Histogram:
        """The histogram of an array's finite, unmasked values."""
        values = np.ma.compressed(array)
        values = values[np.isfinite(values)]
        centre = centre_of(values)
        return cls.from_counts(count(encode(values, centre)), centre)

    @classmethod
    def merged(cls, histograms: Iterable[Histogram]) -> Histogram:
        """The sum of histograms, whatever their centres."""
        parts = [cls(np.empty(0), np.empty(0, np.int64)), *histograms]
        return cls._tallied(np.concatenate([h.values for h in parts]), np.concatenate([h.counts for h in parts]))

    @classmethod
    def _tallied(cls, values: NDArray[np.float64], counts: Counts) -> Histogram:
        distinct, place = np.unique(values, return_inverse=True)
        totals = np.zeros(distinct.size, counts.dtype)
        np.add.at(totals, place, counts)
        return cls(distinct, totals)

    @property
    def total(self) -> int:
        return math.ceil(float(self.counts.sum()))

    def above(self, value: float) -> Histogram:
        return Histogram(self.values[self.values > value], self.counts[self.values > value])

    def quantile(self, q: float) -> float:
        """The lowest value with at least the share `q` of the pixels at or below it; NaN if there are no pixels."""
        if not self.values.size:
            return float("nan")
        return float(self.values[np.searchsorted(passed := np.cumsum(self.counts), q * passed[-1])])
