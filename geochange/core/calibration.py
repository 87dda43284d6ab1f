"""Puts two optical dates into one unit, without taking an event for a change of unit.

An index needs a true zero and a score needs one gain, so a date is (stored - zero) * gain in all its bands. The gain is
measured on ground that kept its texture and its colour, which no gain alters. A zero cannot be measured so: smoke
alone was seen to move a fitted one by 0.15 of reflectance. It is therefore chosen from those that products store.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.colour import spectral_angle
from geochange.core.indices import position
from geochange.core.invariants import texture_likeness
from geochange.core.linear import TINY, Doubles, below, quantile, quantiles
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import Points
from geochange.core.radiometry import Radiometry
from geochange.errors import InputError

# A product's zero, its scale, and how much the misfit without it must at least be, as a multiple of the misfit with it.
_PRODUCTS = (
    (1000.0, 1e-4, 1.05),  # Sentinel-2 from baseline 04.00. Smoke can look like it.
    (0.1, 1.0, 1.05),  # the same, divided by 10,000
    (0.2 / 2.75e-5, 2.75e-5, 0.5),  # Landsat Collection 2, level 2. Nothing else lies so far above 0.
    (5000.0, 2e-5, 0.9),  # and level 1
)
_DARKEST = 0.02  # the quantile that stands for a date's darkest ground
_OVERSHOOT = 0.02  # how far under 0 haze correction leaves the reflectance of much dark ground
_LEAVES = 0.18  # the near infrared less the red of green ground, which no zero alters
_PALEST = 0.1  # the reflectance that such ground stays under in its darkest band
_BEST_GROUND = 0.3  # the share of the texture that judges a zero
# What counts in a misfit, beside the spectral angle of that ground:
_ODD_GAIN, _ODDEST = 0.2, 0.4  # the logarithm of the gain beside a power of ten, and the most of it without a zero
_DARK_GAP = 0.5  # the gap between the dates' darkest values, as a share of the brightest band
_SAME_COLOUR = 0.05  # a spectral angle
_SOME_GROUND = 0.004  # the mean weight of unchanged ground that is half believed. Chance gives a quarter of it.
_BRIGHTEST = 3.0  # no event brightens every band by this factor


@dataclass(frozen=True)
class Light:
    """How bright the later date is beside the earlier one, in a pair that is calibrated alike.

    The ground around the event has the `usual` ratio, give or take the share `leeway`. Inside the event, some band
    keeps the ratio `least`, and the near infrared stays under `most`.
    """

    usual: float
    leeway: float
    least: float
    most: float = math.inf


@dataclass(frozen=True)
class Calibration:
    """Each date loses its own of the `zeros`, and the later one is then multiplied by `gain`."""

    gain: float = 1.0
    zeros: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def fitted(cls, points: Points, names: Sequence[str], light: Light) -> Calibration:
        product = _shared_zero(points, names) or _in_one_product(points, names)
        values = product.of_means(points)
        ratio, support = _brightness(values, names, _texture(points))
        belief = 1 - float(below(np.asarray(support), _SOME_GROUND, 4))
        before, after = np.split(np.abs(np.median(values, axis=1)) + TINY, 2)
        if (after / before).max() < light.least or (after / before).min() > _BRIGHTEST:
            if belief < 0.5:
                raise unlike_dates(
                    f"The later date's values are about {np.median(after / before):.2g} times the earlier date's, and "
                    "no ground looks unchanged to match them on.",
                    "scale: 0.0001",
                )
            belief = 1.0
        # Powers of ten are exact. Of the rest, what the season and the event explain is kept.
        unusual = _beside_a_power_of_ten(ratio - math.log(light.usual))
        kept = math.log(light.usual) + unusual * float(below(np.asarray(abs(unusual)), light.leeway, 6))
        # With no such ground, only a brightness that the event cannot have is taken for a gain.
        was, now = (float(np.median(date)) for date in _yardstick(values, names))
        too_bright = math.log(max(now / (abs(was) + TINY) / light.most, 1))
        return replace(product, gain=product.gain * math.exp(belief * (kept - ratio) - (1 - belief) * too_bright))

    @classmethod
    def of_one_date(cls, points: Points, names: Sequence[str]) -> Calibration | None:
        """The zero and scale of a product that one date alone is stored as, if it is."""
        product = _in_one_product(points, names)
        return product if any(product.zeros) and not _shared_zero(points, names) else None

    @property
    def notes(self) -> tuple[str, ...]:
        dates = [name for name, zero in zip(("before", "after"), self.zeros, strict=True) if zero]
        if not dates:
            return ()
        return (
            f"The values of {' and '.join(dates)} seem to hold an undeclared offset of {max(self.zeros):.4g}, which "
            "was taken off. If that is wrong, give each date's scale and offset, and normalize: none.",
        )

    def apply(self, values: Floats) -> Floats:
        """In place, for (band, ...) values of both dates."""
        for date, zero, gain in zip(np.split(values, 2), self.zeros, (1, self.gain), strict=True):
            if zero:
                date -= np.float32(zero)
            if gain != 1:
                date *= np.float32(gain)
        return values

    def then(self, radiometry: Radiometry) -> Radiometry:
        """What one that was fitted to calibrated values does to the stored ones."""
        gain, (before, after) = radiometry.gain * self.gain, self.zeros
        return replace(radiometry, gain=gain, offset=radiometry.offset + before - gain * after)

    def of_means(self, points: Points) -> Doubles:
        return self.apply(points.means.astype(np.float32)).astype(np.float64)

    def of_points(self, points: Points) -> Points:
        return replace(points, patches=self.apply(points.patches.copy()))

    def of_pixels(self, pixels: Pixels) -> Pixels:
        return replace(pixels, values=self.apply(pixels.values.copy()))


def unlike_dates(cause: str, example: str) -> InputError:
    return InputError(
        f"{cause}\nA target needs both dates in one unit. Give each its own scale and offset, as in "
        f"after: {{path: FILE, {example}}}.\nIf they are calibrated alike, normalize: none compares them as they stand."
    )


def _yardstick(values: Doubles, names: Sequence[str]) -> list[Doubles]:
    """Each date's near infrared, which haze and drying move least."""
    return [date[position(names, "nir", "swir1") or 0] for date in np.split(values, 2)]


def _texture(points: Points) -> Doubles:
    return np.square(texture_likeness(points)) + TINY


def _brightness(values: Doubles, names: Sequence[str], texture: Doubles) -> tuple[float, float]:
    """The logarithm of after over before on unchanged ground, and that ground's mean weight."""
    before, after = _yardstick(values, names)
    angle, weights = spectral_angle(values, names), texture * (np.minimum(before, after) > 0) + TINY
    ratios = np.log((np.abs(after) + TINY) / (np.abs(before) + TINY))
    support = np.mean(weights * below(angle, _SAME_COLOUR, 4))
    return quantile(ratios, weights * below(angle, _SAME_COLOUR, 2), 0.5), float(support)


def _shared_zero(points: Points, names: Sequence[str]) -> Calibration | None:
    """A zero that both dates store. Leaves show it: they are dark in some band, and a desert need not be."""
    nir, red, dates = position(names, "nir"), position(names, "red"), np.split(points.means, 2)
    if nir is None or red is None or "blue" not in names:  # dry grass can be bright in every other band
        return None
    leaves = max(float(np.quantile(date[nir] - date[red], 1 - _DARKEST)) for date in dates)
    darkest = np.array([_darkest(date) for date in dates])
    for zero, scale, _ in _PRODUCTS:
        low, high = np.sort(darkest - zero) * scale
        if leaves * scale > _LEAVES and 0 <= low <= high < _PALEST:
            return Calibration(zeros=(zero, zero))
    return None


def _in_one_product(points: Points, names: Sequence[str]) -> Calibration:
    """The zeros with which the dates agree best, and the gain that the product's scale implies."""
    choices = {Calibration(): 1.0}
    for date, values in enumerate(np.split(points.means, 2)):
        darkest, middle = _darkest(values), quantiles(values.ravel(), 0.5)
        for zero, scale, doubt in _PRODUCTS:
            if (darkest - zero) * scale > -_OVERSHOOT and 0 < (middle - zero) * scale < 1:
                choices[Calibration(scale, (0.0, zero)) if date else Calibration(1 / scale, (zero, 0.0))] = doubt
    if len(choices) == 1:
        return Calibration()
    texture = _texture(points)

    def misfit(choice: Calibration) -> float:
        values = choice.of_means(points)
        ratio, _ = _brightness(values, names, texture)
        odd = _beside_a_power_of_ten(ratio)
        # A product's zero comes with its scale. Without one, any gain will do.
        if any(choice.zeros):
            odd, ratio = odd + odd**3, ratio - odd
        else:
            odd = min(abs(odd + odd**3), _ODDEST)
        before, after = np.split(values, 2)
        gap = (_darkest(after) / math.exp(ratio) - _darkest(before)) / (np.abs(np.median(before, axis=1)).max() + TINY)
        angle = quantile(spectral_angle(values, ()), texture, _BEST_GROUND)
        return choices[choice] * math.hypot(angle, _ODD_GAIN * odd, _DARK_GAP * gap)

    best = min(choices, key=misfit)
    if not any(best.zeros):
        return best
    ratio, _ = _brightness(best.of_means(points), names, texture)
    return replace(best, gain=best.gain * math.exp(_beside_a_power_of_ten(ratio) - ratio))


def _darkest(date: Doubles) -> float:
    return float(quantiles(date, _DARKEST).min())


def _beside_a_power_of_ten(logarithm: float) -> float:
    return math.remainder(logarithm, math.log(10))
