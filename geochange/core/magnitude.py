"""How far a pixel moved, in units of the noise on unchanged ground: the Mahalanobis magnitude of its residual.

    z = sqrt(|r| + max(h . r, 0)) / s

`r` is the whitened residual, `h` the directional weighting and `s` the noise of the pixel's land cover. The square root
makes noise nearly Gaussian, with a mean of about 1.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from geochange.core.classes import Scale
from geochange.core.linear import TINY, Doubles, Linear, average, below, moments, regression, shares, whitener
from geochange.core.pixels import Floats
from geochange.core.points import Points

CALMEST, STRONGEST = 0.65, 4.5  # the range of z: a calm sea must not become a class of its own, nor a saturated pixel
# Its surroundings lift a calm pixel a little over its least value.
NOISE_UNITS = Scale(floor=CALMEST + 0.1, noise=1.0, gap=0.66, plain=2.8)
# The season is already in the noise of a change vector.
COLOUR_UNITS = replace(NOISE_UNITS, gap=0.63, plain=2.6, drift=0)
# One band cannot tell a wetter field from a changed one by its colour.
ONE_BAND_UNITS = replace(NOISE_UNITS, gap=0.9, drift=0)
_UNCHANGED = 1.4  # up to this z, a point joins the second estimate of the noise
_CHANGED = 1.5  # from this z, a point tells the direction of change
_RESTLESS = 2.05  # up to this z, a point tells the noise of its land cover
_SEASONAL = 3.0  # up to this z, land may have moved with the season
_COVER_NOISE = (1.0, 1.8)  # the least and the most that a land cover divides by
_RIDGE = 0.005  # keeps both regressions defined where bands repeat each other
_DIRECTION_WEIGHT = 0.6  # the most that the scene's main kind of change gains
_SOME_CHANGE = 0.02  # the share of changed points at which the directional weighting has half its effect
_LEAST_USUAL = 0.7  # noise that is weaker than the least believed is not scaled all the way up
ONE_BAND = 1 / 3  # the power for one band, whose noise scatters more widely than the length of several
_MOST_BANDS = 32


@dataclass(frozen=True, eq=False)
class Magnitude:
    """Linear maps of a pixel's values: `residual` gives r, and `cover` s as each date tells it. `heading` is h.

    With a `sign`, only a residual of that sign counts.
    """

    residual: Linear
    heading: Doubles
    cover: Linear
    power: float
    sign: int = 0

    @classmethod
    def plain(cls, residual: Linear, power: float) -> Magnitude:
        """With every direction alike, and the same noise on every cover."""
        rows, bands = residual.weights.shape
        return cls(residual, np.zeros(rows), Linear(np.zeros((2, bands)), np.ones(2)), power)

    def scaled(self, factor: float) -> Magnitude:
        """A plain magnitude whose z is `factor` times this one's."""
        return Magnitude.plain(self.residual * factor ** (1 / self.power), self.power)

    def directed(self, points: Points, ground: Doubles, sign: int) -> Magnitude:
        """h is the mean direction of the changed points, so it is short where they disagree, and shorter where few."""
        white, changed = self.residual(points.means), ground * (1 - below(self.about(points), _CHANGED))
        heading = (
            white / (np.linalg.norm(white, axis=0) + TINY) @ changed / (changed.sum() + _SOME_CHANGE * ground.sum())
        )
        return replace(self, heading=_DIRECTION_WEIGHT * heading, sign=sign)

    @cached_property
    def _rows(self) -> Linear:
        """r is turned so that its first axis lies along h, which spares h . r a row of its own."""
        axes, _ = np.linalg.qr(self.heading[:, None], "complete")
        turned = self.residual.then(axes.T * (-1 if axes[:, 0] @ self.heading < 0 else 1))
        signed = [self.residual.then(np.full((1, len(axes)), self.sign))] if self.sign else []
        return Linear.stacked(turned, self.cover, *signed)

    def of(self, values: Floats) -> Floats:
        """z of each pixel alone, not yet held to its range, for values of shape (band, ...)."""
        z: Floats = self.planes(values)[0]
        return z

    def planes(self, values: Floats, others: Linear | None = None, spare: int = 0) -> Floats:
        """z, then the rows of `others`, which cost little in the same pass, then `spare` planes left to fill."""
        own = len(self._rows.constant)
        rows = Linear.stacked(self._rows, others) if others else self._rows
        filled = 1 + len(rows.constant) - own
        planes = np.empty((filled + spare, values[0].size), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for run, mapped in rows.in_runs(values):
                self._combine(mapped[:own], planes[0, run])
                planes[1:filled, run] = mapped[own:]
        cv2.patchNaNs(planes[0], STRONGEST)  # values so large that they overflowed
        return planes.reshape(-1, *values.shape[1:])

    def _combine(self, mapped: Floats, out: Floats) -> None:
        residual, (cover, later_cover, *signed) = mapped[: self.heading.size], mapped[self.heading.size :]
        cv2.sqrt(np.einsum("bp,bp->p", residual, residual, out=out), out)
        # Never less, or the main kind of change would hide its opposite.
        cv2.threshold(residual[0], 0, 0, cv2.THRESH_TOZERO, residual[0])
        cv2.scaleAdd(residual[0], math.hypot(*self.heading), out, out)
        if self.power == 1 / 2:
            cv2.sqrt(out, out)  # several times as quick
        else:
            np.power(out, self.power, out=out)
        # The calmer of the two: ash is a restless cover too, but the forest before it was not.
        out /= np.minimum(cover, later_cover, out=cover).clip(*_COVER_NOISE, out=cover)
        if self.sign:  # a move the other way looks like noise
            np.minimum(out, 1, out=out, where=signed[0] < 0)

    def about(self, points: Points) -> Doubles:
        """The mean z of the 3 x 3 pixels about each point."""
        mean: Doubles = self.of(points.near).clip(max=STRONGEST).mean(axis=0, dtype=np.float64)
        return mean


def fit_magnitude(
    points: Points,
    residual: Linear,
    floor: Doubles,
    ground: Doubles,
    agreement: Doubles,
    *,
    by_cover: bool,
    sign: int,
    seasonal: Doubles | None = None,
    unburnt: Doubles | float = 1,
    textured: Doubles | float = 1,
) -> Magnitude:
    """The magnitude of a `residual`, whose noise has at least the covariance `floor`.

    `ground` weights the points that may tell anything, and `agreement` those that are surely unchanged. With
    `by_cover`, what the colour of unchanged ground predicts of the residual, such as all grass drying, is not change.
    `seasonal` weights land that no event seems to have touched. It may have moved more than the unchanged points did,
    as farmland does between seasons, so the noise is measured on both. Only `unburnt` ground tells the noise,
    and `textured` ground tells it best.
    """
    values, groups = points.values, _band_groups(points.bands_before)
    residual, floor = residual.then(groups), groups @ floor @ groups.T

    def measured_on(usual: Doubles) -> tuple[Magnitude, Doubles]:
        # The sum of the dates describes the cover, and treats them alike.
        shift = regression(residual(values), values, np.abs(residual.weights), usual, _RIDGE)
        magnitude = _in_noise_units(points, residual - shift if by_cover else residual, floor, usual)
        return magnitude, magnitude.about(points)

    _, z = measured_on(ground * textured * agreement)
    usual = shares(ground * textured * unburnt * below(z, _UNCHANGED))
    season = usual if seasonal is None else shares(seasonal * below(z, _SEASONAL))
    magnitude, z = measured_on(usual + season)
    # A calm sea can be most of the unchanged points, so the size of the noise is at least that of this land.
    excess = max(float(average(z, season) / (average(z, usual + season) + TINY)), 1)
    magnitude, z = magnitude.scaled(1 / excess), z / excess
    unchanged = ground * unburnt * below(z, _CHANGED)
    relative, told = z[None] / (average(z, unchanged) + TINY), ground * unburnt * below(z, _RESTLESS)
    dates = np.split(np.eye(len(values)), 2)
    cover = Linear.stacked(*(regression(relative, values, groups @ date, told, _RIDGE) for date in dates))
    return replace(magnitude.directed(points, ground, sign), cover=cover)


def _in_noise_units(points: Points, residual: Linear, floor: Doubles, unchanged: Doubles) -> Magnitude:
    mean, covariance = moments(residual(points.values), unchanged)
    white = residual.then(whitener(covariance + floor) / np.sqrt(len(mean)))
    power = ONE_BAND if len(mean) == 1 else 1 / 2
    # Without normalising, the residual of unchanged ground is not noise alone until it is centred.
    centred = Magnitude.plain(white - Linear(0 * white.weights, average(white(points.values), unchanged)), power)
    return Magnitude.plain(white, power).scaled(1 / max(float(average(centred.about(points), unchanged)), _LEAST_USUAL))


def _band_groups(bands: int) -> Doubles:
    """The matrix that averages a cube's neighbouring bands. They say much the same, and cost their number squared."""
    return np.stack([group.mean(axis=0) for group in np.array_split(np.eye(bands), min(bands, _MOST_BANDS))])
