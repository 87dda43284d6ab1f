"""Arrays as inputs: DataArrays, Datasets, and plain numpy or dask arrays."""

from __future__ import annotations

import bisect
import datetime as dt
import itertools
import math
import re
import uuid
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.array.utils import meta_from_array
from dask.delayed import delayed
from numpy.typing import NDArray
from rioxarray.exceptions import RioXarrayError

from geochange.config.secrets import redact
from geochange.errors import InputError
from geochange.grid import Window
from geochange.sources.array_headers import grid_of, stored_bands
from geochange.sources.raster import Raster, StoredBand

# The key of `encoding` under which open_pair leaves an `Opened`. Slicing keeps it, and arithmetic drops it.
OPENED = "geochange"

_CHUNK = 2048
_MOST_CHANNELS = 16


@dataclass(frozen=True, eq=False)
class Opened:
    """Where the dask array that is called `name`, made by open_pair, comes from."""

    files: tuple[str, ...]
    name: str

    def __deepcopy__(self, _memo: object) -> Opened:
        return self


@dataclass(frozen=True)
class ArrayInput:
    """A date that is given as an array: its header, and its values as (band, y, x)."""

    raster: Raster
    values: da.Array
    centres: dict[str, NDArray[Any]]  # its own y and x coordinates, if it has them
    files: tuple[str, ...]  # those that it is known to come from
    opened: Opened | None  # if open_pair made it, its fill is NaN already
    time: dt.datetime | None = None
    orbit: int | None = None

    @cached_property
    def _chunks(self) -> dict[Window, Any]:
        return dict(zip(self._between(*self._lines), self.values.to_delayed().flat, strict=True))

    @cached_property
    def _lines(self) -> list[list[int]]:
        return [[0, *itertools.accumulate(sizes)] for sizes in self.values.chunks[1:]]

    @staticmethod
    def _between(rows: list[int], cols: list[int]) -> list[Window]:
        spans = itertools.product(itertools.pairwise(rows), itertools.pairwise(cols))
        return [Window(top, left, bottom, right) for (top, bottom), (left, right) in spans]

    @cached_property
    def is_sliceable(self) -> bool:
        """Whether a small window costs less than its chunk: the array is in memory, or is a file just as opened."""
        graph, name = self.values.dask, self.values.name
        return graph.layers.keys() == {name, f"original-{name}"} or isinstance(graph[name, 0, 0, 0], np.ndarray)

    def chunks_under(self, window: Window) -> list[Window]:
        rows, cols = (
            lines[bisect.bisect(lines, start) - 1 : bisect.bisect_left(lines, stop) + 1]
            for lines, start, stop in zip(self._lines, window[:2], window[2:], strict=True)
        )
        return [chunk for chunk in self._between(rows, cols) if chunk.size]

    def lazy(self, window: Window) -> Any:
        """A chunk, or a part of one, as a `dask.delayed` array."""
        if window in self._chunks:
            return self._chunks[window]
        chunk, *others = self.chunks_under(window)
        held = self.values.dask.get(self._chunks[chunk].key)
        if isinstance(held, np.ndarray) and not others:  # slicing the graph would cost more than the pixels do
            return delayed(held[:, *window.within(chunk)], traverse=False)
        return self.values[:, *window.slices].rechunk(-1).to_delayed().item()


def as_inputs(given: Any, role: str) -> list[ArrayInput]:
    """One for each step of its `time` dimension, if it has one."""
    if not isinstance(given, xr.DataArray | xr.Dataset):
        return [as_input(given, role)]
    if not (count := given.sizes.get("time", 1)):
        raise InputError(f"The {role} array has no step of time. Check the dates that were selected.")
    inputs = []
    for position in range(count):
        step = given.isel(time=position) if "time" in given.dims else given
        found, time, orbit = as_input(step, role), step.coords.get("time"), step.coords.get("sat:relative_orbit")
        if time is not None and time.dtype.kind == "M" and not time.ndim:
            found = replace(found, time=time.values.astype("datetime64[s]").item())
        if orbit is not None and orbit.dtype.kind in "iu" and not orbit.ndim:
            found = replace(found, orbit=int(orbit))
        name = f"{found.raster.path} (step {position + 1})"
        inputs.append(replace(found, raster=replace(found.raster, path=name)) if count > 1 else found)
    return inputs


def as_input(given: Any, role: str) -> ArrayInput:
    """A DataArray, a Dataset with a variable for each band, or a plain (band, row, col) or (row, col) array."""
    name = f"the {role} array"
    if isinstance(given, xr.Dataset):
        parts, bands = _variables(given, name)
    else:
        parts = [_band_y_x(given if isinstance(given, xr.DataArray) else _labelled(given, name), name)]
        bands = stored_bands(parts[0], name)
    first = parts[0]
    values = da.concatenate([part.data for part in parts]).rechunk({0: -1})
    stored = tuple(replace(band, dtype=values.dtype.name) for band in bands)
    centres = {axis: first[dim].values for axis, dim in zip("yx", first.dims[1:], strict=True) if dim in first.coords}
    encodings = [getattr(given, "encoding", {}), *(part.encoding for part in parts)]
    files = [
        file for found in encodings for file in (found[OPENED].files if OPENED in found else [found.get("source")])
    ]
    if isinstance(source := first.encoding.get("source"), str) and len(parts) == 1:
        name += f" of {PurePath(redact(source)).name}"  # which may give away its sensor, or that it is radar
    raster = Raster(name, grid_of(first, name), stored, values.chunksize[1:])
    return ArrayInput(raster, values, centres, tuple(map(str, filter(None, files))), first.encoding.get(OPENED))


def _variables(dataset: xr.Dataset, name: str) -> tuple[list[xr.DataArray], list[StoredBand]]:
    """Each keeps its own nodata and scale."""
    dataset = dataset.set_coords([key for key, variable in dataset.data_vars.items() if variable.ndim < 2])
    if not dataset.data_vars:
        raise InputError(f"{name} is a Dataset without images.")
    parts = [_band_y_x(variable, name) for variable in dataset.data_vars.values()]
    if len(parts) > 1 and any(part.shape[0] > 1 or part.dims[1:] != parts[0].dims[1:] for part in parts):
        listed = ", ".join(map(str, dataset.data_vars))
        raise InputError(f"{name} is a Dataset of {listed}, which are not single bands on one grid. Select one date.")
    bands = [band for part in parts for band in stored_bands(part, name)]
    if len(bands) > len(parts):
        return parts, bands
    for position, (key, variable) in enumerate(dataset.data_vars.items()):
        is_numbered = re.fullmatch(r"band_(\d+|data)", str(key))  # by rioxarray, which keeps the name in long_name
        label = variable.attrs.get("long_name") if is_numbered else str(key)
        bands[position] = replace(bands[position], name=label if isinstance(label, str) else None)
    return parts, bands


def _labelled(given: Any, name: str) -> xr.DataArray:
    values = as_numbers(given, name)
    if values.ndim not in (2, 3):
        raise InputError(f"{name} is shaped {values.shape}. Give (band, row, col) or (row, col).")
    if values.ndim == 3 and values.shape[2] <= _MOST_CHANNELS < min(values.shape[:2]):
        raise InputError(f"{name} is shaped {values.shape}, with its bands last. Give np.moveaxis(array, -1, 0).")
    return xr.DataArray(values, dims=("band", "y", "x")[-values.ndim :])


def as_numbers(given: Any, name: str) -> Any:
    """A numpy or dask array of real numbers, in which NaN takes the place of a mask."""
    try:
        values = given if isinstance(given, da.Array) else np.asanyarray(given)
    except ValueError:
        raise InputError(f"{name} has rows of different lengths. Give an array.") from None
    if values.dtype.kind == "c":
        raise InputError(f"{name} holds complex values. Give their amplitude or power.")
    if values.dtype.kind not in "buif" or not values.size:
        raise InputError(f"{name} is empty, or does not hold numbers. Give an array, not this {type(given).__name__}.")
    if isinstance(values, da.Array) and math.isnan(values.size):
        values = values.copy().compute_chunk_sizes()
    floats = np.result_type(values.dtype, np.float32)
    if isinstance(meta_from_array(values), np.ma.MaskedArray):
        return (da if isinstance(values, da.Array) else np).ma.filled(values.astype(floats), np.nan)
    return values.astype(floats) if values.dtype.name in ("bool", "float16") else values


def _band_y_x(array: xr.DataArray, name: str) -> xr.DataArray:
    """Backed by dask, so that a file behind it is never read whole."""
    try:
        y, x = array.rio.y_dim, array.rio.x_dim
    except RioXarrayError:
        unnamed = tuple(dim for dim in array.dims if dim != "band")[-2:]
        known = [pair for pair in (("lat", "lon"), unnamed) if set(pair) <= set(array.dims) and len(pair) == 2]
        if not known:
            raise InputError(f"{name} needs the dimensions y and x, but has {array.dims}.") from None
        y, x = known[0]
    others = [dim for dim in array.dims if dim not in (y, x)]
    deep = [dim for dim in others if array.sizes[dim] > 1] or [dim for dim in others if dim == "band"]
    if len(deep) > 1:
        raise InputError(f"{name} has the dimensions {array.dims}. Select from them, leaving time, bands, y and x.")
    encoding = array.encoding
    if array.chunks is None:  # the token spares dask the hashing of every value
        array = array.chunk({dim: _CHUNK if dim in (y, x) else -1 for dim in array.dims}, token=uuid.uuid4().hex)
    array = array.copy(False, as_numbers(array.data, name))
    array = array.squeeze([dim for dim in others if dim not in deep], drop=True)
    array = (array if deep else array.expand_dims("band")).transpose(..., y, x)
    array.encoding = encoding
    return array
