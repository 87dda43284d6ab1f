"""Pseudo-invariant pixels (PIFs): the ground that did not change, even where most of the scene did.

Each point gets a prior weight from what it shows by itself. C-steps (Rousseeuw and Van Driessen, 1999) then fit the
radiometry to the weighted points that agree with it best. Every weight is a smooth function of the data, and there is
one start, so a small change in the scene cannot tip the fit over.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from geochange.core.linear import TINY, Doubles, below, moments, quantile, varies, whitener
from geochange.core.pixels import Floats
from geochange.core.points import Points
from geochange.core.radiometry import Radiometry
from geochange.core.trend import Trend

LEAST_WEIGHT = 1e-3  # so that a fit stays defined where no point is any good
_UNTEXTURED = 0.03  # what is left of the weight of a point whose dates share no texture
_TEXTURE_POWER = 3  # with which a tenth of the scene can outweigh the rest
_CALIBRATED = 0.07  # two calibrated dates agree to about this share of their level
_CALIBRATED_ODDS = 25.0  # how much likelier a point is to be unchanged if it agrees that well as it stands
_EQUALS = 0.015  # the best share of the points, which all count alike
_STEPS = 6  # more change nothing
_CORE = 0.4  # the share of the prior weight that sets the scale of each C-step
_CORE_REACH = 2.5  # how far one band may lie from the fit, as a multiple of the core's squared distance
LEAST_NOISE = 0.0005  # as a share of a band's deviation; identical dates have no noise at all


@dataclass(frozen=True, eq=False)
class Invariants:
    """How well each point agrees with the `radiometry`, from 0 to 1, and the `weights` that it was fitted with."""

    radiometry: Radiometry
    agreement: Doubles
    weights: Doubles


def texture_likeness(points: Points) -> Doubles:
    """The squared correlation of each patch's two dates. No gain, offset or trend changes it, and most events do.

    It is near 0 on open water, cloud and fill, which have no texture to keep and so cannot vouch for a fit.
    """
    shared, first, second = sums = np.zeros((3, points.patches.shape[2]))
    for band in zip(*np.split(points.patches, 2), strict=True):  # one at a time, to stay in the processor's cache
        before, after = map(_detail, band)
        sums += [np.einsum("np,np->p", *pair) for pair in ((before, after), (before, before), (after, after))]
    likeness: Doubles = (np.square(shared.clip(0)) / (first * second + TINY)).clip(max=1)
    return likeness


def _detail(patches: Floats) -> Floats:
    """One band's (neighbour, point) values about their means, in units of their usual spread."""
    detail: Floats = patches - patches.mean(axis=0)
    usual = np.sort(np.abs(detail).mean(axis=0))
    detail /= np.median(usual) + usual[-1] * LEAST_WEIGHT + TINY
    return detail


def prior_weights(points: Points, likeness: Doubles, eligible: Doubles) -> Doubles:
    """How likely each point is to be unchanged, before any fit: it keeps its texture, and its values as they stand."""
    before, after = np.split(points.means, 2)
    brightness = np.linalg.norm([before, after], axis=1).mean(axis=0) + TINY
    gap = np.linalg.norm(after - before, axis=0) / quantile(
        brightness, (np.sqrt(likeness) + _UNTEXTURED) * eligible, 0.5
    )
    as_calibrated = 1 + _CALIBRATED_ODDS * (3 if len(before) == 1 else 1) * np.exp(-np.square(gap / _CALIBRATED) / 2)
    weights: Doubles = np.square(likeness**_TEXTURE_POWER + _UNTEXTURED) * as_calibrated * eligible
    # The very best points are partly the luckiest, and a fit that rested on a handful would change with the sample.
    return weights.clip(max=float(np.quantile(weights[eligible > eligible.max() / 2], 1 - _EQUALS)))


def find_invariants(points: Points, prior: Doubles, *, gains: bool = True) -> Invariants:
    """The radiometry of the points that fit one best. Without `gains`, it only has offsets."""
    before, after = np.split(points.means, 2)
    # On flat ground a tilt is most of the later date's contrast, and would pass for a gain.
    weights, agreement, trend = prior, np.ones_like(prior), Trend.fitted(after - before, points.places, prior)
    for step in range(_STEPS):
        levelled = np.vstack([before, after - trend.at(points.places) if trend else after])
        radiometry = Radiometry.fitted(levelled, weights, gains=gains)
        residual = radiometry.residual()(points.means)
        # The first steps choose points without a trend, which could otherwise bridge changed and unchanged ground.
        # They end on one contour of a true trend, so it is then fitted with the prior weights once more.
        if step > 1:
            trend = Trend.fitted(residual / radiometry.gain[:, None], points.places, weights if step > 2 else prior)
            residual -= radiometry.gain[:, None] * trend.at(points.places) if trend else 0
        mean, covariance = moments(residual, weights)
        white = whitener(covariance + least_noise(before, weights)) @ (residual - mean[:, None])
        distance = np.einsum("bp,bp->p", white, white)
        agreement = below(distance, _CORE_REACH ** (len(white) ** -0.5) * quantile(distance, prior, _CORE) + TINY, 4)
        weights = prior * agreement
    return Invariants(replace(radiometry, trend=trend), agreement, weights)


def lost_pattern(values: Doubles, weights: Doubles) -> float:
    """sqrt(1 - r²) for the correlation r of the dates: 0 if only the sensor changed, and 1 if they are unrelated."""
    mean, covariance = moments(values, weights)
    variance, bands = np.diag(covariance), len(values) // 2
    correlation = np.diag(covariance, bands) / (np.sqrt(variance[:bands] * variance[bands:]) + TINY**2)
    telling = varies(mean, variance).reshape(2, -1).any(axis=0)  # a band that is blank on both dates has no pattern
    return float(np.sqrt(1 - np.clip(correlation @ telling / max(telling.sum(), 1), 0, 1) ** 2))


def least_noise(before: Doubles, weights: Doubles) -> Doubles:
    """The least covariance to believe of a residual in the units of `before`, which is (band, point)."""
    mean, covariance = moments(before, weights)
    variance = LEAST_NOISE**2 * (np.diag(covariance) + np.square(LEAST_NOISE * mean))
    return np.diag(np.where(variance > 0, variance, variance.max() or 1.0))
