"""Iteratively reweighted multivariate alteration detection, for dates whose bands or sensors differ.

Nielsen, "The regularized iteratively reweighted MAD method for change detection in multi- and hyperspectral data",
IEEE Transactions on Image Processing 16(2), 2007. Here the weights are 0 or 1, and come from the search for stable
ground.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from geochange.core.calibration import calibrate
from geochange.core.difference import Difference
from geochange.core.filters import missing_as_nan
from geochange.core.ground import find_stable
from geochange.core.linear import Linear, moments, regression
from geochange.core.methods import cva
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import Doubles, draw_points
from geochange.core.radiometry import correlation, few_bands, stable_points
from geochange.core.recipe import Recipe
from geochange.core.strength import HALO, Strength

_RIDGE = 1e-3
# Correlations:
_LIKE_BANDS = 0.6  # from here up the dates' bands correspond, which is the surer way to find stable ground
_LINKED = 0.97  # of the best pair of canonical variates


@dataclass(frozen=True, eq=False)
class Alteration(Difference):
    """`departure` is after, translated into the bands of before, minus before."""

    strength: Strength
    departure: Linear

    def planes(self, pixels: Pixels) -> Floats:
        return self.strength.planes(pixels)

    def image(self, planes: Floats) -> tuple[Floats, None]:
        return self.strength.image(planes), None

    def delta(self, pixels: Pixels) -> Floats:
        return missing_as_nan(self.departure.of_image(pixels.values), pixels.valid)


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    points = draw_points(sample)
    split = points.bands_before
    stable = stable_points(points) if len(points.after) == split else None
    if stable is None or correlation(points.values.compress(stable, axis=1)) < _LIKE_BANDS:
        before, after = (few_bands(date) for date in np.split(points.patches, [split]))
        stable = find_stable(np.vstack([before, after]), len(before), partial(variates, len(before)), comparable=False)
    ground = points.values.compress(stable, axis=1)
    residual = variates(split, ground)
    # Some mixture of bands links the dates even inside a burn. If it is a weak one, the whole scene may have changed.
    weak = residual(ground).var(axis=1).min() > 2 * (1 - _LINKED)
    if weak and len(points.after) == split and (plain := cva.learn(sample, recipe)).footing == "none":
        return plain
    strength = calibrate(points, stable, residual)
    of_before, of_after = np.split(np.eye(len(ground)), [split])
    departure = regression(ground[:split], ground, of_after, _RIDGE) - Linear(of_before, np.zeros(split))
    return Alteration(strength, departure, halo=HALO, noise_bands=strength.bands)


def variates(split: int, ground: Doubles) -> Linear:
    """The differences between the dates' canonical variates. The first `split` bands are those of before."""
    mean, covariance = moments(ground)
    first, second = _sphering(covariance[:split, :split]), _sphering(covariance[split:, split:])
    left, _, right = np.linalg.svd(first @ covariance[:split, split:] @ second.T, full_matrices=False)
    weights = np.hstack([-left.T @ first, right @ second])
    return Linear(weights, -weights @ mean)


def _sphering(covariance: Doubles) -> Doubles:
    """Unit, unrelated combinations of one date's bands. The ridge gives a repeated or constant band no weight."""
    deviation = np.sqrt(np.diag(covariance))
    deviation = np.where(deviation > 1e-7 * deviation.max(), deviation, np.inf)
    energy, axes = np.linalg.eigh(covariance / np.outer(deviation, deviation))
    matrix: Doubles = (axes / np.sqrt(energy + _RIDGE)).T / deviation
    return matrix
