"""A gain and an offset for each band, which bring the second date to the first."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from geochange.core.ground import find_stable, is_minority
from geochange.core.linear import Linear
from geochange.core.pixels import Flags, Floats
from geochange.core.points import Doubles, Points, band_groups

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


def few_bands(date: Floats) -> Floats:
    """One date's bands, or for a cube the means of neighbouring bands: enough to tell stable ground by."""
    if len(date) <= _SEARCH_BANDS:
        return date
    return np.tensordot(band_groups(len(date), _SEARCH_BANDS).astype(np.float32), date, 1)


def stable_points(points: Points) -> Flags:
    """Which points one gain and offset per band explain."""
    patches = np.vstack([few_bands(date) for date in np.split(points.patches, 2)])
    values = patches[:, 0].astype(np.float64)
    stable = _search(patches)
    rest = np.flatnonzero(~stable)
    if doubt_about(values, stable) < 1 or rest.size < _LAST_RESORT * stable.size:
        return stable
    # If nine tenths of the scene changed, the stable ground is among what the search threw out.
    other = np.zeros_like(stable)
    other[rest] = _search(patches[..., rest])
    before, after = np.split(values, 2)
    gap = np.abs(after - before).sum(axis=0)
    intact = other.mean() >= _LAST_RESORT and correlation(values[:, other]) > _INTACT
    return other if intact and gap[other].mean() < gap[stable].mean() else stable


def doubt_about(values: Doubles, stable: Flags) -> float:
    """From 1 up, the ground has lost its pattern and changed its colour, brightness or contrast: it is not stable."""
    if np.ptp(values, axis=1).reshape(2, -1).any(axis=1).sum() == 1:
        return np.inf  # one date is blank
    ground = _varying(values.compress(stable, axis=1))
    # The best-matching quarter of any ground matches well, so a minority must match better.
    if not ground.size or correlation(ground) >= (_INTACT if is_minority(stable) else _SAME_PATTERN):
        return 0.0
    mean = ground.mean(axis=1)
    contrast = np.diff(np.log(ground.std(axis=1)).reshape(2, -1), axis=0)
    brightness = np.diff(np.log(mean).reshape(2, -1), axis=0) if (mean > 0).all() else np.zeros(1)
    level = max(abs(contrast.mean()), abs(brightness.mean()))
    return float(max(level / _FAR_LEVEL, np.ptp(brightness) / _FAR_COLOUR))


def correlation(ground: Doubles) -> float:
    """Between the dates, as the mean of the bands."""
    ground = _varying(ground)
    before, after = np.split((ground - ground.mean(axis=1, keepdims=True)) / ground.std(axis=1, keepdims=True), 2)
    return float(np.mean(before * after)) if ground.size else 0.0


def _search(patches: Floats) -> Flags:
    return find_stable(patches, len(patches) // 2, lambda stable: Radiometry.fitted(stable).residual())


def _varying(ground: Doubles) -> Doubles:
    return ground[np.tile(_vary(ground.mean(axis=1), ground.std(axis=1)), 2)]


def _vary(mean: Doubles, deviation: Doubles) -> Flags:
    """Which bands vary on both dates."""
    before, after = (deviation > 1e-7 * np.abs(mean)).reshape(2, -1)
    both: Flags = before & after
    return both
