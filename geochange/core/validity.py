"""Which stored values are not measurements: nodata, untagged fill, and the classes of a quality layer."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import Flags


class Cause(IntEnum):
    """Why a pixel is nodata. Where several hold, the lowest is reported."""

    UNDEFINED = 0  # both dates were seen, but have no difference: an index without a positive denominator
    MISSING = 1
    FILL = 2
    CLOUD = 3


def missing(stored: NDArray[Any], nodata: float | None) -> Flags | None:
    """Where one band holds its nodata value, NaN or infinity; None if nowhere."""
    if stored.dtype.kind != "f":
        flags = None if nodata is None else stored == (int(nodata) if float(nodata).is_integer() else nodata)
    elif nodata is None or not np.isfinite(nodata):
        flags = ~np.isfinite(stored)
    elif abs(nodata) > 1e30:  # the tag of an extreme is often rounded, as in -3.4e38
        flags = ~(np.abs(stored) < min(0.99 * abs(nodata), float(np.finfo(stored.dtype).max)))
    else:
        flags = ~np.isfinite(stored) | (stored == nodata) | (stored == np.float32(nodata))
    return flags if flags is not None and flags.any() else None


def holding(stored: Sequence[NDArray[Any]], value: float) -> Flags | None:
    """Where every band holds `value`; None if nowhere."""
    flags = None
    for band in stored:
        flags = band == value if flags is None else flags & (band == value)
        if not flags.any():
            return None
    return flags


def fill_candidates(dtype: str, zero_is_measured: bool) -> tuple[float, ...]:
    """The values that software pads a scene with, without always saying so."""
    if np.dtype(dtype).kind == "f":
        lowest, highest = float(np.finfo(np.float32).min), float(np.finfo(np.float32).max)
        extremes = [lowest, highest] if np.dtype(dtype).itemsize >= 4 else []
        extremes += [float(np.finfo(dtype).min), float(np.finfo(dtype).max)]
    else:
        extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    values = {0, *extremes, *([-9999] if min(extremes) < -9999 else [])}
    return tuple(sorted(values - {0} if zero_is_measured else values))


def stands_apart(stored: NDArray[Any], value: float, candidates: Sequence[float]) -> bool:
    """Whether `value` is plainly no part of the real values in `stored`, a sample shaped (band, pixel).

    Real values that reach it, as dark water reaches 0, also crowd the levels next to it. Fill is a lone spike.
    """
    spikes = {candidate: (stored == candidate).all(0) for candidate in candidates}
    real = stored[:, ~np.any(list(spikes.values()), axis=0) & np.isfinite(stored).all(0)]
    if not real.size:
        return True
    with np.errstate(over="ignore"):
        distance = np.abs(real.astype(np.float64) - value).max(0)
    levels = np.unique(real[0, :5000]).astype(np.float64)
    step = np.median(np.diff(levels)) if levels.size > 1 else 0.0
    near = np.count_nonzero(distance <= max(3 * step, 0.01 * np.median(distance)))
    return bool(near <= 0.01 * np.count_nonzero(spikes[value]))


def classed(stored: NDArray[Any], values: Sequence[int], bits: Sequence[int]) -> Flags:
    """Where a quality layer holds one of `values`, or has one of `bits` set."""
    flags = np.zeros(stored.shape, bool)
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
