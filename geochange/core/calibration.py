"""Fit a `Strength` to a sample: map it roughly, learn from that map what is calm and what changed, and repeat."""

from dataclasses import replace

import numpy as np

from geochange.core.classes import fit_prominent, prominence, separation
from geochange.core.ground import contrast, is_minority, least_noise
from geochange.core.histogram import Histogram
from geochange.core.linear import Linear, moments, regression, whitener
from geochange.core.mixture import Mixture
from geochange.core.pixels import Flags
from geochange.core.points import Doubles, Points, band_groups
from geochange.core.recipe import SIGNS, Direction
from geochange.core.strength import Strength

_ROUNDS = 2
_WIDE_CHANGE = 0.2  # a share of the points
_SHRINK = 0.01
_TREND_RIDGE = 0.01
_COVER_RIDGE = 0.03
_LEAN = 0.35
_OTHER_AXES = 0.15  # the weight left to an axis along which nothing changed
_FAINT = (0.2, 0.5)  # the prominence over which leaning fades in: noise has no direction worth following
_PLAIN = (6.0, 9.0)  # the separation over which it fades out: plain change needs no help that could hide another kind
_LEAST_USUAL = 0.7  # where stable ground is identical on both dates


def calibrate(
    points: Points,
    stable: Flags,
    residual: Linear,
    direction: Direction = "both",
    *,
    trend: Doubles | None = None,
    noise: float = 0.0,
) -> Strength:
    """The strength of a `residual`, whose deviation is at least `noise`.

    What the band combinations in `trend` predict of the residual on calm ground is not change.
    """
    values = points.values
    floor = np.diag(least_noise(residual, contrast(values)) + noise**2)
    core = values.compress(stable, axis=1)

    def plain(calm: Flags) -> Strength:
        left = residual
        if trend is not None:
            known = values.compress(calm, axis=1)
            left -= regression(residual(known), known, trend, _TREND_RIDGE)
        white = whitener(moments(left(core))[1] + floor, _SHRINK)
        return Strength.plain(left.then(white / np.sqrt(len(white))))

    strength = plain(stable)
    for _ in range(_ROUNDS):
        changed = first_map(strength, points)[0]
        # Where most has changed, the lower class holds the milder change too.
        calm = stable if is_minority(stable) and changed.mean() > _WIDE_CHANGE else ~changed
        strength = plain(calm)
        strength = replace(strength, cover=_cover(points, _local(strength, points), calm))
        if direction == "both":
            strength = _leaning(strength, points)
    return replace(_in_noise_units(strength, core), sign=SIGNS[direction])


def first_map(strength: Strength, points: Points) -> tuple[Flags, Mixture]:
    """Which points changed, by a quick fit."""
    local = _local(strength, points)
    levels, counts = np.unique(np.round(local * 32) / 32, return_counts=True)
    mixture = fit_prominent(Histogram(levels, counts), strength.bands, max_iter=40, tol=1e-4)
    return local > (np.inf if mixture.threshold is None else max(mixture.threshold, local.min())), mixture


def _local(strength: Strength, points: Points) -> Doubles:
    """Each point's strength, averaged with its neighbours'."""
    mean: Doubles = strength.of(points.patches).mean(axis=0, dtype=np.float64)
    return mean


def _cover(points: Points, local: Doubles, calm: Flags) -> Linear:
    """The relative strength that calm ground of a pixel's colour usually has, from each date alone."""
    relative = local[calm] / local[calm].mean()
    values = points.values.compress(calm, axis=1)
    dates = [band_groups(len(date)) @ date for date in np.split(np.eye(len(values)), [points.bands_before])]
    return Linear.stacked(*(regression(relative[None], values, date, _COVER_RIDGE) for date in dates))


def _leaning(strength: Strength, points: Points) -> Strength:
    """Favour the axes, and the way along them, in which the changed points lie."""
    changed, mixture = first_map(strength, points)
    weight = float(np.interp(prominence(mixture, strength.bands), _FAINT, [0, 1]))
    weight *= float(np.interp(separation(mixture), _PLAIN, [1, 0]))
    if not weight or changed.sum() <= 10:
        return strength
    values = points.values.compress(changed, axis=1)
    white = strength.residual(values)
    length = np.linalg.norm(white, axis=0) + 1e-30
    white *= np.minimum(1, np.quantile(length, 0.9) / length)  # so that a few outliers cannot set the axes
    energy, axes = np.linalg.eigh(white @ white.T)
    favour = (_OTHER_AXES + energy / (energy[-1] + 1e-30)) / (_OTHER_AXES + 1)
    residual = strength.residual.then((axes * favour ** (weight / 2)).T)
    white = residual(values)
    heading = (white / (np.linalg.norm(white, axis=0) + 1e-30)).mean(axis=1)
    return replace(strength, residual=residual, lean=residual.then(weight * _LEAN * heading[None]))


def _in_noise_units(strength: Strength, core: Doubles) -> Strength:
    residual = strength.residual
    # Without normalising, the residual of stable ground is not noise alone until it is centred.
    centred = residual - Linear(residual.weights * 0, residual(core).mean(axis=1))
    usual = max(float(np.sqrt(np.linalg.norm(centred(core), axis=0)).mean()), _LEAST_USUAL)
    return replace(strength, residual=residual * usual**-2, lean=strength.lean * usual**-2)
