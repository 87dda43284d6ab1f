"""From the histogram of a difference image to a verdict, and from the verdict to a map."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from geochange.core import context
from geochange.core.classes import fit_classes, separation
from geochange.core.difference import Difference
from geochange.core.histogram import Histogram
from geochange.core.mixture import Mixture, fit_histogram
from geochange.core.noise import has_second_class, noise_scale
from geochange.core.pixels import NODATA, Bytes, Floats
from geochange.core.recipe import Recipe

DEFAULT_BETA = 1.0
_FEWEST_PIXELS, _LEAST_SHARE = 25, 3e-6  # what stray pixels reach in a small scene, and in a large one
_CERTAIN = 30.0  # log-odds per unit, which leave no doubt
_HALF = np.float32(0.5)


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
    scale = difference.scale or noise_scale(histogram)
    if recipe.published:
        mixture = fit_histogram(histogram, alpha=recipe.alpha or 0, max_iter=recipe.max_iter, tol=recipe.tol)
    else:
        mixture = fit_classes(histogram, scale, alpha=recipe.alpha, max_iter=recipe.max_iter, tol=recipe.tol)
    beta = recipe.beta if recipe.beta is not None else DEFAULT_BETA * (not recipe.published and recipe.delta is None)

    def decision(threshold: float | None, reason: str, *, overruled: bool = False) -> Decision:
        return Decision(mixture, threshold, reason, overruled, _slope(mixture), beta)

    if recipe.given_threshold is not None:
        given = f"threshold of {recipe.threshold:g}" if recipe.delta is None else f"delta of {recipe.delta:g}"
        return decision(recipe.given_threshold, f"The {given} was given, and overrules the fit.", overruled=True)
    if (cut := difference.exact_cut) is not None:
        differ = bool(histogram.above(cut).total)
        reason = f"{'Some' if differ else 'No'} pixels have another class code than before."
        return Decision(mixture, cut if differ else None, reason, False, _CERTAIN, recipe.beta or 0)
    if mixture.threshold is None:
        return decision(None, "The differences form a single class.")
    # Where the classes overlap, change is never taken to be the likelier one beforehand.
    threshold = max(
        mixture.threshold, -np.inf if recipe.published else (mixture.unchanged.mean + mixture.changed.mean) / 2
    )
    if not recipe.no_change_test:
        reason = "The fit's threshold is used, with no test of whether anything changed."
        return decision(threshold, reason, overruled=not recipe.published)
    is_class = difference.scale or difference.shows_change or has_second_class(histogram, scale)
    if is_class and histogram.above(threshold).total >= max(
        min(_FEWEST_PIXELS, histogram.total / 10), _LEAST_SHARE * histogram.total
    ):
        return decision(threshold, "A class of large differences stands out from the noise.")
    return decision(None, "The largest differences are only the tail of the ordinary ones, not a class of their own.")


def _slope(mixture: Mixture) -> float:
    low, high = mixture.unchanged, mixture.changed
    variance = low.prior * low.variance + high.prior * high.variance
    return float(max(high.mean - low.mean, variance**0.5) / variance)
