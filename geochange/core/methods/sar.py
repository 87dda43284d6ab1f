"""The log-ratio of radar backscatter, with speckle averaged away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.ambiguity import refuse_if
from geochange.core.backscatter import SPECKLE_HALO, TO_DECIBELS, Backscatter
from geochange.core.difference import Difference
from geochange.core.filters import missing_as_nan, nan_as_zero
from geochange.core.invariants import LEAST_WEIGHT, find_invariants
from geochange.core.linear import TINY, Doubles, average, below, quantile
from geochange.core.magnitude import CALMEST, NOISE_UNITS, STRONGEST, Magnitude, fit_magnitude
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import Points
from geochange.core.radiometry import Radiometry
from geochange.core.recipe import SIGNS, Recipe
from geochange.core.surroundings import HALO, with_surroundings

# In decibels:
_BLACK = 0.5  # this close to the noise floor on both dates, a pixel is cut off, and shows no speckle
_QUIETEST = 2.0  # rain, growth and tillage move a field by about this
_CALIBRATION = 1.0  # two calibrations differ by about this
_FAR = 6.0  # and never by this
_PEAK_WIDTH = 0.8  # of the kernel that finds the peak of the ratio: about what is left of speckle
_DARKEST = 10  # under ordinary land, where water lies
# Ratios:
_PEAK_REACH = 3.0  # times the median distance from the peak: two deviations
_DARK_STRESS = 0.02  # how much more a change counts for each decibel that it ends, or starts, under ordinary land

_SCALE = replace(NOISE_UNITS, plain=4.0)  # radar sees few kinds of change, so more of its values can be fitted


@dataclass(frozen=True, eq=False)
class LogRatio(Difference):
    backscatter: Backscatter
    radiometry: Radiometry
    magnitude: Magnitude
    land: float

    def planes(self, pixels: Pixels) -> Floats:
        amplitude = self.backscatter.amplitude(pixels.values)
        if trend := self.radiometry.trend:
            amplitude[pixels.bands_before :] *= np.exp(trend.over(pixels) / -TO_DECIBELS)
        return missing_as_nan(amplitude, pixels.valid)

    def image(self, planes: Floats) -> tuple[Floats, None]:
        valid = nan_as_zero(planes)
        decibels = self.backscatter.despeckled(planes, valid)
        magnitude = self.magnitude.of(decibels)
        darker = np.minimum(*decibels.reshape(2, -1, *valid.shape).mean(axis=1))
        magnitude *= 1 + np.float32(_DARK_STRESS) * (np.float32(self.land) - darker).clip(-_DARKEST, _DARKEST)
        return missing_as_nan(with_surroundings(magnitude.clip(CALMEST, STRONGEST), valid, is_smooth=True), valid), None

    def delta(self, pixels: Pixels) -> Floats:
        return self.backscatter.delta(pixels)


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    assert recipe.sar
    backscatter = Backscatter.of(sample, recipe.sar)
    points = backscatter.points(sample)
    bands = points.bands_before
    ground = (points.values > TO_DECIBELS * np.log(backscatter.darkest) + _BLACK).any(axis=0) + LEAST_WEIGHT
    fitted = find_invariants(points, ground * _in_peak(points, ground), gains=False).radiometry
    refuse_if(abs(fitted.offset.mean()) > _FAR, recipe)
    agreement = _in_peak(fitted.detrended_points(points), ground)
    radiometry, facts = (fitted, fitted.facts()) if recipe.normalize else (Radiometry.none(bands), {})
    # A mean of several days averages their weather too.
    floor, sign = _QUIETEST**2 * np.mean(1 / np.array(recipe.views)) * np.eye(bands), SIGNS[recipe.direction]
    levelled = radiometry.detrended_points(points)
    magnitude = fit_magnitude(levelled, radiometry.residual(), floor, ground, agreement, by_cover=False, sign=sign)
    # The bands of radar tell its land cover only by darkness, which `LogRatio` weighs itself.
    magnitude = replace(magnitude, cover=Magnitude.plain(magnitude.residual).cover)
    land, halo = float(average(points.values.mean(axis=0), ground * agreement)), HALO + SPECKLE_HALO
    return LogRatio(backscatter, radiometry, magnitude, land, halo=halo, scale=_SCALE, facts=facts)


def _likeliest_offset(ratio: Doubles, weights: Doubles) -> float:
    """The mode of the ratio's density times a Cauchy prior. A flood can keep the ground's pattern, so of two peaks
    only the nearness to 0 dB tells which did not change.
    """
    levels, place = np.unique(np.round(4 * ratio) / 4, return_inverse=True)
    near = np.exp(-np.square((levels[:, None] - levels) / _PEAK_WIDTH) / 2) * np.bincount(place, weights)
    # The prior chooses the peak, and the data place it.
    return float(average(levels, near[np.argmax(near.sum(axis=1) / (1 + np.square(levels / _CALIBRATION)))]))


def _in_peak(points: Points, weights: Doubles) -> Doubles:
    """Which points lie in the peak of unchanged ground. Change spoils one side at most; the other gives its width."""
    before, after = np.split(points.values, 2)
    ratio = (after - before).mean(axis=0)
    away = ratio - _likeliest_offset(ratio, weights)
    width = min(quantile(np.abs(away), weights * (side * away >= 0) + TINY, 0.5) for side in (-1, 1))
    return below(np.abs(away), _PEAK_REACH * max(width, _PEAK_WIDTH / 2))
