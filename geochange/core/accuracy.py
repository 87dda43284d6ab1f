"""How good a change map is: against a full reference, or estimated from a stratified sample.

Tables of counts have the map's class in rows and the reference's in columns, unchanged first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import CHANGED, NODATA, Bytes

CLASSES = "unchanged", "changed"
LEAST_PER_CLASS = 50
CORRECT_REJECTION, HIT, MISS, FALSE_ALARM = 0, 1, 2, 3
_Z95 = 1.96


@dataclass(frozen=True)
class Agreement:
    """Pixel counts, with changed as the positive class. A score that they leave undefined is None."""

    true_negative: int
    true_positive: int
    false_negative: int
    false_positive: int

    @property
    def compared(self) -> int:
        return self.true_negative + self.true_positive + self.false_negative + self.false_positive

    def scores(self) -> dict[str, float | None]:
        quiet, hits, misses, alarms = self.true_negative, self.true_positive, self.false_negative, self.false_positive
        beyond_chance = (hits + alarms) * (alarms + quiet) + (hits + misses) * (misses + quiet)
        return {
            "kappa": _ratio(2 * (hits * quiet - misses * alarms), beyond_chance),
            "overall_accuracy": _ratio(hits + quiet, self.compared),
            "precision": _ratio(hits, hits + alarms),
            "recall": _ratio(hits, hits + misses),
            "f1": _ratio(2 * hits, 2 * hits + misses + alarms),
            "iou": _ratio(hits, hits + misses + alarms),
        }


def outcomes(mask: Bytes, reference: Bytes) -> Bytes:
    """CORRECT_REJECTION, HIT, MISS or FALSE_ALARM for each pixel, and NODATA where either map has no class."""
    found: Bytes = mask + np.uint8(2) * (mask != reference)
    found[(mask == NODATA) | (reference == NODATA)] = NODATA
    return found


@dataclass(frozen=True)
class Estimate:
    value: float
    ci95: float  # half the width of the interval


@dataclass(frozen=True)
class Estimates:
    """`shares` are of the seen ground. `users` and `producers` hold each class's accuracy; None for one that the map,
    or the sample, lacks.
    """

    changed_share: Estimate
    shares: tuple[Estimate, ...]
    overall: Estimate
    users: tuple[Estimate | None, ...]
    producers: tuple[Estimate | None, ...]


def stratified_estimates(
    counts: NDArray[np.int64], areas: Sequence[float], changes: Sequence[int] = (CHANGED,)
) -> Estimates:
    """The estimators of Olofsson et al. (2014), for a sample whose strata are the map's classes of these `areas`.

    `changes` are the positions of the classes that count as change.
    """
    weight, size = np.array(areas) / sum(areas), counts.sum(axis=1)
    share = counts / np.maximum(size, 1)[:, None]
    changed = counts[:, list(changes)].sum(axis=1) / np.maximum(size, 1)
    variance = share * (1 - share) / np.maximum(size - 1, 1)[:, None]
    proportion, weighted, classes = weight[:, None] * share, weight[:, None] ** 2 * variance, range(len(areas))

    def estimate(value: float, variance: float) -> Estimate:
        return Estimate(float(value), _Z95 * math.sqrt(variance))

    def producers(own: int) -> Estimate | None:
        if not (real := proportion[:, own].sum()):
            return None
        accuracy = proportion[own, own] / real
        others = np.delete(weighted[:, own], own).sum()
        return estimate(accuracy, ((1 - accuracy) ** 2 * weighted[own, own] + accuracy**2 * others) / real**2)

    return Estimates(
        changed_share=estimate(weight @ changed, weight**2 @ (changed * (1 - changed) / np.maximum(size - 1, 1))),
        shares=tuple(estimate(proportion[:, own].sum(), weighted[:, own].sum()) for own in classes),
        overall=estimate(proportion.trace(), weighted.trace()),
        users=tuple(estimate(share[own, own], variance[own, own]) if size[own] else None for own in classes),
        producers=tuple(map(producers, classes)),
    )


def allocate(total: int, pixels: Sequence[int]) -> tuple[int, ...]:
    """Points for each class: in proportion, but at least a third of an even share, and 50, if it has the pixels."""
    least = max(LEAST_PER_CLASS, total // (3 * sum(count > 0 for count in pixels)))
    sizes, left, unshared = [0] * len(pixels), min(total, sum(pixels)), sum(pixels)
    for done, own in enumerate(sorted(range(len(pixels)), key=lambda own: (pixels[own], -own))):  # the rarest first
        fair = round(left * pixels[own] / max(unshared, 1))
        sizes[own] = min(max(fair, min(least, left // (len(pixels) - done))), pixels[own])
        left, unshared = left - sizes[own], unshared - pixels[own]
    return tuple(sizes)


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
