"""The default fit of the two classes: EM with one variance, and with each mean held to what it stands for."""

import math
from dataclasses import dataclass

import numpy as np

from geochange.core.histogram import Histogram
from geochange.core.linear import below
from geochange.core.mixture import Gaussian, Mixture, fit_histogram

_RAREST = 3e-4  # the share that is added to each class, so that a quiet scene has a threshold too
_START = 0.1, 0.3  # the share of change, and the deviation as a share of the gap


@dataclass(frozen=True)
class Scale:
    """Landmarks of a difference image, in its own units.

    Values up to `floor` are calmer than `noise`, as on a sea. The changed mean lies at least `gap` above the unchanged
    one, since EM would otherwise cut noise in two. Values beyond `plain` are change whatever the fit says. The
    unchanged mean may pass `noise` by the share `drift` of the gap, but must not climb into change that covers most.
    """

    floor: float
    noise: float
    gap: float
    plain: float
    drift: float = 0.1


def fit_classes(histogram: Histogram, scale: Scale, *, alpha: float | None, max_iter: int, tol: float) -> Mixture:
    """Only the values in doubt take part, so neither a calm sea nor a strong change can move the threshold."""
    doubtful, ends = histogram.above(scale.floor), np.array([scale.noise, scale.noise + scale.gap])
    weights = doubtful.counts * below(doubtful.values - scale.noise, scale.plain - scale.noise, 8)
    anchors = Histogram(ends, np.full(2, _RAREST * (weights.sum() + 1)))

    def means(low: float, high: float) -> tuple[float, float]:
        low = min(low, scale.noise + scale.drift * scale.gap)
        return low, max(high, low + scale.gap)

    (share, width), fitted = _START, Histogram.merged([Histogram(doubtful.values, weights), anchors])
    # From a low start, the changed class can settle on the shoulder of the noise and never reach a far event.
    high, variance = max(ends[1], fitted.quantile(0.98)), (width * scale.gap) ** 2
    start = Gaussian(1 - share, ends[0], variance), Gaussian(share, high, variance)
    return fit_histogram(
        fitted,
        alpha=alpha or 0,
        start=start if alpha is None else None,
        tied=True,
        means=means,
        max_iter=max_iter,
        tol=tol,
    )


def separation(mixture: Mixture) -> float:
    """Ashman's D: the distance between the class means, in deviations."""
    low, high = mixture.unchanged, mixture.changed
    return (high.mean - low.mean) / math.sqrt((low.variance + high.variance) / 2)
