"""xarray on both sides of the engine: DataArrays as inputs, and passes as lazy DataArrays."""

from __future__ import annotations

import bisect
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dask.array as da
import numpy as np
import rioxarray  # noqa: F401 (it registers .rio)
import xarray as xr
from affine import Affine
from dask.delayed import Delayed, delayed
from rioxarray.exceptions import RioXarrayError

from geochange.core.histogram import BINS, Histogram, centre_of, count, encode
from geochange.errors import InputError
from geochange.grid import Grid, Window
from geochange.io.overlap import SAME_PLACE
from geochange.io.raster import Raster, StoredBand

_CHUNK = 2048
_CENTRE_VALUES = 250_000
_ENCODED = {"_FillValue", "nodata", "scale_factor", "add_offset"}


@dataclass(frozen=True)
class ArrayInput:
    """A date that is given as an array: its header, and its values as (band, y, x)."""

    raster: Raster
    values: da.Array

    @cached_property
    def _chunks(self) -> tuple[Any, list[int], list[int]]:
        rows, cols = ([0, *itertools.accumulate(sizes)] for sizes in self.values.chunks[1:])
        return self.values.to_delayed()[0], rows, cols

    def pieces(self, window: Window, sparse: bool) -> list[tuple[int, int, Any]]:
        """Lazy pieces that cover `window`. Whole chunks are shared by tasks; a slice may spare reading a chunk."""
        if not window.size:
            return []
        if sparse:
            return [(window.top, window.left, self.values[:, *window.slices])]
        chunks, rows, cols = self._chunks
        return [
            (rows[i], cols[j], chunks[i, j])
            for i in range(bisect.bisect(rows, window.top) - 1, bisect.bisect_left(rows, window.bottom))
            for j in range(bisect.bisect(cols, window.left) - 1, bisect.bisect_left(cols, window.right))
        ]


def as_input(array: Any, role: str) -> ArrayInput:
    """A DataArray, a Dataset with a variable for each band, or a plain (band, row, col) or (row, col) array."""
    name = f"the {role} array"
    array = _band_y_x(array, name)
    if array.dtype.kind not in "buifc" or not array.size:
        raise InputError(f"{name} is empty, or does not hold numbers.")
    if array.dtype.kind == "b" or array.dtype == np.float16:
        array = array.astype("float32", keep_attrs=True)
    count, attrs = array.shape[0], array.attrs

    def each(*keys: str, default: float | None) -> list[Any]:
        value: Any = next((attrs[key] for key in keys if attrs.get(key) is not None), default)
        return list(np.broadcast_to(value, count).tolist())

    # What is in `encoding` has been applied already, though rioxarray leaves copies in `attrs` for each band.
    scaled = "scale_factor" in array.encoding or "scales" in array.encoding
    scales = [1.0] * count if scaled else each("scales", "scale_factor", default=1.0)
    offsets = [0.0] * count if scaled else each("offsets", "add_offset", default=0.0)
    nodata = each("_FillValue", "nodata", "missing_value", default=None)
    tags = zip(_band_names(array), nodata, scales, offsets, strict=True)
    bands = tuple(StoredBand(label, array.dtype.name, fill, scale, offset) for label, fill, scale, offset in tags)
    if isinstance(array.data, da.Array):
        values = array.data.rechunk({0: -1})
    else:
        values = da.from_array(array.data, chunks=(-1, _CHUNK, _CHUNK), name=False)
    return ArrayInput(Raster(name, _grid(array, name), bands, values.chunksize[1:]), values)


def _band_y_x(array: Any, name: str) -> xr.DataArray:
    if isinstance(array, xr.Dataset):
        if len(array.data_vars) > 1 and any(band.attrs.keys() & _ENCODED for band in array.data_vars.values()):
            array = _decoded(array)
        array = array.to_dataarray("band") if len(array.data_vars) > 1 else next(iter(array.data_vars.values()))
    elif not isinstance(array, xr.DataArray):
        if np.ndim(array) not in (2, 3):
            raise InputError(f"{name} must be a path, a DataArray, or an array shaped (band, row, col) or (row, col).")
        array = xr.DataArray(array, dims=("band", "y", "x")[-np.ndim(array) :])
    try:
        y, x = array.rio.y_dim, array.rio.x_dim
    except RioXarrayError:
        known = [pair for pair in (("lat", "lon"), array.dims[-2:]) if set(pair) <= set(array.dims) and len(pair) == 2]
        if not known:
            raise InputError(f"{name} needs the dimensions y and x, but has {array.dims}.") from None
        y, x = known[0]
    others = [dim for dim in array.dims if dim not in (y, x)]
    deep = [dim for dim in others if array.sizes[dim] > 1] or [dim for dim in others if dim == "band"]
    if len(deep) > 1 or "time" in deep:
        raise InputError(f"{name} has the dimensions {array.dims}. Select one date, leaving bands, y and x.")
    encoding = array.encoding
    array = array.squeeze([dim for dim in others if dim not in deep], drop=True)
    array = (array if deep else array.expand_dims("band")).transpose(..., y, x)
    array.encoding = encoding
    return array  # type: ignore[no-any-return]


def _decoded(dataset: xr.Dataset) -> xr.Dataset:
    """Each variable with its own nodata and scale applied, since stacking them keeps the tags of none."""
    dataset = dataset.copy()
    for band in dataset.data_vars.values():
        if "nodata" in band.attrs:
            band.attrs.setdefault("_FillValue", band.attrs.pop("nodata"))
    return xr.decode_cf(dataset)


def _band_names(array: xr.DataArray) -> list[str | None]:
    count, dim = array.shape[0], array.dims[0]
    labels = array[dim].values.tolist() if dim in array.coords else []
    if labels and all(isinstance(label, str) for label in labels):
        return [None if label.isdecimal() else label for label in labels]
    described = array.attrs.get("long_name")
    names = [described] if isinstance(described, str) else list(described or [])
    if labels and all(isinstance(label, int) and 1 <= label <= len(names) for label in labels):
        return [names[label - 1] for label in labels]  # long_name still lists every band after a selection
    return names if len(names) == count and not labels else [None] * count


def _grid(array: xr.DataArray, name: str) -> Grid:
    """From the coordinates, since the stored transform goes stale when an array is sliced."""
    (_, y, x), (_, rows, cols) = array.dims, array.shape
    array = array.rio.set_spatial_dims(x, y)
    stored = array.rio._cached_transform() or Affine.identity()
    crs = array.rio.crs.to_wkt() if array.rio.crs else None
    if x not in array.coords or y not in array.coords:
        if "xc" in array.coords:  # rioxarray's form of a rotated grid
            return Grid(rows, cols, _rotated(array, stored), crs)
        return Grid(rows, cols, stored, crs if stored != Affine.identity() else None)
    (width, left), (height, top) = _axis(array[x], stored.a, name), _axis(array[y], stored.e, name)
    transform = Affine(width, 0, left, 0, height, top)
    corners = ((0, cols), (0, rows))
    is_stored = np.allclose((~stored @ transform) @ np.array(corners), corners, rtol=0, atol=SAME_PLACE / 10)
    return Grid(rows, cols, stored if is_stored else transform, crs)


def _rotated(array: xr.DataArray, stored: Affine) -> Affine:
    first = np.array([array[name][0, 0].item() for name in ("xc", "yc")]) - stored @ (0.5, 0.5)
    return Affine.translation(*first) @ stored


def _axis(centres: xr.DataArray, stored_step: float, name: str) -> tuple[float, float]:
    """The pixel size and the outer edge along one axis."""
    values = centres.values.astype(np.float64)
    step = (values[-1] - values[0]) / (values.size - 1) if values.size > 1 else stored_step
    tolerance = max(abs(step) * SAME_PLACE, 2 * float(np.spacing(np.abs(centres.values).max())))
    if not step or not np.allclose(values, values[0] + step * np.arange(values.size), rtol=0, atol=tolerance):
        raise InputError(f"The {centres.name} coordinates of {name} are not evenly spaced. Resample it to a grid.")
    return float(step), float(values[0] - step / 2)


def lazy_layer(
    tasks: Iterable[Delayed],
    blocks: Sequence[Window],
    grid: Grid,
    dtype: type,
    nodata: float,
    bands: Sequence[str] = (),
) -> xr.DataArray:
    """The results of one task for each block, as a georeferenced (y, x) or (band, y, x) array."""
    depth = (len(bands),) if bands else ()
    pieces = [da.from_delayed(task, (*depth, *block.shape), dtype) for task, block in zip(tasks, blocks, strict=True)]
    across = sum(block.top == 0 for block in blocks)
    values = da.block([pieces[start : start + across] for start in range(0, len(pieces), across)])
    coords: dict[str, Any] = {"band": list(bands)} if bands else {}
    if grid.transform.is_rectilinear and grid.transform.a:
        coords["y"] = grid.transform.f + grid.transform.e * (np.arange(grid.height) + 0.5)
        coords["x"] = grid.transform.c + grid.transform.a * (np.arange(grid.width) + 0.5)
    array = xr.DataArray(values, coords, ("band", "y", "x")[-values.ndim :])
    if grid.crs:
        array.rio.write_crs(grid.crs, inplace=True)
    array.rio.write_transform(grid.transform, inplace=True)
    array.rio.write_nodata(nodata, inplace=True)
    return array


def histogram_of(image: Any) -> Histogram:
    """Of a dask array or a DataArray of any shape, counted chunk by chunk about one centre."""
    if isinstance(image, xr.DataArray):
        image = _decoded(image.to_dataset(name="image"))["image"].data
    if not isinstance(image, da.Array):
        return Histogram.of(image)
    values = da.ma.filled(image.astype(np.result_type(image.dtype, np.float32)), np.nan)
    step = math.ceil((values.size / _CENTRE_VALUES) ** (1 / max(values.ndim, 1)))
    centre = centre_of(values[(slice(None, None, step),) * values.ndim].compute())

    def counts(chunk: Any) -> Any:
        return count(encode(np.where(np.isfinite(chunk), chunk, np.nan), centre))

    parts = [da.from_delayed(delayed(counts)(chunk), (BINS,), np.int64) for chunk in values.to_delayed().flat]
    return Histogram.from_counts(da.stack(parts).sum(0).compute(), centre)
