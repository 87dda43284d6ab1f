"""What all targets share: a physical score, put on the scale of a magnitude so that the same fit can follow.

    z = 1 + (score - level) / unit

The dates are put into one unit only as far as no event explains their difference, so a clip that lies wholly inside
an event is mapped. `level` is the commonest score, but only within the bounds that season and haze explain.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from geochange.core import optical, surroundings
from geochange.core.backscatter import SPECKLE_HALO, TO_DECIBELS, Backscatter
from geochange.core.calibration import Calibration, Light
from geochange.core.clouds import SNOW, Clouds
from geochange.core.difference import Difference
from geochange.core.filters import missing_as_nan, nan_as_zero
from geochange.core.magnitude import CALMEST, NOISE_UNITS, STRONGEST
from geochange.core.pixels import Bytes, Flags, Floats, Pixels
from geochange.core.points import Points, draw_points
from geochange.core.recipe import Recipe
from geochange.core.survey import survey
from geochange.core.targets.radar_offset import radar_offset

DRY_LAND = 0.7  # the quantile of the earlier date that stands for it
_PEAK_WIDTH = 0.15  # of the kernel that finds the commonest score, in units
_ONE_KIND = replace(NOISE_UNITS, plain=2 * STRONGEST)  # no other kind of change can hide it, so all values are fitted


def commonest(values: Floats, bounds: tuple[float, float], width: float) -> float:
    """The peak, within `bounds`, of the values' density under a Gaussian kernel of that `width`."""
    levels = np.linspace(*bounds, 41)
    near = np.exp(-np.square((values[:, None] - levels) / width) / 2)
    # The trace at 0 decides only where no ground comes near the bounds. Of two rival peaks, neither wins outright.
    density = near.sum(axis=0) + 1e-3 * (len(values) + 1) * np.exp(-np.square(levels / width) / 2)
    return float(np.average(levels, weights=(density / density.max()) ** 8))


@dataclass(frozen=True, eq=False)
class Score(ABC):
    """How much each pixel looks like the event. Unchanged ground lies within `drift`, and `unit` is a mild event."""

    unit: ClassVar[float]
    drift: ClassVar[tuple[float, float]]

    @abstractmethod
    def __call__(self, before: Floats, after: Floats) -> Floats:
        """For each date's (band, ...) values: as they are stored, or decibels of radar."""

    def magnitude(self, values: Floats, level: float) -> Floats:
        with np.errstate(all="ignore"):
            score = self(*np.split(values, 2))
            score *= np.float32(1 / self.unit)
            score += np.float32(1 - level / self.unit)
        return np.fmin(np.fmax(score, CALMEST, out=score), STRONGEST, out=score)  # an undefined score is calm

    def level(self, points: Points) -> float:
        with np.errstate(all="ignore"):
            scores = np.nan_to_num(self(*np.split(points.means.astype(np.float32), 2)))
        return commonest(scores, self.drift, _PEAK_WIDTH * self.unit)


class OpticalScore(Score):
    def shows_through(self, pixels: Pixels, magnitude: Floats) -> Flags | None:
        """The pixels that look like the event as no cloud or shadow can, and so are seen."""
        return None

    @abstractmethod
    def index(self, date: Floats) -> Floats:
        """The index whose change is the target's delta. NaN where it is undefined."""


def calibrated(sample: Sequence[Pixels], recipe: Recipe, light: Light) -> tuple[Points, Calibration]:
    """Points of an optical pair in one unit, and what put them there."""
    points = draw_points(sample)
    calibration = Calibration.fitted(points, recipe.bands, light) if recipe.normalize else Calibration()
    return calibration.of_points(points), calibration


@dataclass(frozen=True, eq=False)
class OpticalEvent(Difference):
    score: OpticalScore
    level: float
    clouds: Clouds | None
    calibration: Calibration

    @classmethod
    def fitted(cls, score: OpticalScore, points: Points, calibration: Calibration, recipe: Recipe) -> Self:
        """`points` have been through the `calibration`."""
        clouds = survey(points, recipe).clouds if recipe.find_clouds else None
        level = score.level(points) if recipe.normalize else 0.0
        facts = {"level": level, "later_gain": calibration.gain, "zeros": list(calibration.zeros)}
        return cls(
            score, level, clouds, calibration, halo=optical.HALO, scale=_ONE_KIND, facts=facts, notes=calibration.notes
        )

    def planes(self, pixels: Pixels) -> Floats:
        magnitude = self.score.magnitude(self.calibration.apply(pixels.values), self.level)
        if not self.clouds:
            return missing_as_nan(magnitude[None], pixels.valid)
        flags = self.clouds.flags(pixels.values)
        if (is_seen := self.score.shows_through(pixels, magnitude)) is not None:
            flags[is_seen] &= SNOW
        return missing_as_nan(np.stack([magnitude, flags]), pixels.valid)

    def image(self, planes: Floats) -> tuple[Floats, Bytes | None]:
        return optical.optical_image(planes, bool(self.clouds))

    def delta(self, pixels: Pixels) -> Floats:
        pixels = self.calibration.of_pixels(pixels)
        return missing_as_nan(self.score.index(pixels.after) - self.score.index(pixels.before), pixels.valid)[None]


@dataclass(frozen=True, eq=False)
class RadarEvent(Difference):
    """`land` is the backscatter of dry land in decibels, as a mean of the polarisations. The score is made from it.

    The later date gains `offset` decibels, except in delta.
    """

    score: Score
    level: float
    backscatter: Backscatter
    land: float
    offset: float

    @classmethod
    def fitted(
        cls, score_for: Callable[[float], Score], least_fall: float, sample: Sequence[Pixels], recipe: Recipe
    ) -> Self:
        """The event lowers the backscatter by `least_fall` decibels or more."""
        assert recipe.sar
        backscatter = Backscatter.of(sample, recipe.sar)
        points = backscatter.points(sample)
        offset = radar_offset(points, least_fall, recipe.sar) if recipe.normalize else 0.0
        points = Calibration(zeros=(0.0, -offset)).of_points(points)
        land = float(np.quantile(points.values[: points.bands_before].mean(axis=0), DRY_LAND))
        score = score_for(land)
        level, halo = score.level(points) if recipe.normalize else 0.0, surroundings.HALO + SPECKLE_HALO
        facts = {"level": level, "later_offset": offset}
        return cls(score, level, backscatter, land, offset, halo=halo, scale=_ONE_KIND, facts=facts)

    def planes(self, pixels: Pixels) -> Floats:
        return missing_as_nan(self.amplitudes(pixels), pixels.valid)

    def amplitudes(self, pixels: Pixels) -> Floats:
        return Calibration(float(np.exp(self.offset / TO_DECIBELS))).apply(self.backscatter.amplitude(pixels.values))

    def image(self, planes: Floats) -> tuple[Floats, None]:
        valid = nan_as_zero(planes)
        magnitude = self.magnitude(planes, valid)
        return missing_as_nan(
            surroundings.with_surroundings(magnitude, valid, likeness=None, is_smooth=True), valid
        ), None

    def magnitude(self, amplitudes: Floats, valid: Flags) -> Floats:
        return self.score.magnitude(self.backscatter.despeckled(amplitudes, valid), self.level)

    def delta(self, pixels: Pixels) -> Floats:
        return self.backscatter.delta(pixels)
