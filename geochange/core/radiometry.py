"""A gain and an offset for each band, which bring the second date to the first."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from geochange.core.ground import find_stable
from geochange.core.linear import Linear
from geochange.core.pixels import Flags, Floats
from geochange.core.points import Doubles

_SEARCH_BANDS = 8
_LAST_RESORT = 0.03  # the least share of stable ground
_SAME_PATTERN, _INTACT = 0.9, 0.95  # correlations
_FAR_LEVEL = np.log(2.3)
_FAR_COLOUR = np.log(1.46)  # between the band that brightened most and the one that brightened least


@dataclass(frozen=True, eq=False)
class Radiometry:
    """On stable ground, `gain * after + offset` equals before."""

    gain: Doubles
    offset: Doubles

    @classmethod
    def none(cls, bands: int) -> Radiometry:
        return cls(np.ones(bands), np.zeros(bands))

    @classmethod
    def fitted(cls, stable: Doubles) -> Radiometry:
        """From (band, point) values of both dates. As a ratio of deviations, the gain treats the dates alike."""
        mean, deviation = stable.mean(axis=1).reshape(2, -1), stable.std(axis=1).reshape(2, -1)
        varies = _vary(mean, deviation)
        gain = np.divide(deviation[0], deviation[1], out=np.ones(varies.size), where=varies)
        return cls(gain, mean[0] - gain * mean[1])

    def residual(self) -> Linear:
        """The map from the bands of both dates to after minus before."""
        return Linear(np.hstack([-np.eye(self.gain.size), np.diag(self.gain)]), self.offset)

    def applied(self, after: Floats) -> Floats:
        """A normalised copy of (band, row, col) values."""
        normalised = after * self.gain.astype(np.float32)[:, None, None]
        normalised += self.offset.astype(np.float32)[:, None, None]
        return normalised

    def facts(self) -> dict[str, list[float]]:
        return {"gain": self.gain.tolist(), "offset": self.offset.tolist()}


def few_bands(date: Doubles) -> Doubles:
    """One date's bands, or for a cube the means of neighbouring bands: enough to tell stable ground by."""
    if len(date) <= _SEARCH_BANDS:
        return date
    return np.stack([group.mean(axis=0) for group in np.array_split(date, _SEARCH_BANDS)])


def stable_points(values: Doubles) -> Flags:
    """Which points one gain and offset per band explain."""
    values = np.vstack([few_bands(date) for date in np.split(values, 2)])
    stable = _search(values)
    rest = np.flatnonzero(~stable)
    if doubt_about(values[:, stable]) < 1 or rest.size < _LAST_RESORT * stable.size:
        return stable
    # If nine tenths of the scene changed, the stable ground is among what the search threw out.
    other = np.zeros_like(stable)
    other[rest] = _search(values[:, rest])
    before, after = np.split(values, 2)
    gap = np.abs(after - before).sum(axis=0)
    intact = other.mean() >= _LAST_RESORT and _likeness(values[:, other])[0] > _INTACT
    return other if intact and gap[other].mean() < gap[stable].mean() else stable


def doubt_about(ground: Doubles) -> float:
    """From 1 up, the ground has lost its pattern and changed its colour, brightness or contrast: it is not stable."""
    correlation, departure = _likeness(ground)
    return departure if correlation < _SAME_PATTERN else 0.0


def _search(values: Doubles) -> Flags:
    return find_stable(values, len(values) // 2, lambda stable: Radiometry.fitted(stable).residual())


def _likeness(ground: Doubles) -> tuple[float, float]:
    """The dates' mean correlation, and how far they differ as a whole, as a multiple of what a season can do."""
    mean, deviation = ground.mean(axis=1), ground.std(axis=1)
    varies = np.tile(_vary(mean, deviation), 2)
    if not varies.any():
        return 0.0, 0.0
    mean, deviation = mean[varies], deviation[varies]
    before, after = np.split((ground[varies] - mean[:, None]) / deviation[:, None], 2)
    contrast = np.diff(np.log(deviation).reshape(2, -1), axis=0)
    brightness = np.diff(np.log(mean).reshape(2, -1), axis=0) if (mean > 0).all() else np.zeros(1)
    level = max(abs(contrast.mean()), abs(brightness.mean()))
    return float(np.mean(before * after)), float(max(level / _FAR_LEVEL, np.ptp(brightness) / _FAR_COLOUR))


def _vary(mean: Doubles, deviation: Doubles) -> Flags:
    """Which bands vary on both dates."""
    before, after = (deviation > 1e-7 * np.abs(mean)).reshape(2, -1)
    both: Flags = before & after
    return both
