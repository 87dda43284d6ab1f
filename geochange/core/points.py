"""The pixels that a method learns from, drawn from the sample's windows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from geochange.core.linear import Doubles, Linear, quantiles
from geochange.core.pixels import Floats, Pixels
from geochange.errors import InputError

_POINTS = 8000  # in a photograph, hardly one in a hundred can vouch for the radiometry
_MOST_VALUES = 400_000  # points times bands, which bounds the memory that a cube of many bands takes
# Values this many ranges beyond those of all but this share are held in, or one would outweigh all the rest.
_WILD, _WILD_REACH = 0.01, 5
# The 5 x 5 pixels about a point, nearest first.
_AROUND = np.array(sorted(np.ndindex(5, 5), key=lambda at: max(abs(at[0] - 2), abs(at[1] - 2)))).T[:, :, None] - 2


@dataclass(frozen=True, eq=False)
class Points:
    """Valid pixels spread evenly over the sample.

    `patches` is (band, 25, point): each point and then its neighbours, nearest first. The point stands in for those
    that are missing. `places` is (2, point): the row and the column in the scene.
    """

    patches: Floats
    places: Doubles
    bands_before: int

    @cached_property
    def values(self) -> Doubles:
        """(band, point)."""
        return self.patches[:, 0].astype(np.float64)

    @property
    def near(self) -> Floats:
        """(band, 9, point): the 3 x 3 pixels about each point."""
        return self.patches[:, :9]

    @cached_property
    def means(self) -> Doubles:
        """(band, point): the mean of those, in which classes stand further apart than in single pixels."""
        means: Doubles = self.near.mean(axis=1, dtype=np.float64)
        return means

    def with_after(self, translation: Linear) -> Points:
        """With the bands of after put through a linear map."""
        before, after = np.split(self.patches, [self.bands_before])
        return replace(self, patches=np.concatenate([before, translation.of_image(after)]))


def draw_points(sample: Sequence[Pixels], count: int = _POINTS) -> Points:
    """About `count` points, the same on every run."""
    total = sum(int(np.count_nonzero(window.valid)) for window in sample)
    if not total:
        raise InputError("No pixel is valid in both dates. Check their nodata values, masks and overlap.")
    count, generator = min(count, _MOST_VALUES // len(sample[0].values), total), np.random.default_rng(0)
    parts = (_patches(w, -(-count * int(np.count_nonzero(w.valid)) // total), generator) for w in sample)
    patches, places = zip(*parts, strict=True)
    drawn = np.concatenate(patches, axis=2)
    return Points(_held_in(drawn, drawn[:, :1]), np.hstack(places), sample[0].bands_before)


def draw_from_each(sample: Sequence[Pixels], count: int) -> Doubles:
    """(band, window, point): the values of the points that `draw_points` would draw from each window alone."""
    offsets = np.random.default_rng(0).random(min(count, _MOST_VALUES // len(sample[0].values)))
    drawn = np.stack([w.values.reshape(len(w.values), -1).take(_chosen(w, offsets), axis=1) for w in sample], axis=1)
    return _held_in(drawn, drawn).astype(np.float64)


def _held_in(drawn: Floats, usual: Floats) -> Floats:
    low, high = quantiles(usual, [_WILD, 1 - _WILD])[..., None].astype(np.float32)
    reach = _WILD_REACH * (high - low + np.abs(high))
    return drawn.clip(low - reach, high + reach, out=drawn)


def _chosen(window: Pixels, offsets: Doubles) -> NDArray[np.intp]:
    """One valid pixel from each run of them: a fixed stride could keep step with stripes."""
    valid, count = np.flatnonzero(window.valid), len(offsets)
    return valid[((np.arange(count) + offsets) * (valid.size / max(count, 1))).astype(np.intp)]


def _patches(window: Pixels, count: int, generator: np.random.Generator) -> tuple[Floats, Doubles]:
    chosen = _chosen(window, generator.random(count))
    height, width = window.valid.shape
    rows, cols = np.divmod(chosen, width)
    around = (rows + _AROUND[0]).clip(0, height - 1) * width + (cols + _AROUND[1]).clip(0, width - 1)
    around = np.where(window.valid.ravel()[around], around, chosen)
    patches = window.values.reshape(len(window.values), -1).take(around, axis=1, mode="wrap")  # the quickest
    return patches, np.array([rows + window.top, cols + window.left], np.float64)
