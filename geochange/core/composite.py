"""Reducing the scenes of a side to one image, pixel by pixel."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import Flags, Floats
from geochange.core.recipe import SarUnit

Reduction = Literal["median", "mean", "first", "last"]

LEAST_VIEWS = 6  # of a pixel, for a deviation of its own
_MAD_TO_DEVIATION = np.float32(1.4826)


class Look(NamedTuple):
    """What one scene shows of a window: (band, row, col) values, and the pixels that it missed, if any."""

    values: NDArray[Any]
    unseen: Flags | None


def composite(looks: Sequence[Look], how: Reduction, sar: SarUnit | None = None) -> Floats:
    """NaN where no scene saw the pixel. `looks` are in order of time, and are left as they are."""
    if how == "median":
        return _median(looks)
    if how == "mean":
        return _mean(looks, sar)
    values, unseen = mosaic(looks if how == "first" else looks[::-1])
    return values.astype(np.float32) if unseen is None else np.where(unseen, np.float32(np.nan), values)


def deviation(looks: Sequence[Look], sar: SarUnit | None = None, median: Floats | None = None) -> Floats:
    """The scaled median absolute deviation, which a missed cloud hardly moves; 0 with too few views.

    Radar's is in decibels. `median` spares working it out again.
    """
    if sar in ("amplitude", "power"):
        factor, least = np.float32(10 if sar == "power" else 20), np.float32(1e-30)
        looks, median = [Look(factor * np.log10(np.fmax(values, least)), unseen) for values, unseen in looks], None
    median = _median(looks) if median is None else median
    with np.errstate(all="ignore"):
        distances = [Look(np.abs(values - median), unseen) for values, unseen in looks]
        return np.where(seen_count(looks) >= LEAST_VIEWS, _MAD_TO_DEVIATION * _median(distances), np.float32(0))


def mosaic(looks: Sequence[Look]) -> Look:
    """Each pixel from the first look that saw it."""
    values, unseen = looks[0]
    for look in looks[1:]:
        if unseen is None:
            break
        values, unseen = np.where(unseen, look.values, values), None if look.unseen is None else unseen & look.unseen
    return Look(values, unseen)


def seen_count(looks: Sequence[Look]) -> NDArray[np.int16]:
    count = np.full(looks[0].values.shape[1:], len(looks), np.int16)
    for look in looks:
        if look.unseen is not None:
            count -= look.unseen
    return count


def _mean(looks: Sequence[Look], sar: SarUnit | None) -> Floats:
    """Radar is averaged as power, which is multi-looking: speckle falls, and the backscatter keeps its level."""
    total = np.zeros(looks[0].values.shape)
    with np.errstate(all="ignore"):
        for stored, unseen in looks:
            values = stored.astype(np.float32, copy=False)
            power = 10 ** (values / 10) if sar == "db" else values * values if sar == "amplitude" else values
            total += power if unseen is None else np.where(unseen, 0, power)
        mean = total / seen_count(looks)
        return np.asarray(10 * np.log10(mean) if sar == "db" else np.sqrt(mean) if sar == "amplitude" else mean, "f4")


def _median(looks: Sequence[Look]) -> Floats:
    """Whole planes go through a sorting network, which is many times quicker than sorting each pixel's few values."""
    dtype = np.result_type(*{look.values.dtype for look in looks})
    largest = np.inf if dtype.kind == "f" else np.iinfo(dtype).max
    ranked = [look.values.astype(dtype) for look in looks]
    for plane, look in zip(ranked, looks, strict=True):
        if look.unseen is not None:
            np.copyto(plane, largest, where=look.unseen)
    spare = np.empty_like(ranked[0])
    for low, high in _sorting_network(len(ranked)):
        np.minimum(ranked[low], ranked[high], out=spare)
        np.maximum(ranked[low], ranked[high], out=ranked[high])
        ranked[low], spare = spare, ranked[low]

    def middle(count: int) -> Floats:
        lower = ranked[(count - 1) // 2].astype(np.float32)
        return lower if count % 2 else (lower + ranked[count // 2]) * np.float32(0.5)

    counts = seen_count(looks)
    fewest, most = int(counts.min()), int(counts.max())
    if fewest == most > 0:
        return middle(most)
    median = np.full(ranked[0].shape, np.nan, np.float32)
    for count in range(max(fewest, 1), most + 1):
        if (where := counts == count).any():
            np.copyto(median, middle(count), where=where)
    return median


@cache
def _sorting_network(size: int) -> list[tuple[int, int]]:
    """The comparisons of Batcher's odd-even merge sort."""
    runs = [1 << power for power in range((size - 1).bit_length())]
    return [
        (low, low + gap)
        for run in runs
        for gap in reversed(runs[: run.bit_length()])
        for start in range(gap % run, size - gap, 2 * gap)
        for low in range(start, min(start + gap, size - gap))
        if low // (2 * run) == (low + gap) // (2 * run)
    ]
