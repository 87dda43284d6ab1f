"""The first pass: read both dates, difference them and count the result, in one task for each block."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from geochange.core.detector import Difference
from geochange.core.histogram import BINS, Codes, Counts, count, encode
from geochange.core.pixels import Floats, Pixels
from geochange.core.validity import Cause
from geochange.cube.loader import Loader
from geochange.cube.reader import Patch, Reader
from geochange.cube.spill import Spill
from geochange.engine.thumbnail import Thumbnail
from geochange.engine.tiling import Tiling
from geochange.grid import Window

# The code of NaN. A missing pixel's code is this plus its `Cause`, which is still NaN.
MISSING_CODE = int(encode(np.array([np.nan]), 0.0)[0])
BLANK_CODE = MISSING_CODE + int(Cause.MISSING)


@dataclass(frozen=True)
class Counted:
    """What one block adds to the histogram, without its empty bins."""

    codes: Codes
    counts: Counts
    fills_seen: list[set[str]]
    glimpses: list[tuple[Window, Floats]] = field(default_factory=list)


@dataclass(frozen=True)
class DifferenceImage:
    """The whole scene's difference image, as codes about `centre`. Any window of it can be computed anywhere."""

    reader: Reader
    difference: Difference
    centre: float
    tiling: Tiling
    cache: Spill | None = None

    def reach(self, window: Window) -> list[Window]:
        """The pixels of the dates that `window` depends on."""
        return [self.tiling.cover(window).grown(self.difference.halo).clipped(self.tiling.extent)]

    def count(self, block: Window, loader: Loader, thumbnail: Thumbnail | None = None) -> Counted:
        (patch,) = self.reader.load([block], loader, self.difference.halo)
        glimpses: list[tuple[Window, Floats]] = []
        everything, filled = np.empty(block.size, np.uint16), 0
        for cell in self.tiling.cells(block):
            if patch.is_blank(cell):  # most of a sparse mosaic: neither counted nor kept
                continue
            codes = everything[filled : filled + cell.size].reshape(cell.shape)
            codes[:] = self._cell(patch, cell, thumbnail, glimpses)
            filled += cell.size
            if self.cache:
                self.cache.put(cell, codes)
        counts = count(everything[:filled])
        used = np.arange(BINS, dtype=np.uint16)[counts > 0]
        return Counted(used, counts[used], [date.fills_seen for date in patch.dates], glimpses)

    def codes(self, window: Window, loader: Loader) -> Codes:
        codes = np.empty(window.shape, np.uint16)
        for part, found in self._cached(self.cache, window) if self.cache else self._computed(window, loader):
            shared = part.clipped(window)
            codes[shared.within(window)] = found[shared.within(part)]
        return codes

    def _cached(self, cache: Spill, window: Window) -> Iterator[tuple[Window, Codes]]:
        for cell in self.tiling.cells(self.tiling.cover(window)):
            part = cell._replace(top=max(cell.top, window.top), bottom=min(cell.bottom, window.bottom))
            yield part, cache.get(cell, part.within(cell)[0]) if cell in cache else _blank(part)

    def _computed(self, window: Window, loader: Loader) -> Iterator[tuple[Window, Codes]]:
        # Cells are small only when a whole output block of their inputs would not fit in memory.
        fits = self.tiling.block == self.tiling.output_block
        for block in [self.tiling.cover(window)] if fits else self.tiling.blocks(window):
            (patch,) = self.reader.load([block], loader, self.difference.halo)
            for cell in self.tiling.cells(block):
                yield cell, _blank(cell) if patch.is_blank(cell) else self._cell(patch, cell)

    def _cell(
        self,
        patch: Patch,
        cell: Window,
        thumbnail: Thumbnail | None = None,
        glimpses: list[tuple[Window, Floats]] | None = None,
    ) -> Codes:
        wider = cell.grown(self.difference.halo).clipped(self.tiling.extent)
        inner = cell.within(wider)
        pixels, causes = patch.pixels(wider, integers=self.difference.takes_integers)
        if thumbnail and glimpses is not None:
            glimpses.append(thumbnail.of_dates(_cropped(pixels, inner), cell))
        if causes is not None and causes[inner].all():
            return causes[inner] + np.uint16(MISSING_CODE)
        image, set_aside = self.difference.image(self.difference.planes(pixels))
        codes = encode(image, self.centre)[inner]
        for found in (set_aside, causes):
            if found is not None:
                np.copyto(codes, found[inner] + np.uint16(MISSING_CODE), where=found[inner] > 0)
        return codes


def _blank(window: Window) -> Codes:
    return np.broadcast_to(np.uint16(BLANK_CODE), window.shape)


def _cropped(pixels: Pixels, inner: tuple[slice, slice]) -> Pixels:
    return Pixels(pixels.values[:, *inner], pixels.valid[inner], pixels.bands_before)
