"""The xarray face of a cube, for `open_pair`, and the way back from such an array to its files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from geochange.cube.pieces import Pieces
from geochange.cube.reader import Cube, SceneReader
from geochange.engine.decoding import Decoder, Load, Tile
from geochange.engine.tasks import Task
from geochange.engine.tiling import Tiling
from geochange.grid import Grid, Window
from geochange.sources.arrays import ArrayInput, Opened

if TYPE_CHECKING:
    from geochange.cube.grids.aoi import Outline


@dataclass(frozen=True, eq=False)
class OpenedScene(Opened):
    """An array that holds all that `scene` reads, on `grid`. `decoded` are the tiles that its sample left."""

    scene: SceneReader = field(repr=False)
    grid: Grid = field(repr=False)
    decoded: Mapping[Tile, Task] = field(repr=False)

    def behind(self, array: ArrayInput, reader: SceneReader) -> SceneReader | None:
        """A reader of the files that gives what `reader` would get from the array, if that is untouched and used whole.

        It spares every value the way through `float32` and NaN.
        """
        ours, asked = self.scene.date, reader.date
        is_whole = sorted(band.index for band in asked.bands) == list(range(len(ours.bands)))
        is_as_it_was = all((b.scale, b.offset) == (1, 0) and b.nodata is None for b in asked.bands)
        if not (is_whole and is_as_it_was and (array.values.name, array.raster.grid) == (self.name, self.grid)):
            return None
        if any(screen.raster is array.raster for screen in asked.screens):
            return None
        bands = tuple(replace(ours.bands[band.index], name=band.name) for band in asked.bands)
        scene = replace(asked, bands=bands, screens=ours.screens + asked.screens)
        return replace(reader, date=scene, fills=self.scene.fills)


def value_tasks(
    scene: SceneReader, decoder: Decoder, tiling: Tiling, frame: Window, outline: Outline | None
) -> dict[Window, Task]:
    """For each block of the output, which is `frame` of the cube, the scene as `float32`, NaN where missing."""
    blocks = Window(0, 0, *frame.shape).split(*tiling.output_block)
    readings = decoder.plan(Cube((scene,)), [block.moved(frame.top, frame.left) for block in blocks])
    return {
        block: reading.task("values", partial(_values, block, tiling, outline))
        for block, reading in zip(blocks, readings, strict=True)
    }


def _values(block: Window, tiling: Tiling, outline: Outline | None, load: Load, *needs: Pieces) -> Pieces:
    (patch,), (window,) = load(needs), load.windows
    values = np.empty((load.cube.band_count, *window.shape), np.float32)
    for cell in tiling.cells(window):
        stack = patch.read(cell)
        seen = stack.values[0] if stack.causes is None else np.where(stack.causes, np.nan, stack.values[0])
        values[:, *cell.within(window)] = seen
    if outline:
        values[:, ~outline.covers(block)] = np.nan
    return Pieces(facts=values)
