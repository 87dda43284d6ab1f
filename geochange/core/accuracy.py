"""How good a change map is: against a full reference, or estimated from a stratified sample.

Tables of counts have the map's class in rows and the reference's in columns, unchanged first.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import CHANGED, NODATA, UNCHANGED, Bytes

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
    """`users` and `producers` hold each class's accuracy; None for one that the map, or the sample, lacks."""

    changed_share: Estimate
    overall: Estimate
    users: tuple[Estimate | None, ...]
    producers: tuple[Estimate | None, ...]


def stratified_estimates(counts: NDArray[np.int64], areas: tuple[float, float]) -> Estimates:
    """The estimators of Olofsson et al. (2014), for a sample whose strata are the map's classes of these `areas`."""
    weight, size = np.array(areas) / sum(areas), counts.sum(axis=1)
    share = counts / np.maximum(size, 1)[:, None]
    # With two classes, both columns of a row have the same variance.
    variance = share.prod(axis=1) / np.maximum(size - 1, 1)
    proportion, weighted = weight[:, None] * share, weight**2 * variance

    def estimate(value: float, variance: float) -> Estimate:
        return Estimate(float(value), _Z95 * math.sqrt(variance))

    def producers(own: int) -> Estimate | None:
        if not (real := proportion[:, own].sum()):
            return None
        accuracy = proportion[own, own] / real
        return estimate(accuracy, ((1 - accuracy) ** 2 * weighted[own] + accuracy**2 * weighted[1 - own]) / real**2)

    return Estimates(
        changed_share=estimate(proportion[:, CHANGED].sum(), weighted.sum()),
        overall=estimate(proportion.trace(), weighted.sum()),
        users=tuple(estimate(share[own, own], variance[own]) if size[own] else None for own in (UNCHANGED, CHANGED)),
        producers=(producers(UNCHANGED), producers(CHANGED)),
    )


def allocate(total: int, pixels: tuple[int, int]) -> tuple[int, int]:
    """Points for each class: in proportion, but the rarer gets a sixth, and at least 50, if it has the pixels."""
    total, least = min(total, sum(pixels)), max(LEAST_PER_CLASS, total // 6)
    changed = min(max(round(total * pixels[CHANGED] / sum(pixels)), least), total - min(least, total // 2))
    changed = max(min(changed, pixels[CHANGED]), total - pixels[UNCHANGED])
    return total - changed, changed


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
