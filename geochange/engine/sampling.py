"""A bounded sample of windows, chosen by position alone, and the untagged fill that it reveals."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from geochange.core.pixels import Pixels
from geochange.cube.pieces import Pieces
from geochange.cube.reader import Cube
from geochange.cube.stored_sample import StoredSample, stored_samples, with_true_fill
from geochange.engine.decoding import Decoder, Load
from geochange.engine.runners import Runner
from geochange.engine.tiling import Tiling
from geochange.grid import Window

T = TypeVar("T")

_SIDE = 128
_WINDOWS = (36, 144)
_PIXELS_PER_WINDOW = 3_500_000  # of the scene, once it is large enough to need more than the least
_MOST_VALUES = 20_000_000


@dataclass(frozen=True)
class _Sampled:
    pixels: Pixels
    stored: list[list[StoredSample]]  # by scene, then band group
    fills_seen: list[set[str]]


@dataclass(frozen=True)
class Sample:
    """The windows that hold valid pixels, and the cube that gave them, which now knows what is fill."""

    cube: Cube
    windows: list[Pixels]

    @property
    def places(self) -> list[Window]:
        return [pixels.window for pixels in self.windows]


@dataclass(frozen=True)
class Sampler:
    runner: Runner
    decoder: Decoder

    def sample(self, cube: Cube) -> Sample:
        """`cube` takes every candidate for fill; those that turn out to be measurements are dropped."""
        count, side = _size(cube)
        extent = cube.grid.window
        down, across = _lattice(extent, count, side)
        everything = math.prod(-(-length // side) for length in extent.shape)

        windows = extent.split(side, side) if everything <= count else extent.spread(down, across, side)
        settled, found = self._settle_fill(cube, windows)
        capacity = count * side**2
        # Mostly empty or cloudy scenes get a closer look, and at last a search of every pixel.
        if len(windows) < everything and _valid(found) < 0.15 * capacity:
            windows = extent.spread(3 * down, 3 * across, side)
            settled, found = self._settle_fill(cube, windows)
        if len(windows) < everything and _valid(found) < 0.02 * capacity:
            # The windows of fill stay, since they are the evidence that it is fill.
            settled, found = self._settle_fill(cube, sorted({*evenly(windows, count), *self._search(settled, side)}))
        return Sample(settled, evenly([pixels for pixels in found if pixels.valid.any()], 2 * count))

    def again(self, sample: Sample, cube: Cube) -> Sample:
        """The same windows, as another cube sees them."""
        return Sample(cube, self.valid_pixels(cube, sample.places))

    def denser(self, sample: Sample) -> Sample:
        """Up to four times as many windows, for a scene in which each part needs some of its own."""
        cube, (count, side) = sample.cube, _size(sample.cube, 4)
        lattice = cube.grid.window.spread(*_lattice(cube.grid.window, count, side), side)
        found = self.valid_pixels(cube, lattice) if lattice != sample.places else []
        return Sample(cube, found) if len(found) > len(sample.windows) else sample

    def valid_pixels(self, cube: Cube, windows: list[Window]) -> list[Pixels]:
        return [reading.pixels for reading in self._read(cube, windows) if reading.pixels.valid.any()]

    def _settle_fill(self, cube: Cube, windows: list[Window]) -> tuple[Cube, list[Pixels]]:
        readings, is_stale = self._read(cube, windows), False
        for position, reader in enumerate(cube.scenes):
            stored = [reading.stored[position] for reading in readings]
            settled = with_true_fill(reader, stored, is_difference=len(cube.scenes) == 1)
            if not reader.scene.may_have_fill:  # it keeps any that open_pair found
                settled = replace(settled, fills=reader.fills)
            dropped = set(map(str, reader.fills)) - set(map(str, settled.fills))
            is_stale |= any(reading.fills_seen[position] & dropped for reading in readings)
            is_stale |= not {fill.value for fill in settled.fills} <= {fill.value for fill in reader.fills}
            is_stale |= any(fill.held == "in any band" and fill not in reader.fills for fill in settled.fills)
            is_stale |= settled.holds_classes
            cube = cube.with_scene(position, settled)
        return cube, [reading.pixels for reading in (self._read(cube, windows) if is_stale else readings)]

    def _read(self, cube: Cube, windows: list[Window]) -> list[_Sampled]:
        # A row of windows is one task, since in a striped file they share their strips.
        rows = [list(row) for _, row in itertools.groupby(windows, lambda window: window.top)]
        found: list[_Sampled] = []
        tasks = [reading.task("sample", _read_row) for reading in self.decoder.plan_sample(cube, rows)]
        self.runner.run("sample", tasks, found.extend)
        return sorted(found, key=lambda reading: (reading.pixels.top, reading.pixels.left))

    def _search(self, cube: Cube, side: int) -> list[Window]:
        blocks = cube.grid.window.split(*Tiling.of(cube, None, self.runner).output_block)
        found: list[Window] = []
        tasks = [reading.task("search", partial(_find_valid, side)) for reading in self.decoder.plan(cube, blocks)]
        self.runner.run("search", tasks, found.extend)
        return evenly(sorted(found), 2 * _WINDOWS[0])


def _read_row(load: Load, *needs: Pieces) -> Pieces:
    found = []
    for window, patch in zip(load.windows, load(needs), strict=True):
        pixels, _ = patch.read(window).as_pair()
        if not pixels.valid.any():  # nothing worth keeping or sending
            pixels = replace(pixels, values=pixels.values[:, :0].copy(), valid=pixels.valid[:0].copy())
        stored = [stored_samples(*scene, window) for scene in zip(load.cube.readers, patch.scenes, strict=True)]
        found.append(_Sampled(pixels, stored, patch.fills_seen))
    return Pieces(facts=found)


def _find_valid(side: int, load: Load, *needs: Pieces) -> Pieces:
    (patch,), found = load(needs), []
    for part in load.windows[0].split(2 * _SIDE, 4 * _SIDE):
        valid = patch.read(part).as_pair()[0].valid
        found += [window for window in part.split(side, side) if valid[window.within(part)].any()]
    return Pieces(facts=found)


def _size(cube: Cube, times: int = 1) -> tuple[int, int]:
    """How many windows, and how wide: smaller for a deep stack, or a much finer input."""
    count = times * min(max(cube.grid.window.size // _PIXELS_PER_WINDOW, _WINDOWS[0]), _WINDOWS[1])
    side, ratio = _SIDE, max(group.placement.ratio for group in cube.groups)
    while side > 32 and (_WINDOWS[0] * side**2 * cube.band_count > _MOST_VALUES or side * ratio > 1024):
        side //= 2
    return max(min(count, _MOST_VALUES // (side**2 * cube.band_count)), 9), side


def _lattice(extent: Window, count: int, side: int) -> tuple[int, int]:
    """Rows and columns for `count` windows, spaced alike both ways."""
    down = min(max(round(math.sqrt(count * extent.bottom / extent.right)), 1), -(-extent.bottom // side), count)
    return down, -(-count // down)


def _valid(windows: list[Pixels]) -> int:
    return sum(int(np.count_nonzero(pixels.valid)) for pixels in windows)


def evenly(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[(2 * position + 1) * len(items) // (2 * count)] for position in range(count)]
