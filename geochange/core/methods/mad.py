"""Iteratively reweighted multivariate alteration detection (IR-MAD), for dates whose bands or sensors differ.

Nielsen, "The regularized iteratively reweighted MAD method for change detection in multi- and hyperspectral data",
IEEE Transactions on Image Processing 16(2), 2007. The canonical variates translate after into the bands of before. The
residual then spans the MAD variates, and is measured as any change vector is. The weights are those of the
pseudo-invariant pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.difference import Difference, Prepared
from geochange.core.invariants import find_invariants, lost_pattern, prior_weights, texture_likeness
from geochange.core.linear import Doubles, Linear, moments, varies
from geochange.core.methods import cva
from geochange.core.pixels import Pixels
from geochange.core.points import draw_points
from geochange.core.recipe import Recipe
from geochange.core.survey import survey

_RIDGE = 1e-3
_REWEIGHTINGS = 4
_PATTERN_LOST = 0.3  # a correlation under 0.95


@dataclass(frozen=True, eq=False)
class Translation:
    """The map from the bands of after to those of before."""

    after: Linear

    def __call__(self, pixels: Pixels) -> Pixels:
        return replace(pixels, values=np.concatenate([pixels.before, self.after.of_image(pixels.after) * pixels.valid]))


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    points = draw_points(sample)
    split, everywhere = points.bands_before, np.ones(points.values.shape[1])
    start, floor, is_ambiguous = everywhere, np.zeros((split, split)), False
    if 2 * split == len(points.values):
        # Where the bands pair up, they show unchanged ground better than any mixture of them, which can hide a burn.
        plain = survey(points, recipe)
        start, floor, is_ambiguous = plain.invariants.weights, cva.noise_floor(plain), plain.is_ambiguous
    weights = start
    for _ in range(_REWEIGHTINGS):
        translated = points.with_after(translation := _translation(points.means, split, weights))
        prior = prior_weights(translated, texture_likeness(translated), everywhere)
        weights = find_invariants(translated, np.sqrt(prior * start)).weights
    found = survey(translated, recipe)
    # Mixed or swapped bands also look as if all ground moved, but the translation brings their pattern back.
    is_ambiguous &= lost_pattern(translated.values, weights) > _PATTERN_LOST
    method = cva.compare(replace(found, is_ambiguous=is_ambiguous), recipe, by_cover=True, floor=floor)
    return Prepared.by(Translation(translation), method, facts={})


def _translation(values: Doubles, split: int, weights: Doubles) -> Linear:
    """Each canonical variate of after takes the place of its partner. The first `split` bands are those of before."""
    mean, covariance = moments(values, weights)
    first, second = (
        _sphering(mean[:split], covariance[:split, :split]),
        _sphering(mean[split:], covariance[split:, split:]),
    )
    left, _, right = np.linalg.svd(first @ covariance[:split, split:] @ second.T, full_matrices=False)
    matrix = covariance[:split, :split] @ first.T @ left @ right @ second
    return Linear(matrix, mean[:split] - matrix @ mean[split:])


def _sphering(mean: Doubles, covariance: Doubles) -> Doubles:
    """Unit, unrelated combinations of one date's bands. The ridge gives a repeated or constant band no weight."""
    deviation = np.where(varies(mean, np.diag(covariance)), np.sqrt(np.diag(covariance)), np.inf)
    energy, axes = np.linalg.eigh(covariance / np.outer(deviation, deviation))
    matrix: Doubles = (axes / np.sqrt(energy + _RIDGE)).T / deviation
    return matrix
