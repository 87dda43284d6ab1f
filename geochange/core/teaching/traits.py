"""What a pixel is compared by: its automatic score, and the colour and texture of each date around it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from geochange.core.backscatter import Backscatter
from geochange.core.filters import Smoother, reach
from geochange.core.linear import TINY, Linear
from geochange.core.pixels import Flags, Floats, Pixels
from geochange.core.recipe import Recipe

_COMPONENTS = 3  # of each date's bands
_NEAR, _WIDE = 1.3, 4.0  # pixels
_WHITENING = 0.75  # the power of its deviation that a component is divided by: the faintest are mostly noise
_FARTHEST = 8.0  # deviations; a saturated pixel must not colour its neighbours
_SMOOTHEST = 0.03  # deviations
_STRIDE = 17
_SCORE, _CLOSE, _AROUND, _TEXTURE, _CHANGE = 1.5, 1.0, 1.5, 1.0, 1.0  # what each kind of trait counts
_SCORE_SPREAD, _LEAST_SPREAD = 0.5, 0.05

HALO = reach(_NEAR) + reach(_WIDE)


@dataclass(frozen=True, eq=False)
class Colours:
    """The principal components of each date, along the same axes if the dates have as many bands."""

    backscatter: Backscatter | None
    components: Linear
    dates: int

    @classmethod
    def of(cls, sample: Sequence[Pixels], recipe: Recipe) -> Colours:
        backscatter = Backscatter.of(sample, recipe.sar) if recipe.sar else None
        values = np.concatenate([window.values[:, window.valid][:, ::_STRIDE] for window in sample], axis=1)
        values = _compressed(values, backscatter).astype(np.float64)
        values = values.clip(*np.quantile(values, [0.002, 0.998], axis=1)[..., None])
        mean, deviation = values.mean(axis=1), values.std(axis=1) + TINY
        dates = [date for date in np.split(np.diag(1 / deviation), [sample[0].bands_before]) if len(date)]
        covariances = [np.atleast_2d(np.cov(date @ values, bias=True)) for date in dates]
        if len({len(date) for date in dates}) == 1:
            covariances = [np.mean(covariances, axis=0)] * len(dates)
        count, rows = min(_COMPONENTS, *map(len, dates)), []
        for date, covariance in zip(dates, covariances, strict=True):
            variances, axes = (part[..., ::-1][..., :count] for part in np.linalg.eigh(covariance / len(date)))
            axes = axes * np.where(axes.sum(axis=0) < 0, -1, 1) / np.sqrt(len(date))
            rows.append((axes / variances.clip(1e-4) ** (_WHITENING / 2)).T @ date)
        weights = np.concatenate(rows)
        return cls(backscatter, Linear(weights, -weights @ mean), len(dates))

    def __len__(self) -> int:
        return len(self.components.constant)

    @property
    def traits(self) -> int:
        """How many of the first traits are a pixel's own colours: those of each date, and their change."""
        return len(self) // self.dates * (2 * self.dates - 1)

    def planes(self, pixels: Pixels) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            planes = self.components.of_image(_compressed(pixels.values, self.backscatter))
        return np.fmax(np.fmin(planes, _FARTHEST, out=planes), -_FARTHEST, out=planes)


def _compressed(values: Floats, backscatter: Backscatter | None) -> Floats:
    """Dark covers, such as water and shadow, differ by little in what is measured."""
    if backscatter:
        return np.asarray(np.log(backscatter.amplitude(values) + np.float32(backscatter.darkest)))
    roots: Floats = np.copysign(np.sqrt(np.abs(values)), values)
    return roots


def traits_of(score: Floats, colours: Floats, dates: int, valid: Flags, at: tuple[Any, Any]) -> Floats:
    """(trait, ...) of the pixels that `at` indexes. The planes are finite, and the last two traits are of the score."""
    smoother, by_date = Smoother(valid), colours.reshape(dates, -1, *valid.shape)

    def near(plane: Floats) -> Floats:
        return smoother.gaussian(plane, _NEAR)

    def wide(plane: Floats) -> Floats:
        return np.asarray(smoother.gaussian(plane, _WIDE)[at])

    smooth = [[near(plane) for plane in date] for date in by_date]
    close = np.array([[plane[at] for plane in date] for date in smooth])
    around = np.array([[wide(plane) for plane in date] for date in smooth])
    detail = [np.abs(date[0] - blurred[0]) for date, blurred in zip(by_date, smooth, strict=True)]
    texture = np.log(np.array([[near(plane)[at], wide(plane)] for plane in detail]) + np.float32(_SMOOTHEST))
    groups = []
    for group in (close, around, texture):
        groups += [*group, *np.diff(group, axis=0)]
    return np.concatenate([*groups, np.array([score[at], wide(score)])])


def scaling(traits: Floats, colours: Colours) -> tuple[Floats, Floats]:
    """The mean and the factor, each (trait, 1), that weigh the traits and bring their total variance to about 1."""
    dates, count, weights = colours.dates, len(colours) // colours.dates, []
    for weight, size in ((_CLOSE, count), (_AROUND, count), (_TEXTURE, 2)):
        weights += [weight / size**0.5] * size * dates + [_CHANGE * weight / size**0.5] * size * (dates - 1)
    weights += [_SCORE, _SCORE]
    spread = traits.std(axis=1) + _LEAST_SPREAD
    spread[-2:] = _SCORE_SPREAD  # the score has its own unit, however little of the scene changed
    factor = np.array(weights) / np.linalg.norm(weights) / spread
    return traits.mean(axis=1, keepdims=True), factor.astype(np.float32)[:, None]
