"""The pixels that a method learns from, drawn from the sample's windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geochange.core.pixels import Floats, Pixels
from geochange.errors import InputError

Doubles = NDArray[np.float64]

_POINTS = 8000
_MOST_BANDS = 32
_AROUND = np.array([(0, 0), (-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)]).T[:, :, None]


@dataclass(frozen=True, eq=False)
class Points:
    """Valid pixels spread evenly over the sample.

    `patches` is (band, 9, point): each point, then its eight neighbours, for which it stands in where they are missing.
    `values` is (band, point), and `window` says which window of the sample each point is from.
    """

    patches: Floats
    values: Doubles
    window: NDArray[np.intp]
    bands_before: int

    @property
    def before(self) -> Doubles:
        return self.values[: self.bands_before]

    @property
    def after(self) -> Doubles:
        return self.values[self.bands_before :]


def draw_points(sample: Sequence[Pixels], count: int = _POINTS) -> Points:
    """About `count` points, the same on every run."""
    total = sum(int(np.count_nonzero(window.valid)) for window in sample)
    if not total:
        raise InputError("No pixel is valid in both dates. Check their nodata values, masks and overlap.")
    generator = np.random.default_rng(0)
    parts = [_patches(window, min(1.0, count / total), generator) for window in sample]
    patches = np.concatenate(parts, axis=2)
    window = np.repeat(np.arange(len(parts)), [part.shape[2] for part in parts])
    return Points(patches, patches[:, 0].astype(np.float64), window, sample[0].bands_before)


def band_groups(bands: int, most: int = _MOST_BANDS) -> Doubles:
    """The matrix that averages a cube's neighbouring bands. They say much the same, and cost their number squared."""
    return np.stack([group.mean(axis=0) for group in np.array_split(np.eye(bands), min(bands, most))])


def _patches(window: Pixels, share: float, generator: np.random.Generator) -> Floats:
    places = np.flatnonzero(window.valid)
    # One from each run of pixels: a fixed stride could keep step with stripes.
    count = int(np.ceil(places.size * share))
    places = places[((np.arange(count) + generator.random(count)) * (places.size / max(count, 1))).astype(np.intp)]
    height, width = window.valid.shape
    rows, cols = np.divmod(places, width)
    around = (rows + _AROUND[0]).clip(0, height - 1) * width + (cols + _AROUND[1]).clip(0, width - 1)
    around = np.where(window.valid.ravel()[around], around, places)
    patches: Floats = window.values.reshape(len(window.values), -1).take(around, axis=1)
    return patches
