"""The tiles that the sample had to decode, kept for the first pass.

A sample is a few small windows, but each costs a whole tile: half of a Sentinel-2 product, or all of a small scene.
"""

from __future__ import annotations

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Hashable

from geochange.cube.spill import Spill
from geochange.grid import Window
from geochange.sources.raster import Raster, Stored

Decode = Callable[[Stored, Window], None]

_MOST_BYTES = 2 << 30
_LARGEST_TILE_BYTES = 128 << 20
_MOST_TILES = 400  # of more, the sample is so small a share that keeping it costs as much as decoding it again
_LEAST_SIDE = 128  # thin strips and tiny tiles are kept several together


class SampledTiles:
    def __init__(self, spill: Spill) -> None:
        self._spill, self._is_sampling = spill, True
        self._decoding: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)

    @classmethod
    def for_inputs(cls, size: int) -> SampledTiles | None:
        """`size` is the inputs' bytes once decoded."""
        spill = Spill.with_room(min(size, _MOST_BYTES))
        return cls(spill) if spill else None

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()

    def end_sampling(self) -> None:
        self._is_sampling = False

    def around(self, decode: Decode, raster: Raster, indexes: tuple[int, ...]) -> Decode:
        """A `decode` that keeps whole tiles while sampling, and never decodes a kept one again."""
        height, width = (-(-_LEAST_SIDE // side) * side for side in raster.tile)
        extent = raster.grid.window
        tile_bytes = raster.empty(indexes, Window(0, 0, 1, 1)).nbytes * Window(0, 0, height, width).clipped(extent).size
        if raster.is_compound or tile_bytes > _LARGEST_TILE_BYTES or extent.size > _MOST_TILES * height * width:
            return decode

        def is_kept(part: Window) -> bool:
            top, left = part.top - part.top % height, part.left - part.left % width
            key = raster, indexes, top, left
            if self._is_sampling and self._spill.size + tile_bytes <= _MOST_BYTES:
                with self._decoding[key]:
                    if key not in self._spill:
                        tile = Window(top, left, top + height, left + width).clipped(extent)
                        decode(stored := raster.empty(indexes, tile), tile)
                        self._spill.put(key, stored)
            return key in self._spill

        def decode_once(out: Stored, window: Window) -> None:
            for row in window.split(height, extent.right):
                for kept, group in itertools.groupby(row.split(height, width), is_kept):
                    parts = list(group)
                    if not kept:
                        run = parts[0]._replace(right=parts[-1].right)
                        decode(out[:, *run.within(window)], run)
                        continue
                    for part in parts:
                        top, left = part.top - part.top % height, part.left - part.left % width
                        rows, cols = part.moved(-top, -left).slices
                        out[:, *part.within(window)] = self._spill.get((raster, indexes, top, left), rows)[..., cols]

        return decode_once
