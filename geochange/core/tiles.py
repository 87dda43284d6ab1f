"""Recognise a mosaic whose tiles each have their own gain and offset, with seams in unknown places.

Each window of the sample is fitted alone. It counts only if it then looks like unchanged ground: as tight as the better
windows, with its pattern intact. A fire can pass for that. But a gain and an offset leave the fine texture of the two
dates as alike as it is in the main tile, and a fire or a flood does not.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geochange.core.invariants import LEAST_NOISE, find_invariants
from geochange.core.linear import TINY, Doubles, whitener
from geochange.core.mosaic import Tile, Tiles
from geochange.core.pixels import Pixels
from geochange.core.points import Points, draw_from_each, draw_points
from geochange.core.radiometry import Radiometry

_POINTS = 192
_LEAST_PIXELS = 64 * 64
_LEAST_WINDOWS = 3
_NEARLY_ALL = 0.9
# Residuals, as multiples of a window's own:
_TIGHT = 2.0  # beside the better windows
_FITS = 1.3  # under another window's radiometry, if both are in one tile
_DIFFERS = 2.0  # under the main radiometry, to show that this is a mosaic at all
# The most residual beside the window's own contrast. One or two bands fit by chance more easily.
_ROUGH, _ROUGH_FEW_BANDS = 0.75, 0.35
_SAME_TEXTURE = 0.02  # a mismatch that rounding explains
_UNRELATED = 1.3  # chance gives about 1.4; without shared texture, a gain and an offset fit any two fields
# How far a tile may be from the main one:
_FAR_GAIN, _FAR_BRIGHTNESS, _FAR_TEXTURE = np.log([2.0, 2.7, 1.33])


@dataclass(frozen=True, eq=False)
class _Window:
    """The `values` of a window's points, and its own radiometry, fitted to the `core` of them."""

    pixels: Pixels
    values: Doubles
    core: Doubles
    radiometry: Radiometry
    unexplained: float


def find_tiles(sample: Sequence[Pixels]) -> Tiles | None:
    """The tiles, or None if one radiometry serves the whole sample."""
    large = [window for window in sample if np.count_nonzero(window.valid) >= _LEAST_PIXELS]
    if len(large) <= _LEAST_WINDOWS:
        return None
    values = draw_from_each(large, _POINTS)
    spread = values[: sample[0].bands_before].std(axis=(1, 2)) + TINY
    roughest = _ROUGH if spread.size > 2 else _ROUGH_FEW_BANDS
    windows = [window for window in _fitted(large, values, spread) if window.unexplained < roughest]
    if len(windows) <= _LEAST_WINDOWS:
        return None
    residuals = np.hstack([window.radiometry.residual()(window.core) for window in windows])
    white = whitener(np.cov(residuals) + np.diag(np.square(LEAST_NOISE * spread)))
    noise = np.concatenate([_misfit(window.radiometry, white, window.values[:, None]) for window in windows])
    tight = np.flatnonzero(noise <= _TIGHT * np.quantile(noise, 0.3))
    windows, noise = [windows[i] for i in tight], noise[tight]
    stack = np.stack([window.values[:, ::3] for window in windows], axis=1)

    def excess(radiometry: Radiometry) -> Doubles:
        return _misfit(radiometry, white, stack) / noise

    (main, commonest), *others = _grouped(windows, excess)
    apart = excess(main) > _DIFFERS
    if apart.sum() < _LEAST_WINDOWS or _is_smooth(windows, white, noise):
        return None
    mismatch = np.log([_texture_mismatch(window.pixels) for window in windows])
    others = [
        (found, group)
        for found, group in others
        if _plausible(found, main, [windows[i] for i in group])
        and np.median(mismatch[group]) < np.log(_UNRELATED)
        and abs(np.median(mismatch[group]) - np.median(mismatch[commonest])) < _FAR_TEXTURE
    ]
    if sum(apart[group].sum() for _, group in others) < _LEAST_WINDOWS:
        return None
    tiles = [_tile(found, [windows[i].pixels for i in group]) for found, group in [(main, commonest), *others]]
    return Tiles(tiles[0], tuple(tiles[1:]), white, 1.5 * _spacing(sample))


def _is_smooth(windows: list[_Window], white: Doubles, noise: Doubles) -> bool:
    """Whether one radiometry with a trend explains nearly all windows as well as their own do."""
    drawn = [draw_points([window.pixels], _POINTS) for window in windows]
    patches, places = zip(*((each.patches, each.places) for each in drawn), strict=True)
    points = Points(np.concatenate(patches, axis=2), np.hstack(places), len(white))
    radiometry = find_invariants(points, np.ones(points.values.shape[1])).radiometry
    stack = radiometry.detrended_points(points).values.reshape(2 * len(white), len(windows), -1)
    return bool(np.mean(_misfit(radiometry, white, stack) / noise < _FITS) > _NEARLY_ALL)


def _radiometry(values: Doubles) -> Radiometry:
    return Radiometry.fitted(values, np.ones(values.shape[1]))


def _fitted(sample: list[Pixels], values: Doubles, spread: Doubles) -> Iterator[_Window]:
    """Each window alone, from (band, window, point) values. All are fitted at once, as if they were further bands."""
    (before, after), core, count = np.split(values, 2), values, values.shape[2]
    for _ in range(4):
        found = _radiometry(core.reshape(-1, core.shape[2]))
        gain, offset = (each.reshape(-1, len(sample), 1) for each in (found.gain, found.offset))
        residual = (gain * after + offset - before) / spread[:, None, None]
        squares = np.einsum("bwp,bwp->wp", residual, residual)
        best = np.argsort(squares)[:, : count * 2 // 3] + count * np.arange(len(sample))[:, None]
        core = values.reshape(len(values), -1).take(best, axis=1)
    pattern = spread**-2 @ core[: spread.size].var(axis=2)
    unexplained = np.sqrt((np.median(squares, axis=1) + TINY) / (pattern + TINY))
    for n, window in enumerate(sample):
        yield _Window(window, values[:, n], core[:, n], Radiometry(gain[:, n, 0], offset[:, n, 0]), unexplained[n])


def _misfit(radiometry: Radiometry, white: Doubles, stack: Doubles) -> Doubles:
    """The median whitened residual in each window of (band, window, point) values."""
    residual = radiometry.residual().then(white)(stack.reshape(len(stack), -1))
    squares = np.sort(np.einsum("bp,bp->p", residual, residual).reshape(stack.shape[1:]), axis=1)
    misfit: Doubles = np.sqrt(squares[:, stack.shape[2] // 2] + 0.1)
    return misfit


def _grouped(
    windows: list[_Window], excess: Callable[[Radiometry], Doubles]
) -> Iterator[tuple[Radiometry, NDArray[np.intp]]]:
    """Each radiometry with the numbers of the windows that share it, the most widely shared first."""
    fits = np.array([excess(window.radiometry) < _FITS for window in windows]) | np.eye(len(windows), dtype=bool)
    left = np.ones(len(windows), bool)
    while left.any():
        shared = fits[np.argmax((fits & left).sum(axis=1) * left)] & left
        radiometry = _radiometry(np.hstack([windows[i].core for i in np.flatnonzero(shared)]))
        shared |= excess(radiometry) < _FITS
        left &= ~shared
        yield radiometry, np.flatnonzero(shared)


def _plausible(radiometry: Radiometry, main: Radiometry, group: list[_Window]) -> bool:
    """Whether another acquisition could account for the difference from the main tile."""
    before, after = np.hstack([window.core for window in group]).mean(axis=1).reshape(2, -1)
    expected = (before - main.offset) / main.gain
    positive = (after > 0) & (expected > 0)
    brightness = np.log(np.divide(after, expected, out=np.ones(after.size), where=positive))
    return bool(
        np.abs(brightness).max() < _FAR_BRIGHTNESS and np.abs(np.log(radiometry.gain / main.gain)).max() < _FAR_GAIN
    )


def _texture_mismatch(window: Pixels) -> float:
    """How unlike the dates' steps from pixel to pixel are, whatever their gains and offsets."""
    values, valid = window.values[:, ::4].astype(np.float64), window.valid[::4]
    steps = np.diff(values)[:, valid[:, 1:] & valid[:, :-1]]
    before, after = np.split(steps / (np.abs(steps).sum(axis=1, keepdims=True) + TINY), 2)
    return float(np.abs(after - before).sum() / len(before)) + _SAME_TEXTURE


def _tile(radiometry: Radiometry, windows: list[Pixels]) -> Tile:
    rows = min(w.top for w in windows), max(w.top + w.valid.shape[0] for w in windows) - 1
    cols = min(w.left for w in windows), max(w.left + w.valid.shape[1] for w in windows) - 1
    return Tile(radiometry, rows, cols)


def _spacing(sample: Sequence[Pixels]) -> float:
    """How far it can be from one window of the sample to the next."""
    corners = np.array([(window.top, window.left) for window in sample])
    size = max(max(window.valid.shape) for window in sample)
    even = np.sqrt(np.prod(np.ptp(corners, axis=0) + float(size)) / len(sample))
    return float(max(size, even, *(np.diff(np.unique(axis)).max(initial=0) for axis in corners.T)))
