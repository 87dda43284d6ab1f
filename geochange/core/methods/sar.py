"""The log-ratio of radar backscatter, with speckle averaged away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.ambiguity import refuse_if
from geochange.core.backscatter import SPECKLE_HALO, TO_DECIBELS, Backscatter
from geochange.core.difference import Difference
from geochange.core.filters import missing_as_nan, nan_as_zero
from geochange.core.invariants import LEAST_WEIGHT
from geochange.core.linear import TINY, Doubles, average, below, quantile
from geochange.core.magnitude import CALMEST, NOISE_UNITS, ONE_BAND, STRONGEST, Magnitude
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import Points
from geochange.core.radiometry import Radiometry
from geochange.core.recipe import SIGNS, Recipe
from geochange.core.surroundings import HALO, with_surroundings
from geochange.core.trend import Trend

# In decibels:
_BLACK = 0.5  # this close to the noise floor on both dates, a pixel is cut off, and shows no speckle
_QUIETEST = 2.6  # rain, growth and tillage move a field by about this
_CALIBRATION = 1.4  # two calibrations differ by about this
_FAR = 6.0  # and never by this
_PEAK_WIDTH = 0.6  # of the kernel that finds the peak of the ratio: about what is left of speckle
_DARKEST = 10  # under ordinary land, where water lies
# Ratios:
_TYPICAL = 0.28  # the share of the noise that is a magnitude of 1
_UNUSUAL = 0.015  # what the magnitude gains for each decibel by which the ground left the ordinary
_STAYED_DARK = 0.055  # and what it loses for each by which both dates are dark
_LIKENESS = 0.85  # once despeckled, unchanged ground keeps most of its texture
_SPECKLE = 2.0  # speckle has long tails, so its deviation counts for more than that of fields

# Radar has no colour to tell a wetter field by, so change must stand further out. It sees few kinds of change, so
# more of its values can be fitted.
_SCALE = replace(NOISE_UNITS, gap=0.86, plain=4.0)


@dataclass(frozen=True, eq=False)
class LogRatio(Difference):
    """`land` is the backscatter of unchanged ground, in decibels."""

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
        magnitude *= _stress(np.float32(self.land) - decibels.reshape(2, -1, *valid.shape).mean(axis=1))
        magnitude.clip(CALMEST, STRONGEST, out=magnitude)
        return missing_as_nan(with_surroundings(magnitude, valid, likeness=_LIKENESS, is_smooth=True), valid), None

    def delta(self, pixels: Pixels) -> Floats:
        return self.backscatter.delta(pixels)


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    assert recipe.sar
    backscatter = Backscatter.of(sample, recipe.sar)
    points = backscatter.points(sample)
    bands = points.bands_before
    ground = (points.values > TO_DECIBELS * np.log(backscatter.darkest) + _BLACK).any(axis=0) + LEAST_WEIGHT
    fitted, unchanged, speckle = _calibration(points, ground)
    refuse_if(abs(fitted.offset.mean()) > _FAR, recipe)
    radiometry, facts = (fitted, fitted.facts()) if recipe.normalize else (Radiometry.none(bands), {})
    levelled, ratio, sign = radiometry.detrended_points(points), radiometry.residual(), SIGNS[recipe.direction]
    # A mean of several days averages their weather too.
    variance = (_SPECKLE * speckle) ** 2 + _QUIETEST**2 * np.mean(1 / np.array(recipe.views))
    plain = Magnitude.plain(ratio * (1 / (_TYPICAL * np.sqrt(bands * variance))), ONE_BAND)
    magnitude = plain.directed(levelled, ground, sign)
    land, halo = float(average(points.values.mean(axis=0), unchanged)), HALO + SPECKLE_HALO
    return LogRatio(backscatter, radiometry, magnitude, land, halo=halo, scale=_SCALE, facts=facts)


def _stress(darkness: Floats) -> Floats:
    """The factor on the magnitude, from how many decibels each date lies under ordinary land."""
    before, after = darkness.clip(-_DARKEST, _DARKEST, out=darkness)
    # A flood comes and goes in the dark, and ground that left the ordinary says more than ground that came back to it.
    unusual = np.maximum(before, after) + np.abs(after) - np.abs(before)
    stayed_dark = (np.minimum(before, after) - _QUIETEST).clip(0)  # a lake, whatever the wind does to it
    factor: Floats = 1 + _UNUSUAL * unusual - _STAYED_DARK * stayed_dark
    return factor


def _likeliest_offset(ratio: Doubles, weights: Doubles) -> float:
    """The mode of the ratio's density times a Cauchy prior. A flood can keep the ground's pattern, so of two peaks
    only the nearness to 0 dB tells which did not change.
    """
    levels, place = np.unique(np.round(4 * ratio) / 4, return_inverse=True)
    near = np.exp(-np.square((levels[:, None] - levels) / _PEAK_WIDTH) / 2) * np.bincount(place, weights)
    # The prior chooses the peak, and the data place it.
    peak = levels[np.argmax(near.sum(axis=1) / (1 + np.square(levels / _CALIBRATION)))]
    for _ in range(2):
        peak = average(levels, near[np.argmin(np.abs(levels - peak))])
    return float(peak)


def _calibration(points: Points, ground: Doubles) -> tuple[Radiometry, Doubles, float]:
    """The offset and any trend of the ratio's peak, the weights of the points that lie in it, and its deviation."""
    before, after = np.split(points.values, 2)
    unchanged, trend = ground, None
    for step in range(3):
        trend = Trend.fitted(after - before, points.places, unchanged) if step else None
        ratio = after - before - (trend.at(points.places) if trend else 0)
        offset = np.array([_likeliest_offset(band, ground) for band in ratio])
        away = (ratio - offset[:, None]).mean(axis=0)
        # Change spoils one side of the peak at most, and the other gives its width.
        deviation = 1.48 * min(quantile(np.abs(away), ground * (side * away >= 0) + TINY, 0.5) for side in (-1, 1))
        unchanged = ground * below(np.abs(away), 2 * max(deviation, _PEAK_WIDTH))
    return Radiometry(np.ones_like(offset), -offset, trend), unchanged, deviation
