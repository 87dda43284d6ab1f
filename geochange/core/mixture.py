"""Two Gaussians fitted to a histogram by expectation-maximisation, and the Bayes threshold between them.

Bruzzone and Fernández Prieto, "Automatic analysis of the difference image for unsupervised change detection",
IEEE Transactions on Geoscience and Remote Sensing 38(3), 2000.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from geochange.core.histogram import Histogram
from geochange.core.linear import Doubles
from geochange.errors import InputError, PipelineError

_NARROWEST = 1e-4  # a class's least deviation, as a share of the image's typical spread
_VANISHED = 1e-100  # a prior below this holds no pixel of any image


@dataclass(frozen=True)
class Gaussian:
    """One class: its share of the pixels, and the mean and variance of its values."""

    prior: float
    mean: float
    variance: float

    def log_density(self, values: Doubles) -> Doubles:
        """The logarithm of the prior times the density."""
        peak = math.log(self.prior) - 0.5 * math.log(2 * math.pi * self.variance) if self.prior else -math.inf
        return peak - np.square(values - self.mean) * (0.5 / self.variance)


@dataclass(frozen=True)
class Step:
    """The classes at one iteration, and their mean log-likelihood per pixel."""

    unchanged: Gaussian
    changed: Gaussian
    log_likelihood: float


@dataclass(frozen=True)
class Mixture:
    """A finished fit. `threshold` is None if no value is more likely changed; `trace` begins with the start."""

    unchanged: Gaussian
    changed: Gaussian
    threshold: float | None
    converged: bool
    trace: tuple[Step, ...] = field(repr=False)


def fit_histogram(
    histogram: Histogram,
    *,
    alpha: float = 0.5,
    start: tuple[Gaussian, Gaussian] | None = None,
    tied: bool = False,
    means: Callable[[float, float], tuple[float, float]] = lambda low, high: (low, high),
    max_iter: int = 500,
    tol: float = 1e-9,
) -> Mixture:
    """Fit the unchanged and the changed class, from `start` or else from the two ends that `alpha` selects.

    `tied` classes share one variance, and `means` holds the two means within bounds. The fit has converged when the
    mean log-likelihood moves by less than `tol`. A class of one value keeps a tiny variance. If the image is
    constant or a class loses all its pixels, everything is unchanged and there is no threshold.
    """
    if not 0 <= alpha <= 1:
        raise PipelineError(f"alpha is {alpha}. Give a value from 0 to 1.")
    if not histogram.total:
        raise InputError("The difference image has no valid pixel to fit. Check its nodata value and its masks.")
    values, shares = histogram.values, histogram.counts / histogram.counts.sum()
    floor = (_NARROWEST * _typical_spread(histogram)) ** 2
    if values.size == 1:
        return _one_class(values, shares, floor, [])

    first = start or _ends(values, shares, alpha)
    low, high = (Gaussian(c.prior, c.mean, max(c.variance, floor)) for c in first)
    trace: list[Step] = []
    while True:
        low_shares, high_shares, log_likelihood = _expect(values, shares, low, high)
        converged = bool(trace) and abs(log_likelihood - trace[-1].log_likelihood) < tol
        trace.append(Step(low, high, log_likelihood))
        if converged or len(trace) > max_iter:
            break
        if min(low_shares.sum(), high_shares.sum()) < _VANISHED:
            return _one_class(values, shares, floor, trace)
        low, high = _bounded(_moments(values, low_shares), _moments(values, high_shares), means, tied, floor)

    if high.mean < low.mean:  # the classes passed each other on the way
        low, high = high, low
        trace = [Step(step.changed, step.unchanged, step.log_likelihood) for step in trace]
    return Mixture(low, high, bayes_threshold(low, high), converged, tuple(trace))


def bayes_threshold(unchanged: Gaussian, changed: Gaussian) -> float | None:
    """The lowest value, from the unchanged mean up, above which change is the likelier class; None if it never is."""
    if not changed.prior:
        return None
    if not unchanged.prior:
        return unchanged.mean
    # The log-odds of change are a t² + b t + c, at t unchanged deviations above the unchanged mean.
    deviation = math.sqrt(unchanged.variance)
    ratio = unchanged.variance / changed.variance
    gap = (changed.mean - unchanged.mean) / deviation
    at_equal_density = math.log(changed.prior / unchanged.prior) + 0.5 * math.log(ratio)
    a, b, c = 0.5 * (1 - ratio), gap * ratio, at_equal_density - 0.5 * gap * gap * ratio
    if c >= 0:
        return unchanged.mean
    discriminant = gap * gap * ratio - 4 * a * at_equal_density  # b² - 4ac, with its two largest terms cancelled
    if discriminant < 0:
        return None
    # This form of the root also holds for equal variances, where a is 0.
    divisor = b + math.sqrt(discriminant)
    return unchanged.mean - 2 * c / divisor * deviation if divisor > 0 else None


def _typical_spread(histogram: Histogram) -> float:
    """The median distance from the median, among the pixels that differ from it. No outlier can move it."""
    distances = np.abs(histogram.values - histogram.quantile(0.5))
    order = np.argsort(distances)[1:]
    return Histogram(distances[order], histogram.counts[order]).quantile(0.5) if order.size else 1.0


def _ends(values: Doubles, shares: Doubles, alpha: float) -> tuple[Gaussian, Gaussian]:
    """The paper's start. Measuring from each end keeps the extreme values in, so neither class is empty."""
    reach = (values[-1] - values[0]) / 2 * (1 - alpha)
    low = _moments(values, shares * (values <= values[0] + reach))
    high = _moments(values, shares * (values >= values[-1] - reach))
    return Gaussian(0.5, low.mean, low.variance), Gaussian(0.5, high.mean, high.variance)


def _expect(values: Doubles, shares: Doubles, low: Gaussian, high: Gaussian) -> tuple[Doubles, Doubles, float]:
    """Each bin's share of the pixels divided between the classes, and the mean log-likelihood."""
    log_low, log_high = low.log_density(values), high.log_density(values)
    top = np.maximum(log_low, log_high)
    # Exponentials that underflow are many times slower, and count for nothing.
    of_low, of_high = np.exp(np.maximum(log_low - top, -300)), np.exp(np.maximum(log_high - top, -300))
    both = of_low + of_high
    scale = shares / both
    return of_low * scale, of_high * scale, float((shares * (top + np.log(both))).sum())


def _moments(values: Doubles, shares: Doubles) -> Gaussian:
    prior = float(shares.sum())
    mean = float((shares * values).sum()) / prior
    return Gaussian(prior, mean, float((shares * np.square(values - mean)).sum()) / prior)


def _bounded(
    low: Gaussian, high: Gaussian, means: Callable[[float, float], tuple[float, float]], tied: bool, floor: float
) -> tuple[Gaussian, Gaussian]:
    low, high = (
        Gaussian(free.prior, mean, max(free.variance + (free.mean - mean) ** 2, floor))
        for free, mean in zip((low, high), means(low.mean, high.mean), strict=True)
    )
    common = low.prior * low.variance + high.prior * high.variance
    return (Gaussian(low.prior, low.mean, common), Gaussian(high.prior, high.mean, common)) if tied else (low, high)


def _one_class(values: Doubles, shares: Doubles, floor: float, trace: list[Step]) -> Mixture:
    whole = _moments(values, shares)
    unchanged, changed = (Gaussian(prior, whole.mean, max(whole.variance, floor)) for prior in (1.0, 0.0))
    last = Step(unchanged, changed, float((shares * unchanged.log_density(values)).sum()))
    return Mixture(unchanged, changed, None, True, (*trace, last))
