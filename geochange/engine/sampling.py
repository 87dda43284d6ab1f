"""A bounded sample of windows, chosen by position alone, and the untagged fill that it reveals."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from geochange.core.pixels import Pixels
from geochange.cube.loader import Loader
from geochange.cube.reader import Reader
from geochange.cube.stored_sample import StoredSample, stored_samples, with_true_fill
from geochange.engine.runners import Runner
from geochange.engine.tasks import Pass
from geochange.engine.tiling import Tiling
from geochange.grid import Window

if TYPE_CHECKING:
    from geochange.sources.arrays import ArrayInput

T = TypeVar("T")

_SIDE = 128
_WINDOWS = (36, 144)
_PIXELS_PER_WINDOW = 3_500_000  # of the scene, once it is large enough to need more than the least
_MOST_VALUES = 20_000_000


@dataclass(frozen=True)
class _Reading:
    pixels: Pixels
    stored: list[list[StoredSample]]  # by date, then layer
    fills_seen: list[set[str]]


@dataclass(frozen=True)
class Sample:
    """The windows that hold valid pixels, and the reader that gave them, which now knows what is fill."""

    reader: Reader
    windows: list[Pixels]

    @property
    def places(self) -> list[Window]:
        return [Window(0, 0, *pixels.valid.shape).moved(pixels.top, pixels.left) for pixels in self.windows]


@dataclass(frozen=True)
class Sampler:
    runner: Runner
    arrays: Mapping[str, ArrayInput]

    def sample(self, reader: Reader) -> Sample:
        """`reader` takes every candidate for fill; those that turn out to be measurements are dropped."""
        count, side = _size(reader)
        extent = reader.grid.window
        down, across = _lattice(extent, count, side)
        everything = math.prod(-(-length // side) for length in extent.shape)

        windows = extent.split(side, side) if everything <= count else extent.spread(down, across, side)
        settled, found = self._settle_fill(reader, windows)
        capacity = count * side**2
        # Mostly empty or cloudy scenes get a closer look, and at last a search of every pixel.
        if len(windows) < everything and _valid(found) < 0.15 * capacity:
            windows = extent.spread(3 * down, 3 * across, side)
            settled, found = self._settle_fill(reader, windows)
        if len(windows) < everything and _valid(found) < 0.02 * capacity:
            # The windows of fill stay, since they are the evidence that it is fill.
            settled, found = self._settle_fill(reader, sorted({*evenly(windows, count), *self._search(settled, side)}))
        return Sample(settled, evenly([pixels for pixels in found if pixels.valid.any()], 2 * count))

    def again(self, sample: Sample, reader: Reader) -> Sample:
        """The same windows, as another reader sees them."""
        return Sample(reader, self._valid_pixels(reader, sample.places))

    def denser(self, sample: Sample) -> Sample:
        """Up to four times as many windows, for a mosaic, in which every tile needs some of its own."""
        reader, (count, side) = sample.reader, _size(sample.reader, 4)
        lattice = reader.grid.window.spread(*_lattice(reader.grid.window, count, side), side)
        found = self._valid_pixels(reader, lattice) if lattice != sample.places else []
        return Sample(reader, found) if len(found) > len(sample.windows) else sample

    def _valid_pixels(self, reader: Reader, windows: list[Window]) -> list[Pixels]:
        return [reading.pixels for reading in self._read(reader, windows) if reading.pixels.valid.any()]

    def _settle_fill(self, reader: Reader, windows: list[Window]) -> tuple[Reader, list[Pixels]]:
        readings, is_stale = self._read(reader, windows), False
        for position, date in enumerate(reader.dates):
            stored = [reading.stored[position] for reading in readings]
            settled = with_true_fill(date, stored, is_difference=len(reader.dates) == 1)
            dropped = set(map(str, date.fills)) - set(map(str, settled.fills))
            is_stale |= any(reading.fills_seen[position] & dropped for reading in readings)
            is_stale |= not {fill.value for fill in settled.fills} <= {fill.value for fill in date.fills}
            is_stale |= settled.holds_classes
            reader = reader.with_date(position, settled)
        return reader, [reading.pixels for reading in (self._read(reader, windows) if is_stale else readings)]

    def _read(self, reader: Reader, windows: list[Window]) -> list[_Reading]:
        # A row of windows is one task, since in a striped file they share their strips.
        rows = [list(row) for _, row in itertools.groupby(windows, lambda window: window.top)]
        # Rows start at different places, or those that share large tiles would queue for each tile in turn.
        rows = [
            row[(start := number * (len(row) // 2 + 1) % len(row)) :] + row[:start] for number, row in enumerate(rows)
        ]
        found: list[_Reading] = []
        self.runner.run(Pass("sample", _ReadRow(reader), rows, reader, list, self.arrays, sparse=True), found.extend)
        return sorted(found, key=lambda reading: (reading.pixels.top, reading.pixels.left))

    def _search(self, reader: Reader, side: int) -> list[Window]:
        tiling = Tiling.of(reader, None, self.runner.threads)
        blocks = tiling.extent.split(*tiling.output_block)
        found: list[Window] = []
        work = Pass("search", _FindValid(reader, side), blocks, reader, lambda block: [block], self.arrays)
        self.runner.run(work, found.extend)
        return evenly(sorted(found), 2 * _WINDOWS[0])


@dataclass(frozen=True)
class _ReadRow:
    reader: Reader

    def __call__(self, windows: list[Window], loader: Loader) -> list[_Reading]:
        readings = []
        for window, patch in zip(windows, self.reader.load(windows, loader), strict=True):
            pixels, _ = patch.pixels(window)
            if not pixels.valid.any():  # nothing worth keeping or sending
                pixels = replace(pixels, values=pixels.values[:, :0].copy(), valid=pixels.valid[:0].copy())
            stored = [stored_samples(*date, window) for date in zip(self.reader.dates, patch.dates, strict=True)]
            readings.append(_Reading(pixels, stored, [date.fills_seen for date in patch.dates]))
        return readings


@dataclass(frozen=True)
class _FindValid:
    reader: Reader
    side: int

    def __call__(self, block: Window, loader: Loader) -> list[Window]:
        found = []
        for patch in self.reader.load([block], loader):
            for part in block.split(2 * _SIDE, 4 * _SIDE):
                valid = patch.pixels(part)[0].valid
                found += [w for w in part.split(self.side, self.side) if valid[w.within(part)].any()]
        return found


def _size(reader: Reader, times: int = 1) -> tuple[int, int]:
    """How many windows, and how wide: smaller for a deep stack, or a much finer input."""
    count = times * min(max(reader.grid.window.size // _PIXELS_PER_WINDOW, _WINDOWS[0]), _WINDOWS[1])
    side, ratio = _SIDE, max(layer.placement.ratio for layer in reader.layers)
    while side > 32 and (_WINDOWS[0] * side**2 * reader.band_count > _MOST_VALUES or side * ratio > 1024):
        side //= 2
    return max(min(count, _MOST_VALUES // (side**2 * reader.band_count)), 9), side


def _lattice(extent: Window, count: int, side: int) -> tuple[int, int]:
    """Rows and columns for `count` windows, spaced alike both ways."""
    down = min(max(round(math.sqrt(count * extent.bottom / extent.right)), 1), -(-extent.bottom // side), count)
    return down, -(-count // down)


def _valid(windows: list[Pixels]) -> int:
    return sum(int(np.count_nonzero(pixels.valid)) for pixels in windows)


def evenly(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[(2 * position + 1) * len(items) // (2 * count)] for position in range(count)]
