"""The pass behind `open_pair`: one date as scaled values, NaN where missing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from geochange.core.pixels import Floats
from geochange.cube.loader import Loader
from geochange.cube.reader import Reader
from geochange.engine.tiling import Tiling
from geochange.grid import Window

if TYPE_CHECKING:
    from geochange.cube.grids.aoi import Outline


@dataclass(frozen=True)
class DateValues:
    """`reader` holds the one date. Blocks are windows of the output, which is `frame` on the reader's grid."""

    reader: Reader
    frame: Window
    outline: Outline | None

    def reach(self, block: Window) -> list[Window]:
        return [block.moved(self.frame.top, self.frame.left)]

    def __call__(self, block: Window, loader: Loader) -> Floats:
        (window,) = self.reach(block)
        (patch,) = self.reader.load([window], loader)
        values = np.empty((self.reader.band_count, *window.shape), np.float32)
        for cell in Tiling.of(self.reader, None, 1).cells(window):
            pixels, causes = patch.pixels(cell)
            screened = pixels.values if causes is None else np.where(causes, np.nan, pixels.values)
            values[:, *cell.within(window)] = screened
        if self.outline:
            values[:, ~self.outline.covers(block)] = np.nan
        return values
