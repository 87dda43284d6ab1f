"""Telling class codes and colour numbers from measurements, by how neighbouring pixels relate."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import Pixels

_MOST_CLASSES = 256
_FEWEST_COLOURS = 12  # of a photograph
_FEW_CLASSES = 5  # so few cannot show whether they are in order
_LEAST_KEPT, _LEAST_EVEN = 0.4, 0.55  # shares of a class map's pixels that equal the other date, and a neighbour


def holds_classes(windows: Sequence[NDArray[Any]]) -> bool:
    """Whether windows of one band are of a class map: a few whole numbers, or patches of one each. NaN is nodata."""
    left, right = _neighbours(windows)
    if not left.size or (left != np.round(left)).any():
        return False
    codes, counts = np.unique(left, return_counts=True)
    # The commonest value may be a sea or a collar, which is as even in a measurement.
    others = left != codes[counts.argmax()]
    if not 1 < codes.size <= _MOST_CLASSES:
        return False
    return codes.size < _FEWEST_COLOURS or bool(np.mean(left[others] == right[others]) > 0.5)


def are_class_maps(sample: Sequence[Pixels]) -> bool:
    """Whether one band on two dates is a class map in one legend. It must be surer than `holds_classes`.

    A measurement in coarse steps has even patches too, but each lies beside those of the next value.
    """
    before, after = np.concatenate([window.values[:, window.valid] for window in sample], axis=1)
    if not before.size or np.mean(before == after) < _LEAST_KEPT:
        return False
    dates = [[np.where(window.valid, window.values[date], np.nan) for window in sample] for date in (0, 1)]
    left, right = _neighbours(dates[0] + dates[1])
    codes, ranks = np.unique([left, right], return_inverse=True)
    first, second = ranks.reshape(2, -1)[:, left != right]
    if not first.size or not holds_classes(dates[0] + dates[1]) or np.mean(left == right) < _LEAST_EVEN:
        return False
    apart, anywhere = np.abs(first - second), np.abs(first - np.random.default_rng(0).permutation(second))
    is_ordered = np.mean(apart == 1) > 0.9 or apart.mean() < 0.4 * anywhere.mean()
    return codes.size <= _FEW_CLASSES or not is_ordered


def is_picture(windows: Sequence[NDArray[Any]], colours: NDArray[np.uint8]) -> bool:
    """Whether the `colours` (number, channel) are the image, and its stored numbers only their places in a table.

    In a photograph, unlike neighbours have similar colours. A class map's have any, and in a ramp that was laid over
    a measurement the numbers themselves are in order.
    """
    left, right = (numbers.astype(np.intp).clip(0, len(colours) - 1) for numbers in _neighbours(windows))
    used, unlike = np.unique(left), left != right
    if used.size < _FEWEST_COLOURS or not unlike.any():
        return False

    def apart(first: NDArray[np.intp], second: NDArray[np.intp]) -> float:
        return float(np.abs(colours[first].astype(int) - colours[second]).sum(axis=1).mean())

    anywhere = np.random.default_rng(0).permutation(left[unlike])
    usual = apart(left[unlike], anywhere)
    is_ramp = apart(used[:-1], used[1:]) < 3 * np.ptp(colours[used].astype(int), axis=0).sum() / used.size
    return not is_ramp and (apart(left[unlike], right[unlike]) < 0.7 * usual or not holds_classes(windows))


def _neighbours(windows: Sequence[NDArray[Any]]) -> tuple[NDArray[Any], NDArray[Any]]:
    left, right = (np.concatenate([w[::4, side].ravel() for w in windows]) for side in (np.s_[:-1], np.s_[1:]))
    known = np.isfinite(left) & np.isfinite(right)
    return left[known], right[known]
