"""Measures how far the second date is displaced from the first, by a vote of sampled windows."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from cv2.typing import MatLike

from geochange.core.pixels import Floats, Pixels

MAX_SHIFT = 12  # pixels searched each way
_SMALLEST_SIDE = 24
_FEWEST_PIXELS = 400
_MOST_BANDS = 4
_CLEAR_PEAK = 5.5  # deviations of the correlation surface; unrelated windows seldom reach this
_SAME_SHIFT = 0.6  # pixels between two votes that agree
_UNANIMOUS = 10  # if so many random windows all agree, the chance that most do not is under 1 in 1,000
_WHOLE_PIXEL = 0.8  # a true shift of one pixel may measure a little less


@dataclass(frozen=True)
class Shift:
    """The ground at before[r, c] is seen at after[r + rows, c + cols]."""

    rows: float = 0.0
    cols: float = 0.0
    agreement: float = 0.0  # the share of `windows` that found this shift
    windows: int = 0  # those with enough valid pixels and texture to try
    correction: tuple[int, int] = (0, 0)  # the whole pixels to apply, if most windows agree on a pixel or more


def measure_shift(sample: Sequence[Pixels]) -> Shift:
    """The one shift that most windows show. Changed ground and speckle abstain, or are outvoted."""
    shuffled = (sample[position] for position in np.random.default_rng(0).permutation(len(sample)))
    peaks = (_peak(surface) for window in shuffled if (surface := _correlation(window)) is not None)
    shift = _elected(first := list(itertools.islice(peaks, _UNANIMOUS)))
    is_settled = shift.agreement == 1 and all(_elected([peak]).correction == shift.correction for peak in first)
    return shift if is_settled else _elected([*first, *peaks])


def _elected(peaks: Sequence[tuple[float, float] | None]) -> Shift:
    votes = np.array([peak for peak in peaks if peak])
    if not len(votes):
        return Shift(windows=len(peaks))
    agree = np.abs(votes[:, None] - votes).max(axis=2) <= _SAME_SHIFT
    centre = np.median(votes[agree[agree.sum(axis=1).argmax()]], axis=0)
    agreement = int((np.abs(votes - centre).max(axis=1) <= _SAME_SHIFT).sum()) / len(peaks)
    rows, cols = (round(float(value), 2) + 0.0 for value in centre)
    is_clear = agreement > 0.5 and max(abs(rows), abs(cols)) >= _WHOLE_PIXEL
    return Shift(rows, cols, agreement, len(peaks), (round(rows), round(cols)) if is_clear else (0, 0))


def _correlation(window: Pixels) -> Floats | None:
    """How well the dates' edges match at each circular shift, in deviations."""
    if not len(window.after) or min(window.valid.shape) < _SMALLEST_SIDE:
        return None
    # The rim of missing data is an edge that both dates share, and would vote for no shift.
    inner = cv2.erode(window.valid.view(np.uint8), np.ones((7, 7), np.uint8), borderValue=(0,))
    if cv2.countNonZero(inner) < _FEWEST_PIXELS:
        return None
    seen = None if window.valid.all() else inner  # a mask makes statistics ten times as slow
    before, after = _edges(window.before, inner, seen), _edges(window.after, inner, seen)
    if before is None or after is None:
        return None
    product = cv2.mulSpectrums(cv2.dft(after), cv2.dft(before), 0, conjB=True)
    surface = np.asarray(cv2.idft(product)[..., 0], np.float32)
    return surface / spread if (spread := float(cv2.meanStdDev(surface)[1][0, 0])) > 0 else None


def _edges(bands: Floats, inner: MatLike, seen: MatLike | None) -> Floats | None:
    """The gradient as (row, col, 2), with strong edges capped so that a cloud or a bright roof cannot outweigh all."""
    grey = np.zeros(inner.shape, np.float32)
    for band in bands[:: math.ceil(len(bands) / _MOST_BANDS)]:
        mean, spread = (float(value[0, 0]) for value in cv2.meanStdDev(band, mask=seen))
        if spread > 1e-6 * abs(mean) and spread > 1e-30:
            cv2.addWeighted(grey, 1, band, 1 / spread, -mean / spread, grey)
    smooth = cv2.GaussianBlur(grey, (5, 5), 0.8)
    across, down = cv2.Sobel(smooth, -1, 1, 0, ksize=1), cv2.Sobel(smooth, -1, 0, 1, ksize=1)
    strength = cv2.magnitude(across, down)
    typical = cv2.mean(strength, mask=seen)[0]
    if not 0 < typical < math.inf:
        return None
    weight = inner / (strength + np.float32(0.5 * typical))
    return np.asarray(cv2.merge([across * weight, down * weight]), np.float32)


def _peak(surface: Floats) -> tuple[float, float] | None:
    """The sub-pixel position of a clear peak within reach."""
    reach = min(MAX_SHIFT, min(surface.shape) // 4) + 1
    shifts = np.arange(-reach, reach + 1)
    near = surface[np.ix_(shifts, shifts)]
    row, col = divmod(int(near.argmax()), len(shifts))
    if near[row, col] < _CLEAR_PEAK or {row, col} & {0, 2 * reach}:
        return None
    return row - reach + _vertex(near[row - 1 : row + 2, col]), col - reach + _vertex(near[row, col - 1 : col + 2])


def _vertex(three: Floats) -> float:
    left, top, right = map(float, three)
    curvature = left - 2 * top + right
    return 0.5 * (left - right) / curvature if curvature else 0.0
