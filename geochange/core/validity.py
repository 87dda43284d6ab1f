"""Which stored values are not measurements: nodata, and the classes of a quality layer."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import Flags

_ABSURD = 1e30  # beyond it lie only markers of missing data, which their tags often round, as in -3.4e38
_FEWEST_LEVELS = 100  # rounding errors that must fit in the spread of the values


class Cause(IntEnum):
    """Why a pixel is nodata. Where several hold, the lowest is reported."""

    UNDEFINED = 0  # both dates were seen, but have no difference: an index without a positive denominator
    MISSING = 1
    FILL = 2
    CLOUD = 3
    EXCLUDED = 4


ON_EVERY_DATE = 8  # added to the cause of a pixel that is missing or fill on all dates: it lies outside the images


class Range(NamedTuple):
    """The least and the greatest of a band's stored values. They are NaN if any value is."""

    low: float
    high: float

    @classmethod
    def of(cls, stored: NDArray[Any]) -> "Range":
        if not stored.size:
            return cls(math.inf, -math.inf)
        if stored.ndim == 2 and stored.dtype in (np.uint8, np.uint16, np.int16):  # in one pass
            return cls(*cv2.minMaxLoc(stored)[:2])
        return cls(float(stored.min()), float(stored.max()))

    def may_hold(self, value: float) -> bool:
        """Nodata and fill mostly lie beyond the values, which spares a search for them."""
        return not (value < self.low or value > self.high)


def missing(stored: NDArray[Any], nodata: float | None, known: Range | None = None) -> Flags | None:
    """Where one band holds its nodata value, NaN, infinity or a float's extreme; None if nowhere."""
    if stored.dtype.kind != "f":
        if nodata is None or not float(nodata).is_integer() or not (known or Range.of(stored)).may_hold(nodata):
            return None
        flags = stored == int(nodata)
        return flags if flags is not None and flags.any() else None
    low, high = known = known or Range.of(stored)  # NaN fails every comparison
    flags = None if low > -_ABSURD and high < _ABSURD else ~(np.abs(stored) < np.float32(_ABSURD))
    if nodata is not None and abs(nodata) < _ABSURD:
        # A file that was converted between float32 and float64 holds one rounding of its tag or the other.
        for value in {nodata, float(np.float32(nodata))}:
            if known.may_hold(value):
                flags = stored == value if flags is None else flags | (stored == value)
    return flags if flags is not None and flags.any() else None


def rounding_origin(stored: NDArray[Any], scale: float, offset: float) -> float | None:
    """If a band's values lie too far from zero for `float32` to tell them apart, a round number in their midst."""
    if not stored.size or (np.can_cast(stored.dtype, np.float32) and not offset):
        return None
    values = stored.astype(np.float64) * scale + offset
    low, middle, high = np.percentile(values, (1, 50, 99))
    spread = high - low or np.ptp(values)
    with np.errstate(over="ignore"):
        lost = np.percentile(np.abs(values.astype(np.float32) - values), 90)
    if not spread or lost * _FEWEST_LEVELS < spread:
        return None
    return round(float(middle), -math.floor(math.log10(spread)))


def classed(stored: NDArray[Any], values: Sequence[int], bits: Sequence[int], below: float | None = None) -> Flags:
    """Where a quality layer holds one of `values`, has one of `bits` set, or is under `below`."""
    flags = np.zeros(stored.shape, bool) if below is None else stored < below
    for value in values:
        flags |= stored == value
    if bits:
        whole = stored
        if stored.dtype.kind == "f":  # a value that was scaled or averaged has no bits to read
            whole = np.where((stored == np.floor(stored)) & (np.abs(stored) < 2**32), np.abs(stored), 0)
        flags |= (whole.astype(np.uint32) & sum(1 << bit for bit in set(bits))) != 0
    return flags


def buffered(flags: Flags, pixels: int) -> Flags:
    """The flags grown by `pixels` on every side."""
    square = np.ones((2 * pixels + 1,) * 2, np.uint8)
    return cv2.dilate(flags.view(np.uint8), square).view(bool) if pixels else flags
