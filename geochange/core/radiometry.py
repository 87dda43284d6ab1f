"""Radiometric normalisation: a gain, an offset and a trend for each band bring the second date to the first."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from geochange.core.linear import Doubles, Linear, average, varies
from geochange.core.pixels import Floats, Pixels
from geochange.core.points import Points
from geochange.core.trend import Trend


@dataclass(frozen=True, eq=False)
class Radiometry:
    """On unchanged ground, `gain * (after - trend) + offset` equals before."""

    gain: Doubles
    offset: Doubles
    trend: Trend | None = None

    @classmethod
    def none(cls, bands: int) -> Radiometry:
        return cls(np.ones(bands), np.zeros(bands))

    @classmethod
    def fitted(cls, values: Doubles, weights: Doubles, *, gains: bool = True) -> Radiometry:
        """From weighted (band, point) values of both dates. As a ratio of deviations, a gain treats them alike."""
        mean = average(values, weights)
        variance = average(np.square(values - mean[:, None]), weights)
        has_gain = varies(mean, variance).reshape(2, -1).all(axis=0) & gains
        gain = np.sqrt(
            np.divide(variance[: has_gain.size], variance[has_gain.size :], out=np.ones(has_gain.size), where=has_gain)
        )
        before, after = np.split(mean, 2)
        return cls(gain, before - gain * after)

    def residual(self) -> Linear:
        """The map from the bands of both dates, without their trend, to after minus before."""
        return Linear(np.hstack([-np.eye(self.gain.size), np.diag(self.gain)]), self.offset)

    def normalised(self, values: Floats) -> Floats:
        """A copy of (band, ...) values of both dates, without their trend, in the units of before."""
        bands, spread = self.gain.size, (slice(None), *[None] * (values.ndim - 1))
        both = values.astype(np.float32)
        both[bands:] *= self.gain.astype(np.float32)[spread]
        both[bands:] += self.offset.astype(np.float32)[spread]
        return both

    def detrended(self, pixels: Pixels) -> Pixels:
        if not self.trend:
            return pixels
        return replace(
            pixels, values=np.concatenate([pixels.before, pixels.after - self.trend.over(pixels) * pixels.valid])
        )

    def detrended_points(self, points: Points) -> Points:
        if not self.trend:
            return points
        patches = points.patches.copy()
        patches[points.bands_before :] -= self.trend.at(points.places)[:, None]
        return replace(points, patches=patches)

    def delta(self, pixels: Pixels) -> Floats:
        """After minus before, in the units of before."""
        pixels, delta = self.detrended(pixels), np.empty(pixels.before.shape, np.float32)
        for band, out in enumerate(delta):  # one at a time, to stay in the processor's cache
            out[:] = pixels.after[band]
            out *= np.float32(self.gain[band])
            out += np.float32(self.offset[band])
            out -= pixels.before[band].astype(np.float32, copy=False)
        return delta

    def facts(self) -> dict[str, list[float] | bool]:
        return {"gain": self.gain.tolist(), "offset": self.offset.tolist(), "trend": self.trend is not None}
