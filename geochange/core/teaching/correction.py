"""What examples add to the automatic log-odds of change: a Gaussian process, fitted as a kernel logistic regression.

An example counts for ground that looks like it, and more where that ground is near. Ground that is like no example
keeps its automatic answer. Examples are put on errors, so they are no random sample: *anchors*, pixels from all over
the scene that are taken to be as the automatic map says, hold the rest in place.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geochange.core.linear import Doubles
from geochange.core.pixels import Flags, Floats

_SURE = 8.0  # the automatic log-odds at a score of 1
# The variance of each part of the correction, in log-odds, and the squared distance of traits at which it fades:
_ALIKE, _ALIKE_REACH = 4.0, 1.0
_COLOUR, _COLOUR_REACH = 4.0, 0.5
_NEARBY, _NEARBY_REACH = 9.0, 2.0
_TREND, _OFFSET = 2.2, 0.7
_RADIUS = 20.0  # pixels; how far "near" is
_FAR = 5 * _RADIUS
_ANCHORS = 8.0  # those from all over the scene together weigh as much as this many examples
_TRUSTED_ANCHORS = 150.0  # and under a good map, all anchors share this much more
_GRAVE, _ENOUGH_ERRORS = 0.25, 10.0  # a map is good if the mean score of its errors is less, and more of them show it
_BALANCE, _EVEN_START = 0.6, 5.0  # how far the commoner label is weighed down, and the examples that each starts with
_MOST_CENTRES = 120  # the time that a pixel takes grows with their number
_FAINTEST = np.float32(-40)  # exponentials that underflow are many times slower
_STEPS, _SETTLED = 40, 1e-3
_RUN = 2048  # pixels that stay in the processor's cache from one step to the next
_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Cases:
    """Pixels, as their automatic `score`, their scaled `traits` (trait, pixel), and their row and column (2, pixel).

    The first `colours` traits are the pixel's own colours. A pixel whose place is NaN is near to none.
    """

    score: Floats
    traits: Floats
    places: Floats
    colours: int

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, which: slice | Flags | NDArray[np.intp]) -> Cases:
        return Cases(self.score[which], self.traits[:, which], self.places[:, which], self.colours)


@dataclass(frozen=True, eq=False)
class Anchors(Cases):
    """The first `spread` of them are from all over the scene, and the rest from in and beside the mapped change."""

    spread: int


def automatic_odds(score: Floats) -> Floats:
    return np.float32(_SURE) * score


def kernel_of(centres: Cases, cases: Cases, weights: Floats | None = None) -> Floats:
    """(centre, case): how much the correction at the one says of that at the other.

    With `weights`, (row, centre), it gives their product with that, which costs less than the kernel itself.
    """
    weights = np.eye(len(centres), dtype=np.float32) if weights is None else weights
    kernel: Floats = (np.float32(_TREND) * weights @ centres.traits.T) @ cases.traits
    kernel += np.float32(_OFFSET) * weights.sum(axis=1, keepdims=True)
    closeness, own = _closeness(centres.traits, cases.traits, _ALIKE_REACH), np.s_[: centres.colours]
    low, high = (extreme.reduce(cases.places, axis=1, keepdims=True) for extreme in (np.fmin, np.fmax))
    if (near := ((centres.places > low - _FAR) & (centres.places < high + _FAR)).all(axis=0)).any():
        exponent = closeness[near] * np.float32(_ALIKE_REACH / _NEARBY_REACH)
        for ours, theirs in zip(centres.places[:, near], cases.places, strict=True):
            exponent -= np.square(ours[:, None] - theirs) * np.float32(0.5 / _RADIUS**2)
        kernel += np.float32(_NEARBY) * weights[:, near] @ np.exp(np.fmax(exponent, _FAINTEST, out=exponent))
    # By colour alone, the rim of a patch is like its middle.
    by_colour = _closeness(centres.traits[own], cases.traits[own], _COLOUR_REACH)
    for variance, exponent in ((_ALIKE, closeness), (_COLOUR, by_colour)):
        kernel += np.float32(variance) * weights @ np.exp(exponent, out=exponent)
    return kernel


def _closeness(first: Floats, second: Floats, reach: float) -> Floats:
    """Minus the squared distances between the columns of each, over `reach`, as one product of matrices."""
    left: Floats = np.vstack([2 * first, -np.square(first).sum(axis=0), -np.ones_like(first[0])])
    left /= np.float32(reach)
    closeness: Floats = left.T @ np.vstack([second, np.ones_like(second[0]), np.square(second).sum(axis=0)])
    return np.maximum(closeness, _FAINTEST, out=closeness)


@dataclass(frozen=True, eq=False)
class Correction:
    centres: Cases
    weights: Floats

    def shift(self, cases: Cases) -> Floats:
        """What is added to the automatic log-odds."""
        shift = np.zeros(len(cases), np.float32)
        for start in range(0, len(cases) * bool(len(self.centres)), _RUN):
            shift[start : start + _RUN] = kernel_of(self.centres, cases[start : start + _RUN], self.weights[None])[0]
        return shift


@dataclass(frozen=True, eq=False)
class Lesson:
    """The pixels of the examples. Each has its label, its weight, and the number of the example that it is part of."""

    cases: Cases
    changed: Flags
    weights: Doubles
    owners: NDArray[np.intp]

    def where(self, flags: Flags) -> Lesson:
        return Lesson(self.cases[flags], self.changed[flags], self.weights[flags], self.owners[flags])

    def fit(self, anchors: Anchors) -> Correction:
        if not len(self.cases):
            return Correction(self.cases, np.empty(0, np.float32))
        centres = self._centres()
        basis = np.hstack([kernel_of(centres, self.cases), kernel_of(centres, anchors)]).astype(np.float64)
        prior = kernel_of(centres, centres).astype(np.float64) + 1e-2 * np.eye(len(centres))
        start = automatic_odds(np.concatenate([self.cases.score, anchors.score])).astype(np.float64)
        wanted: Doubles = np.concatenate([self.changed.astype(np.float64), _probability(start[len(self.cases) :])])
        weights = self._weights(anchors)
        found = np.zeros(len(centres))
        for _ in range(_STEPS):
            given = _probability(start + found @ basis)
            # Newton's method would overshoot where the map is sure and wrong, since the loss is straight there.
            curvature = weights * np.maximum(given * (1 - given), np.abs(given - wanted) / 4)
            slope = basis @ (weights * (given - wanted)) + prior @ found
            found -= (step := np.linalg.solve((basis * curvature) @ basis.T + prior, slope))
            if np.abs(step @ basis).max() < _SETTLED:
                break
        return Correction(centres, found.astype(np.float32))

    def _weights(self, anchors: Anchors) -> Doubles:
        """Those of the examples, then of the anchors.

        A good map errs only near its threshold. Examples there must not unsettle it, least of all a run of one label.
        """
        depths = np.maximum(np.where(self.changed, -self.cases.score, self.cases.score), 0)
        errors = self.weights[depths > 0].sum()
        depth = depths @ self.weights / (errors + 0.5)
        trust = errors**2 / (errors**2 + _ENOUGH_ERRORS**2) / (1 + (depth / _GRAVE) ** 4)
        totals = np.bincount(self.changed, self.weights, 2) + _EVEN_START
        own = self.weights * (totals.min() / totals[self.changed.astype(int)]) ** (_BALANCE * trust**0.5)
        held = np.full(len(anchors), trust * _TRUSTED_ANCHORS / len(anchors))
        held[: anchors.spread] += _ANCHORS / anchors.spread
        return np.concatenate([own, held])

    def _centres(self) -> Cases:
        """All the pixels, or else those that the others explain least, by a pivoted Cholesky factorisation."""
        if len(self.cases) <= _MOST_CENTRES:
            return self.cases
        kernel = kernel_of(self.cases, self.cases)
        left, factor, chosen = np.diag(kernel).astype(np.float64), np.zeros((_MOST_CENTRES, len(kernel))), []
        for row in factor:
            chosen.append(pivot := int(left.argmax()))
            row[:] = (kernel[pivot] - factor[:, pivot] @ factor) / np.sqrt(max(left[pivot], 1e-2))
            left -= np.square(row)
            left[pivot] = -np.inf
        return self.cases[np.sort(chosen)]

    def agreement(self, anchors: Anchors) -> float | None:
        """The share of the examples that come out as labelled when they are left out of the fit, a fifth at a time."""
        _, firsts, owners = np.unique(self.owners, return_index=True, return_inverse=True)
        if len(firsts) < 2:
            return None
        folds = np.argsort(np.lexsort((firsts, self.changed[firsts])))[owners] % _FOLDS  # each gets of both labels
        odds = automatic_odds(self.cases.score)
        for out in (folds == fold for fold in np.unique(folds)):
            odds[out] += self.where(~out).fit(anchors).shift(self.cases[out])
        return self.share_right(odds)

    def share_right(self, odds: Floats) -> float:
        """Each example counts once, however many pixels it has."""
        return float(np.average((odds > 0) == self.changed, weights=1 / np.bincount(self.owners)[self.owners]))


def _probability(odds: Doubles) -> Doubles:
    return 0.5 + 0.5 * np.tanh(odds / 2)
