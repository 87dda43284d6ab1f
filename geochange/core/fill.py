"""Telling untagged fill from measurements that happen to have the same value."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CROWD = 0.01  # pixels next to a value, for each that holds it, above which real values reach it
_FEW = 100
_BORDER_SHARE = 0.15  # of the rim: most of one side
_UNBROKEN, _ABRUPT = 0.85, 0.7  # shares of a border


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


@dataclass(frozen=True)
class FillEvidence:
    """Stored values of the bands of one file.

    `stored` is a sample shaped (band, pixel), without tagged nodata. Each of `rims` is a stretch of the scene's edge,
    shaped (band, line, depth), whose lines run inwards.
    """

    stored: NDArray[Any]
    rims: Sequence[NDArray[Any]]
    candidates: Sequence[float]

    def is_fill(self, value: float, *, is_difference: bool) -> bool:
        if not self._real.size:
            return True
        distance = _distance(self._real, value)
        # A difference image is often stretched to its type's top, which then marks the strongest change.
        if is_difference and value > 0:
            return bool(0 < np.ptp(distance) < distance.min())
        reach = max(3 * self._level, (0.001 if self.stored.dtype.kind == "f" else 0.01) * float(np.median(distance)))
        spike = np.count_nonzero((self.stored == value).all(0))
        if self.stored.itemsize == 1 and spike < _FEW:  # a picture's thin tails skip levels, the bright one many
            reach = max(reach, (0.4 if value > 0 else 0.1) * float(np.median(distance)))
        # Real values that reach it, as dark water reaches 0, also crowd the levels next to it. Fill is a lone spike.
        return bool(np.count_nonzero(distance <= reach) <= _CROWD * spike) or self._is_border(value, reach)

    @cached_property
    def _real(self) -> NDArray[Any]:
        return self.stored[:, ~np.any([(self.stored == value).all(0) for value in self.candidates], axis=0)]

    @cached_property
    def _level(self) -> float:
        """The usual step between neighbouring values."""
        levels = np.unique(self._real[0, :: 1 + self._real.shape[1] // 5000]).astype(np.float64)
        return float(np.median(np.diff(levels))) if levels.size > 1 else 0.0

    def _is_border(self, value: float, reach: float) -> bool:
        """A border lies unbroken along the edge and ends abruptly, where shadows and water fade in and out."""
        lines = started = unbroken = abrupt = 0
        for rim in self.rims:
            holds = (rim == value).all(0)
            starts = holds[:, 0]
            first_other = rim[:, np.arange(len(holds)), holds.argmin(1)]
            lines += len(starts)
            started += int(starts.sum())
            unbroken += int(np.sum(starts & np.append(starts[1:], True)))
            abrupt += int(np.sum(starts & (holds.all(1) | ~(_distance(first_other, value) <= reach))))
        return bool(started > _BORDER_SHARE * lines and unbroken > _UNBROKEN * started and abrupt > _ABRUPT * started)


def _distance(stored: NDArray[Any], value: float) -> NDArray[np.float64]:
    """How far each pixel of (band, pixel) is from holding `value` in every band."""
    with np.errstate(over="ignore"):
        return np.asarray(np.abs(stored.astype(np.float64) - value).max(0).clip(max=1e300))  # so a median is finite
