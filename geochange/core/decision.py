"""From the histogram of a difference image to a verdict, and from the verdict to a map."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from geochange.core import context
from geochange.core.classes import (
    POOLING,
    fit_classes,
    fit_prominent,
    has_second_class,
    loosened,
    prominence,
    separation,
    tamed,
    without_falls,
)
from geochange.core.difference import Difference
from geochange.core.histogram import Histogram
from geochange.core.mixture import Mixture, fit_histogram
from geochange.core.pixels import NODATA, Bytes, Floats
from geochange.core.recipe import Recipe

DEFAULT_BETA = 1.0
_ABOVE_NOISE = 1.5  # in noise units
_ANY_EXCESS = 1.1  # the same, where the noise could be measured only on changed ground, and so is too high
_LARGE_SHARE, _BEYOND_NOISE = 0.2, 2.0  # noise never puts such a share above such a value
_DISTINCT = 3.0  # a separation
_LOW_TAIL = (1.5, 2.5), (0.5, 0.1)  # by separation, the least share that must stay unchanged
_FEWEST_PIXELS = 25
_LEAST_SHARE = 3e-6
_HALF = np.float32(0.5)

_TWO_CLASSES = "A class of large differences stands out from the rest."
_RARE = "A small share of the scene differs far more than the rest."
_EVERYWHERE = "The dates differ nearly everywhere, so all that exceeds the noise is marked."
_TAIL_ONLY = "The largest differences are only the tail of the ordinary ones, not a class of their own."


@dataclass(frozen=True, eq=False)
class Decision:
    """The verdict and the rule that maps it. `slope` is the log-odds of change per unit above the threshold."""

    mixture: Mixture
    threshold: float | None
    reason: str
    overruled: bool
    slope: float
    beta: float

    @property
    def verdict(self) -> Literal["change", "no_change"]:
        return "no_change" if self.threshold is None else "change"

    @property
    def separation(self) -> float:
        return separation(self.mixture)

    @property
    def halo(self) -> int:
        return context.SWEEPS if self.beta and self.threshold is not None else 0

    def grades(self, image: Floats) -> Bytes:
        """All that the mask needs to know of each value. It takes no neighbour, so it can be tabulated."""
        if self.halo:
            return context.votes_needed(self._odds(image, self.beta))
        with np.errstate(over="ignore"):
            is_above = image > (np.inf if self.threshold is None else self.threshold)
        return context.votes_needed(np.where(np.isnan(image), image, is_above))

    def mask(self, grades: Bytes) -> Bytes:
        """0 unchanged, 1 changed, 255 missing. Any window gives the same, once its halo is cut off."""
        mask = context.settle(grades, self.halo)[0].view(np.uint8)
        if grades.max() == NODATA:
            np.copyto(mask, NODATA, where=grades == NODATA)
        return mask

    def probability(self, image: Floats) -> Floats:
        """The probability of change given a pixel's value and its neighbours' labels; NaN where missing."""
        if self.threshold is None:
            return np.where(np.isnan(image), np.float32(np.nan), np.float32(0))
        changed, votes = context.settle(self.grades(image), self.halo)
        odds = self._odds(image, 1)
        if votes is not None:
            odds += np.float32(self.beta) * context.support(votes)
        probability: Floats = _HALF + _HALF * np.tanh(odds / 2)
        # Rounding must not carry a value to the wrong side of a half.
        probability = np.where(changed, np.maximum(probability, np.nextafter(_HALF, 1)), np.minimum(probability, _HALF))
        return probability

    def _odds(self, image: Floats, unit: float) -> Floats:
        with np.errstate(over="ignore"):
            odds = image - np.float32(self.threshold)
            odds *= np.float32(min(self.slope / unit, 1e38))
        return odds


def decide(histogram: Histogram, difference: Difference, recipe: Recipe) -> Decision:
    """Fit the two classes to the whole scene's histogram, and judge whether the upper one is change."""
    if recipe.method == "given" and not recipe.published:
        histogram = without_falls(histogram)
    mixture = _fit(histogram, difference.noise_bands, recipe)
    threshold: float | None
    if recipe.threshold is not None:
        threshold, reason = recipe.threshold, f"The threshold of {recipe.threshold:g} was given, and overrules the fit."
    elif recipe.no_change_test:
        mixture, threshold, reason = _judge(mixture, histogram, difference, recipe)
    elif mixture.threshold is None:
        threshold, reason = None, "The differences form a single class."
    else:
        threshold, reason = mixture.threshold, "The fit's threshold is used, with no test of whether anything changed."
    overruled = recipe.threshold is not None or not (recipe.no_change_test or recipe.published)
    beta = recipe.beta if recipe.beta is not None else 0.0 if recipe.published else DEFAULT_BETA
    return Decision(mixture, threshold, reason, overruled, _slope(mixture), beta)


def _fit(histogram: Histogram, bands: int, recipe: Recipe) -> Mixture:
    if recipe.published or recipe.alpha is not None:
        alpha = 0.5 if recipe.alpha is None else recipe.alpha
        pooling = 0.0 if recipe.published else POOLING
        return fit_histogram(histogram, alpha=alpha, pooling=pooling, max_iter=recipe.max_iter, tol=recipe.tol)
    if bands:
        return fit_prominent(histogram, bands, max_iter=recipe.max_iter, tol=recipe.tol)
    return fit_classes(tamed(histogram), max_iter=recipe.max_iter, tol=recipe.tol)


def _judge(
    mixture: Mixture, histogram: Histogram, difference: Difference, recipe: Recipe
) -> tuple[Mixture, float | None, str]:
    """The fit to report, the threshold if there is change, and why."""
    bands = difference.noise_bands
    two_classes = prominence(mixture, bands) >= 1 if bands else has_second_class(histogram)
    two_classes |= bool(bands) and histogram.quantile(1 - _LARGE_SHARE) > _BEYOND_NOISE
    two_classes |= difference.footing != "firm" and (not bands or mixture.changed.mean > _ANY_EXCESS)
    if difference.footing == "none" and mixture.changed.mean > _ANY_EXCESS:
        return mixture, _ANY_EXCESS, _EVERYWHERE
    if bands and not (recipe.normalize or two_classes) and mixture.unchanged.mean > _ABOVE_NOISE:
        return mixture, _ABOVE_NOISE, _EVERYWHERE
    if two_classes and mixture.threshold is not None and (bands or separation(mixture) > _DISTINCT):
        if bands:
            mixture = loosened(mixture, histogram, max_iter=recipe.max_iter, tol=recipe.tol)
        return mixture, mixture.threshold, _TWO_CLASSES

    # Too few pixels to move a fit that started in the middle may still lie far beyond the noise.
    far = _far_out(mixture, histogram, bands)
    if histogram.counts[histogram.values > far].sum() >= max(_FEWEST_PIXELS, _LEAST_SHARE * histogram.total):
        rare = fit_classes(histogram, max_iter=recipe.max_iter, tol=recipe.tol, split=far)
        if rare.threshold is not None and rare.changed.mean > far:
            return rare, rare.threshold, _RARE
        if bands or not two_classes:  # the fit slid back into the noise, so its start is kept
            return fit_classes(histogram, max_iter=0, tol=recipe.tol, split=far), far, _RARE
    # Indistinct classes, with most pixels in the upper one, are one hump with a tail on its low side.
    lowest = histogram.quantile(float(np.interp(separation(mixture), *_LOW_TAIL)))
    if two_classes and mixture.threshold is not None and mixture.threshold > lowest:
        return mixture, mixture.threshold, _TWO_CLASSES
    return mixture, None, _TAIL_ONLY


def _far_out(mixture: Mixture, histogram: Histogram, bands: int) -> float:
    """A value that noise does not reach."""
    if bands:
        return max(2.0, 2.7 / bands**0.25) * max(mixture.unchanged.mean, 1)
    # A tail that goes on thinning as it does from the median to the 99th percentile has one pixel in 1e10 left here.
    median, high = histogram.quantile(0.5), histogram.quantile(0.99)
    return high + 5 * (high - median)


def _slope(mixture: Mixture) -> float:
    low, high = mixture.unchanged, mixture.changed
    variance = low.prior * low.variance + high.prior * high.variance
    return float(max(high.mean - low.mean, variance**0.5) / variance)
