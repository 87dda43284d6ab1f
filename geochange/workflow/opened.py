"""The xarray face of a cube, for `open_pair`, and the way back from such an array to its files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from geochange.cube.pieces import Pieces
from geochange.cube.reader import Cube, SceneReader
from geochange.engine.decoding import Decoder, Load, Tile
from geochange.engine.lazy import lazy_layer
from geochange.engine.tasks import Task
from geochange.engine.tiling import Tiling
from geochange.grid import Grid, Window
from geochange.outputs.layers import Layer
from geochange.sources.array_headers import grid_of
from geochange.sources.arrays import OPENED, ArrayInput, Opened

if TYPE_CHECKING:
    from geochange.cube.grids.aoi import Outline
    from geochange.workflow.plan import Plan

_VALUES = Layer("float32", np.nan, band=None)


@dataclass(frozen=True, eq=False)
class OpenedScene(Opened):
    """An array that holds all that `reader` reads, on `grid`. `decoded` are the tiles that its sample left."""

    reader: SceneReader = field(repr=False)
    grid: Grid = field(repr=False)
    decoded: Mapping[Tile, Task] = field(repr=False)

    def __reduce__(self) -> tuple[type[Opened], tuple[tuple[str, ...], str]]:
        """In another process it is a plain array, so that those tiles need not travel."""
        return Opened, (self.files, self.name)

    def behind(self, array: ArrayInput, planned: SceneReader) -> SceneReader | None:
        """A reader of the files that gives what `planned` would, if the array is untouched and is used whole.

        It spares every value the way through `float32` and NaN.
        """
        ours, asked = self.reader.scene, planned.scene
        is_whole = sorted(band.index for band in asked.bands) == list(range(len(ours.bands)))
        is_as_it_was = all((b.scale, b.offset) == (1, 0) and b.nodata is None for b in asked.bands)
        if not (is_whole and is_as_it_was and (array.values.name, array.raster.grid) == (self.name, self.grid)):
            return None
        if any(mask.raster is array.raster for mask in asked.masks):
            return None
        bands = tuple(replace(ours.bands[band.index], name=band.name) for band in asked.bands)
        scene = replace(asked, bands=bands, masks=ours.masks + asked.masks)
        return replace(planned, scene=scene, fills=self.reader.fills)


def as_dataset(plan: Plan, cube: Cube, tiling: Tiling, sampled: Decoder) -> xr.Dataset:
    """A variable for each scene of `cube`, which is the plan's once it has been sampled."""
    blocks, dates = plan.grid.window.split(*tiling.output_block), {}
    files = tuple(map(str, plan.local_inputs))
    for role, scene in zip(plan.dates, cube.scenes, strict=True):
        decoder = Decoder(plan.arrays, composites=sampled.composites)
        readings = decoder.plan(replace(cube, scenes=(scene,)), [block.moved(*plan.frame[:2]) for block in blocks])
        tasks = {
            block: reading.task(role, partial(_values, block, tiling, plan.outline))
            for block, reading in zip(blocks, readings, strict=True)
        }
        dates[role] = date = lazy_layer(
            role, tasks, attrgetter("facts"), _VALUES, plan.band_labels, plan.grid, plan.arrays.values()
        )
        date.encoding[OPENED] = Opened(files, date.data.name)
        if not (plan.arrays or plan.outline or plan.composites or cube.exclusion):
            date.encoding[OPENED] = OpenedScene(files, date.data.name, scene, grid_of(date, role), sampled.kept)
    return xr.Dataset(dates)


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
