"""Cutting a scene into cells, which fix the result, and blocks of whole cells, which only share out the work.

All arithmetic is done cell by cell, and the cells depend on nothing that `compute` sets. That is why chunks, threads
and clusters cannot change a bit of the result. A cell also fits in the processor's cache.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from geochange.cube.reader import Cube
from geochange.engine.runners import Runner
from geochange.engine.tasks import Task
from geochange.grid import Window
from geochange.outputs.tiff import TILE
from geochange.sources.raster import WIDEST_STRIP

_CELL = 128, 1024  # as wide as the usual block, whose memory is then read in one run, and not row by row
_BLOCK_PIXELS = 2048 * 2048
_BLOCK_BYTES = 64 << 20


@dataclass(frozen=True)
class Tiling:
    """The lines between cells, and so between blocks, lie `lead` pixels before the multiples of their sides."""

    extent: Window
    cell: tuple[int, int]
    block: tuple[int, int]
    lead: int = 0

    @classmethod
    def of(cls, cube: Cube, chunk: int | None, runner: Runner) -> Tiling:
        extent, groups = cube.grid.window, cube.groups
        weight = sum(group.stored_bytes * group.placement.ratio**2 for group in groups)
        height, width = _CELL
        while width > 128 and height * width * max(weight, 4 * cube.band_count) > _BLOCK_BYTES:
            height, width = height // 2, width // 2
        cell = height, width
        if chunk:
            return cls(extent, cell, _whole((chunk, chunk), cell))

        # Blocks that hold whole tiles, or whole strips, share none with their neighbours.
        tile = [max(group.raster.tile[axis] / group.placement.ratio for group in groups) for axis in (0, 1)]
        height, width = unit = _whole((min(tile[0], extent.bottom), min(tile[1], extent.right, WIDEST_STRIP)), cell)
        # The tiles of a VRT's sources lie anywhere, and large blocks cut fewer of them.
        budget = _BLOCK_BYTES if any(group.raster.is_compound for group in groups) else runner.block_bytes
        if any(group.raster.is_remote for group in groups):  # more of them are under way at once
            budget = budget * 2 // 3
        most = min(_BLOCK_PIXELS, budget / weight, extent.size / (4 * runner.threads))
        while True:
            widen = width <= height and width < extent.right
            larger = (height, width + unit[1]) if widen else (height + unit[0], width)
            if math.prod(larger) > most:
                return cls(extent, cell, (height, width))
            height, width = larger

    def blocks(self, window: Window | None = None) -> list[Window]:
        """The blocks that `window` touches, or all of them, row by row."""
        lead = self.lead
        led = (window or self.extent).moved(lead, lead).aligned(*self.block)
        return [block.moved(-lead, -lead).clipped(self.extent) for block in led.split(*self.block)]

    def cells(self, block: Window) -> list[Window]:
        return [cell.moved(-self.lead, -self.lead) for cell in block.moved(self.lead, self.lead).split(*self.cell)]

    def squared(self, lead: int) -> Tiling:
        """A block that is wider than a square only because a cell is, as on the review page, is cut into squares."""
        side = self.cell[1] // 2
        block = (side, side) if self.block == (side, self.cell[1]) else _whole(self.block, (side, side))
        return Tiling(self.extent, (side, side), block, lead)

    @property
    def output_block(self) -> tuple[int, int]:
        """Outputs are written in whole tiles."""
        return _whole(self.block, (TILE, TILE))


@dataclass(frozen=True)
class Blocks:
    """The layers `names` of a whole scene, as the task that makes each block."""

    names: Sequence[str]
    tiling: Tiling
    tasks: Mapping[Window, Task]

    def under(self, window: Window) -> list[Task]:
        """The tasks that give `window`. Of a block that adds only a strip, such as a halo, only that is taken."""
        wanted = [(name, window) for name in self.names]
        return [
            self.tasks[block] if 2 * block.clipped(window).size > block.size else self.tasks[block].cut(wanted)
            for block in self.tiling.blocks(window)
        ]


def _whole(shape: tuple[float, float], unit: tuple[int, int]) -> tuple[int, int]:
    return math.ceil(shape[0] / unit[0]) * unit[0], math.ceil(shape[1] / unit[1]) * unit[1]
