"""Cutting a scene into cells, which fix the result, and blocks of whole cells, which only share out the work.

All arithmetic is done cell by cell, and the cells depend on nothing that `compute` sets. That is why chunks, threads
and clusters cannot change a bit of the result. A cell also fits in the processor's cache.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from geochange.cube.reader import Reader
from geochange.grid import Window
from geochange.outputs.cog import CELL

# Cells begin this far before the lines of a file's tiles, so that a block's halo ends inside its own tiles.
_LEAD = 32
_BLOCK_PIXELS = 2048 * 2048
_BLOCK_BYTES = 64 << 20
_SMALL_BLOCK_BYTES = 16 << 20
_WIDEST = 32768


@dataclass(frozen=True)
class Tiling:
    extent: Window
    cell: tuple[int, int]
    block: tuple[int, int]

    @classmethod
    def of(cls, reader: Reader, chunk: int | None, threads: int, *, is_local: bool = False) -> Tiling:
        extent, layers = reader.grid.window, reader.layers
        weight = sum(layer.bytes_per_pixel for layer in layers)
        height, width = CELL
        while height > 32 and height * width * max(weight, 4 * reader.band_count) > _BLOCK_BYTES:
            height, width = height // 2, width // 2
        cell = height, width
        if chunk:
            return cls(extent, cell, _whole((chunk, chunk), cell))

        # A block narrower than a tile or strip would have it decoded again by each neighbour.
        tile = [max(layer.raster.tile[axis] / layer.placement.ratio for layer in layers) for axis in (0, 1)]
        striped = tile[1] >= extent.right
        height, width = _whole((min(tile[0], extent.bottom), min(tile[1], extent.right, _WIDEST)), cell)
        if striped and extent.right <= _WIDEST:
            width = _whole((1, extent.right + _LEAD), cell)[1]
        # Small blocks are quicker where threads can share the tiles along their edges. Workers cannot, and the
        # sources of a VRT have their tiles anywhere.
        shares_edges = is_local and not any(layer.raster.is_array or layer.raster.is_compound for layer in layers)
        most = min(
            _BLOCK_PIXELS, (_SMALL_BLOCK_BYTES if shares_edges else _BLOCK_BYTES) / weight, extent.size / (4 * threads)
        )
        while 2 * height * width <= most:
            widen = width <= height and width < extent.right
            height, width = (height, 2 * width) if widen else (2 * height, width)
        return cls(extent, cell, (height, width))

    def blocks(self, window: Window | None = None) -> list[Window]:
        """The whole cells that `window` touches, or all of them, grouped by block."""
        return self._split(self.cover(window or self.extent), self.block)

    def cells(self, block: Window) -> list[Window]:
        return self._split(block, self.cell)

    def cover(self, window: Window) -> Window:
        """The whole cells that `window` touches, as one window."""
        top, left, bottom, right = window.moved(_LEAD, _LEAD)
        low = top - top % self.cell[0], left - left % self.cell[1]
        return Window(*low, *_whole((bottom, right), self.cell)).moved(-_LEAD, -_LEAD).clipped(self.extent)

    @property
    def output_block(self) -> tuple[int, int]:
        """Outputs are cut along the lines of their own tiles, without the lead."""
        return _whole(self.block, CELL)

    @staticmethod
    def _split(window: Window, shape: tuple[int, int]) -> list[Window]:
        return [piece.moved(-_LEAD, -_LEAD) for piece in window.moved(_LEAD, _LEAD).split(*shape)]


def _whole(shape: tuple[float, float], unit: tuple[int, int]) -> tuple[int, int]:
    return math.ceil(shape[0] / unit[0]) * unit[0], math.ceil(shape[1] / unit[1]) * unit[1]
