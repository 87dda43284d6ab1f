"""The results of a pass as a lazy, georeferenced DataArray."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import rioxarray  # noqa: F401 (it registers .rio)
import xarray as xr
from numpy.typing import NDArray

from geochange.cube.pieces import Pieces
from geochange.engine.tasks import Graph, Task
from geochange.grid import SAME_PLACE, Grid, Window
from geochange.outputs.layers import Layer
from geochange.sources.arrays import ArrayInput


def lazy_layer(
    name: str,
    tasks: Mapping[Window, Task],
    values_of: Callable[[Pieces], NDArray[Any]],
    layer: Layer,
    bands: Sequence[str],
    grid: Grid,
    arrays: Iterable[ArrayInput],
) -> xr.DataArray:
    """`tasks` has one for each block, row by row. `arrays` are the inputs whose coordinates the layer should share."""
    depth = [] if layer.band else [(len(bands),)]
    heights, widths = ({block[axis]: block.shape[axis] for block in tasks} for axis in (0, 1))
    places = itertools.product(*([0] for _ in depth), range(len(heights)), range(len(widths)))
    graph, key = Graph(), f"{name}-{uuid4().hex}"
    for place, task in zip(places, tasks.values(), strict=True):
        graph.then(task, values_of, (key, *place))
    values = da.Array(graph.dask, key, (*depth, tuple(heights.values()), tuple(widths.values())), layer.dtype)

    coords: dict[str, Any] = ({"band": list(bands)} if depth else {}) | _coordinates(grid, values.chunks[-2:])
    for array in reversed(list(arrays)):
        if array.raster.grid.crs == grid.crs:
            coords |= {
                dim: _snapped(coords[dim], own, grid.pixel_size) for dim, own in array.centres.items() if dim in coords
            }
    found = xr.DataArray(values, coords, ("band", "y", "x")[-values.ndim :], name=name)
    if grid.crs:
        found.rio.write_crs(grid.crs, inplace=True)
    found.rio.write_transform(grid.transform, inplace=True)
    found.rio.write_nodata(layer.nodata, inplace=True)
    return found


def _coordinates(grid: Grid, chunks: Any) -> dict[str, Any]:
    """Pixel centres, rounded as rioxarray rounds them: xarray aligns only coordinates that are equal to the bit."""
    a, b, c, d, e, f = tuple(grid.transform @ grid.transform.translation(0.5, 0.5))[:6]
    if not (b or d):
        return {"y": np.arange(grid.height) * e + f, "x": np.arange(grid.width) * a + c}
    rows = da.from_array(np.arange(grid.height), chunks[:1])[:, None]
    cols = da.from_array(np.arange(grid.width), chunks[1:])
    return {"xc": (("y", "x"), cols * a + rows * b + c), "yc": (("y", "x"), cols * d + rows * e + f)}


def _snapped(centres: NDArray[Any], own: NDArray[Any], pixel_size: float) -> NDArray[Any]:
    """An input's own coordinates, if `centres` are a run of them but for rounding."""
    run = own[np.abs(own - centres[0]).argmin() :][: len(centres)]
    tolerance = max(pixel_size * SAME_PLACE, 2 * float(np.spacing(np.abs(run).max())))
    return run if len(run) == len(centres) and np.abs(run - centres).max() <= tolerance else centres
