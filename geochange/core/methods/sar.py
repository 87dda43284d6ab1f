"""The log-ratio of radar backscatter, with speckle averaged away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.comparison import Comparison, compare
from geochange.core.difference import Difference
from geochange.core.filters import Smoother, missing_as_nan, nan_as_zero, reach
from geochange.core.pixels import Flags, Floats, Pixels
from geochange.core.points import Doubles, draw_points
from geochange.core.radiometry import Radiometry
from geochange.core.recipe import Recipe, SarUnit
from geochange.core.strength import HALO
from geochange.errors import InputError

_SPECKLE_SIGMA = 1.1
_DARK = 0.02  # the least amplitude believed, as a share of the median
# In decibels:
_BLACK = 0.5  # this close to the darkest value, a pixel is cut off
_QUIETEST = 0.7  # no sensor repeats a measurement better
_NEAR = 1.0  # two calibrations differ by about this
_FAR = 6.0  # and never by this
_LOUDEST = 100.0  # even uncalibrated 16-bit amplitude stays below this
_TO_DECIBELS = np.float32(20 / np.log(10))


@dataclass(frozen=True)
class Backscatter:
    """How to read the values. Amplitudes under `darkest`, such as 0, count as that."""

    unit: SarUnit
    darkest: float = 0.0

    @classmethod
    def of(cls, sample: Sequence[Pixels], unit: SarUnit) -> Backscatter:
        values = draw_points(sample).values.astype(np.float32)
        _refuse_wrong_unit(values, unit)
        amplitude = cls(unit).amplitude(values)
        level = min((float(np.median(band[band > 0])) for band in amplitude if band.any()), default=1.0)
        return cls(unit, _DARK * level)

    def amplitude(self, values: Floats) -> Floats:
        if self.unit == "db":
            exponent: Floats = (values / _TO_DECIBELS).clip(-60, 60)
            return np.exp(exponent, out=exponent)
        positive = values.clip(0, None)  # removing thermal noise leaves some power below 0
        return np.sqrt(positive, out=positive) if self.unit == "power" else positive

    def decibels(self, pixels: Pixels) -> Pixels:
        """Each pixel alone."""
        return replace(pixels, values=self._log(self.amplitude(pixels.values)))

    def despeckled(self, pixels: Pixels) -> Pixels:
        return replace(pixels, values=self.smoothed(self.amplitude(pixels.values), pixels.valid))

    def smoothed(self, bands: Floats, valid: Flags) -> Floats:
        """Decibels of the local mean amplitude. A mean of logarithms would be dragged down by dark speckle."""
        smoother = Smoother(valid)
        for band in bands:
            band[:] = self._log(smoother.gaussian(band, _SPECKLE_SIGMA))
        return bands

    def _log(self, amplitude: Floats) -> Floats:
        np.log(amplitude.clip(self.darkest, None, out=amplitude), out=amplitude)
        amplitude *= _TO_DECIBELS
        return amplitude


@dataclass(frozen=True, eq=False)
class LogRatio(Difference):
    backscatter: Backscatter
    comparison: Comparison

    def planes(self, pixels: Pixels) -> Floats:
        return missing_as_nan(self.backscatter.amplitude(pixels.values), pixels.valid)

    def image(self, planes: Floats) -> tuple[Floats, None]:
        valid, strength = nan_as_zero(planes), self.comparison.strength
        despeckled = Pixels(self.backscatter.smoothed(planes, valid), valid, len(planes) // 2)
        return strength.image(strength.planes(despeckled), despeckled=True), None

    def delta(self, pixels: Pixels) -> Floats:
        return self.comparison.delta(self.backscatter.decibels(pixels))


def learn(sample: Sequence[Pixels], recipe: Recipe) -> Difference:
    assert recipe.sar
    backscatter = Backscatter.of(sample, recipe.sar)
    points = draw_points(_unclipped([backscatter.despeckled(window) for window in sample]))
    ratio = points.after - points.before
    centre, spread = _peak(ratio.mean(axis=0))
    away = np.abs(ratio.mean(axis=0) - centre)
    stable, offset = away <= 2.2 * spread, -ratio[:, away <= spread].mean(axis=1)
    radiometry = Radiometry(np.ones(offset.size), offset)
    doubt = float(abs(offset.mean()) / _FAR)
    comparison = compare(points, stable, radiometry, recipe, doubt=doubt, noise=_QUIETEST)
    return LogRatio(backscatter, comparison, halo=HALO + reach(_SPECKLE_SIGMA), **comparison.traits())


def _refuse_wrong_unit(values: Floats, unit: SarUnit) -> None:
    """`values` are (band, point). A file does not say its unit, but its values rule some out."""
    negative = (values < 0).mean(axis=1)
    if unit != "db":
        if negative.max() > 0.4:
            raise InputError(
                f"The radar values are largely negative, which {unit} cannot be. For decibels, use --sar db."
            )
        return
    typical, high = np.quantile(np.abs(values), [0.5, 0.99], axis=1)
    if high.max() > _LOUDEST:
        raise InputError(
            f"The radar values reach {high.max():.4g}, which decibels do not. "
            "Use --sar amplitude or --sar power, or give the scale that turns them into decibels."
        )
    if ((typical < 1) & (negative < 0.2)).any():
        raise InputError(
            "The radar values lie mostly from 0 to 1, which decibels do not. Use --sar power or amplitude."
        )


def _unclipped(windows: list[Pixels]) -> list[Pixels]:
    """Water that is cut off at black on both dates shows no speckle, and would make all land look restless."""
    darkest = [window.values.min(axis=(1, 2), initial=np.inf, where=window.valid, keepdims=True) for window in windows]
    black = np.min(darkest, axis=0) + _BLACK
    kept = [replace(window, valid=window.valid & (window.values > black).any(axis=0)) for window in windows]
    return kept if any(window.valid.any() for window in kept) else windows


def _peak(ratio: Doubles) -> tuple[float, float]:
    """The centre and deviation of the ratio on stable ground.

    A flood keeps the ground's pattern, so of two peaks only the nearness to 0 dB tells which did not change.
    """
    ordered = np.sort(ratio)
    part = ordered.size // 8
    low, high = ordered[: ordered.size - part], ordered[part:]
    centre = float(((low + high) / 2)[np.argmin((high - low + 0.01) * (np.abs(low + high) / 2 + _NEAR))])
    for _ in range(4):
        # Change spoils one side of the peak at most, so the narrower side gives its width.
        sides = [np.abs(side - centre) for side in np.split(ordered, [np.searchsorted(ordered, centre)]) if side.size]
        spread = max(min(float(np.median(side)) for side in sides) / 0.6745, _QUIETEST)
        centre = float(ordered[np.abs(ordered - centre) <= spread].mean())
    return centre, spread
