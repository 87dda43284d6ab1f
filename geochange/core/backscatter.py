"""Radar backscatter in any of its units, as amplitude or as decibels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from geochange.core.filters import Smoother, missing_as_nan, reach
from geochange.core.pixels import Flags, Floats, Pixels
from geochange.core.points import Points, draw_points
from geochange.core.recipe import SarUnit
from geochange.errors import InputError

_SPECKLE_SIGMA = 1.1  # pixels; it gives about 15 looks, and keeps a dyke or a road
SPECKLE_HALO = reach(_SPECKLE_SIGMA)
SPECKLE_REACH = 2  # pixels; the 5 x 5 vote that a label from radar needs
TO_DECIBELS = np.float32(20 / np.log(10))
_NOISE_FLOOR = 0.06  # the amplitude of the sensor's own noise, as a share of that of bright land
_SEA = 0.15  # the share of the brightest ground's amplitude that calm water stays under
_LOUDEST = 100.0  # decibels; even uncalibrated 16-bit amplitude stays below this


@dataclass(frozen=True)
class Backscatter:
    """How to read the values. Amplitudes under `darkest`, such as 0, are lost in the sensor's noise."""

    unit: SarUnit
    darkest: float = 0.0

    @classmethod
    def of(cls, sample: Sequence[Pixels], unit: SarUnit) -> Backscatter:
        values = draw_points(sample).patches[:, 0]
        _refuse_wrong_unit(values, unit)
        amplitude = cls(unit).amplitude(values)
        bright = min((_bright_land(band[band > 0]) for band in amplitude if band.any()), default=1.0)
        return cls(unit, _NOISE_FLOOR * bright)

    def amplitude(self, values: Floats) -> Floats:
        if self.unit == "db":
            exponent: Floats = (values / TO_DECIBELS).clip(-60, 60)
            return np.exp(exponent, out=exponent)
        positive = values.clip(0, None)  # removing thermal noise leaves some power below 0
        return np.sqrt(positive, out=positive) if self.unit == "power" else positive

    def decibels(self, pixels: Pixels) -> Pixels:
        """Each pixel as it was measured. Only those with no signal at all are raised to the noise floor."""
        amplitude = self.amplitude(pixels.values)
        return replace(
            pixels, values=TO_DECIBELS * np.log(np.where(amplitude > 0, amplitude, np.float32(self.darkest)))
        )

    def delta(self, pixels: Pixels) -> Floats:
        decibels = self.decibels(pixels)
        return missing_as_nan(decibels.after - decibels.before, pixels.valid)

    def despeckled(self, amplitude: Floats, valid: Flags) -> Floats:
        """Decibels of the local mean amplitude, in place. A mean of logarithms would sink with dark speckle."""
        smoother = Smoother(valid)
        for band in amplitude:
            np.log(np.square(smoother.gaussian(band, _SPECKLE_SIGMA)) + np.float32(self.darkest**2), out=band)
        amplitude *= TO_DECIBELS / 2
        return amplitude

    def points(self, sample: Sequence[Pixels]) -> Points:
        """In despeckled decibels."""
        return draw_points([replace(w, values=self.despeckled(self.amplitude(w.values), w.valid)) for w in sample])


def _bright_land(amplitude: Floats) -> float:
    """However much of the scene is sea, which lies far under the brightest ground."""
    return float(np.quantile(amplitude[amplitude >= _SEA * np.quantile(amplitude, 0.99)], 0.9))


def _refuse_wrong_unit(values: Floats, unit: SarUnit) -> None:
    """`values` are (band, point). A file does not say its unit, but its values rule some out."""
    negative = (values < 0).mean(axis=1)
    before, after = (date.mean() for date in np.split(negative, 2))
    is_linear = np.quantile(np.split(values, 2)[int(before > after)], 0.9) < 1 or unit != "db"
    if max(before, after) > 0.6 and min(before, after) < 0.2 and is_linear:
        first, second = ("earlier", "later") if before > after else ("later", "earlier")
        raise InputError(
            f"The {first} date is in decibels, and the {second} one in power or amplitude.\n"
            "Convert one of them, so that both have one unit: decibels are 10 log10(power), or 20 log10(amplitude)."
        )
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
