"""A harmonic model of each pixel's year, fitted robustly to its history."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from geochange.core.linear import Doubles
from geochange.core.pixels import Flags, Floats

YEAR = 365.25
_ROUNDS = 3
_OUTLIER = 3.0  # times a pixel's median residual, where a view's weight has halved
# How many views' worth of belief say that each term is 0: the mean, the yearly wave and the half-yearly one.
_RIDGE = 1e-6, 0.2, 0.2, 1.0, 1.0
_RADAR_RIDGE = 1e-6, 8.0, 8.0, 30.0, 30.0  # its seasons are weak beside its speckle
_TINY = np.float32(1e-12)


class Views(NamedTuple):
    """`values` are (band, time, pixel), and finite also where they are not `seen`. `days` count from 1970."""

    days: Doubles
    values: Floats
    seen: Flags

    def during(self, times: slice) -> Views:
        return Views(self.days[times], self.values[:, times], self.seen[times])

    def before(self, day: int) -> Views:
        return self.during(slice(int(np.searchsorted(self.days, day))))

    def of_pixels(self, pixels: slice | NDArray[np.intp]) -> Views:
        return Views(self.days, self.values[..., pixels], self.seen[:, pixels])


@dataclass(frozen=True)
class Seasons:
    """`terms` are (band, term, pixel). `weights` say how far each view counts, and the fit `spent` some of them."""

    terms: Floats
    weights: Floats
    spent: float

    @classmethod
    def fitted(cls, history: Views, is_radar: bool) -> Seasons:
        """Iteratively reweighted least squares from the median, so that a missed cloud counts for little."""
        waves, ridge = _waves(history.days), np.diag(np.array(_RADAR_RIDGE if is_radar else _RIDGE, np.float32))
        count, products = waves.shape[1], np.einsum("ti,tj->tij", waves, waves).reshape(len(waves), -1)
        middle = median(history.values, history.seen)[:, None]
        seen = history.seen.astype(np.float32)
        residuals = centred = history.values - middle
        for _ in range(_ROUNDS):
            sizes = np.abs(residuals)
            sizes = np.einsum("btp,bp->tp", sizes, 1 / (np.einsum("btp,tp->bp", sizes, seen) + _TINY))
            ratio = np.minimum(sizes / (_OUTLIER * median(sizes, history.seen) + np.float32(1e-6)), 100)
            weights = seen / (1 + np.square(np.square(ratio)))
            normal = (products.T @ weights).reshape(count, count, -1) + ridge[..., None]
            terms = _solved(normal, waves.T @ (centred * weights))
            residuals = centred - waves @ terms
        terms[:, :1] += middle
        gram = waves.T @ waves
        return cls(terms, weights, float(np.trace(np.linalg.solve(gram + ridge, gram))))

    def on(self, days: Doubles) -> Floats:
        """What is expected, as (band, time, pixel)."""
        expected: Floats = _waves(days) @ self.terms
        return expected

    def variance(self, residuals: Floats) -> Floats:
        """(feature, pixel), of the history's (feature, time, pixel) residuals."""
        freedom = np.maximum(self.weights.sum(axis=0) - np.float32(self.spent), 1)
        variance: Floats = (np.square(residuals) * self.weights).sum(axis=1) / freedom
        return variance


def median(values: Floats, seen: Flags) -> Floats:
    """Over the time of (..., time, pixel); the lower of two middle values, and 0 where none was seen."""
    count = seen.sum(axis=0)
    ranked = np.sort(np.where(seen, values, np.float32(np.inf)), axis=-2)
    middle: Floats = np.where(count > 0, ranked[..., (count - 1) // 2, np.arange(count.size)], np.float32(0))
    return middle


def _solved(normal: Floats, sides: Floats) -> Floats:
    """Gaussian elimination of (term, term, pixel) against (band, term, pixel), in place. The ridge spares pivoting.

    It works on all pixels at once, which is several times as quick as LAPACK on each pixel's small system.
    """
    for term in range(len(normal) - 1):
        factors = normal[term + 1 :, term] / normal[term, term]
        normal[term + 1 :, term + 1 :] -= factors[:, None] * normal[term, term + 1 :]
        sides[:, term + 1 :] -= factors * sides[:, term, None]
    for term in reversed(range(len(normal))):
        sides[:, term] /= normal[term, term]
        sides[:, :term] -= normal[:term, term] * sides[:, term, None]
    return sides


def _waves(days: Doubles) -> Floats:
    turn = 2 * np.pi * days / YEAR
    return np.stack([np.ones_like(turn), np.cos(turn), np.sin(turn), np.cos(2 * turn), np.sin(2 * turn)], 1, dtype="f4")
