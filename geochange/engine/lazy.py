"""The results of a pass as a lazy, georeferenced DataArray."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
import rioxarray  # noqa: F401 (it registers .rio)
import xarray as xr
from numpy.typing import NDArray

from geochange.engine.tasks import Pass
from geochange.grid import SAME_PLACE, Grid, Window


def lazy_layer(
    work: Pass[Any, Any], blocks: Sequence[Window], grid: Grid, dtype: type, nodata: float, bands: Sequence[str] = ()
) -> xr.DataArray:
    """`work` has an item for each of `blocks`, row by row, and gives (y, x) values, or (band, y, x) with `bands`."""
    values = _assembled(work, blocks, (len(bands),) if bands else (), dtype)
    coords: dict[str, Any] = ({"band": list(bands)} if bands else {}) | _coordinates(grid, values.chunks[-2:])
    for array in reversed(list(work.arrays.values())):
        if array.raster.grid.crs == grid.crs:
            coords |= {
                dim: _snapped(coords[dim], own, grid.pixel_size) for dim, own in array.centres.items() if dim in coords
            }
    layer = xr.DataArray(values, coords, ("band", "y", "x")[-values.ndim :], name=work.name)
    if grid.crs:
        layer.rio.write_crs(grid.crs, inplace=True)
    layer.rio.write_transform(grid.transform, inplace=True)
    layer.rio.write_nodata(nodata, inplace=True)
    return layer


def _assembled(work: Pass[Any, Any], blocks: Sequence[Window], depth: tuple[int, ...], dtype: type) -> Any:
    across = sum(block.top == 0 for block in blocks)
    if work.arrays:
        tasks = zip(work.tasks(), blocks, strict=True)
        pieces = [da.from_delayed(task, (*depth, *block.shape), dtype) for task, block in tasks]
        return da.block([pieces[start : start + across] for start in range(0, len(pieces), across)])
    # One function mapped over the blocks keeps the graph of a mosaic small, and quick to build and to slice.
    items = np.fromiter(work.items, object).reshape(*(1 for _ in depth), -1, across)
    chunks = *depth, tuple(b.shape[0] for b in blocks[::across]), tuple(b.shape[1] for b in blocks[:across])
    name = f"{work.name}-{uuid4().hex}"
    return da.from_array(items, chunks=1, name=f"blocks-of-{name}").map_blocks(
        _OnItem(work.on_files(), name), chunks=chunks, meta=np.empty((0,) * items.ndim, dtype), name=name
    )


@dataclass(frozen=True, repr=False)
class _OnItem:
    work: Callable[[Any], Any]
    token: str

    def __call__(self, chunk: NDArray[np.object_]) -> Any:
        return self.work(chunk.item())

    def __dask_tokenize__(self) -> str:
        return self.token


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
