"""Arrays as inputs: DataArrays, Datasets, and plain numpy or dask arrays."""

from __future__ import annotations

import bisect
import itertools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from dask.delayed import delayed
from numpy.typing import NDArray
from rioxarray.exceptions import RioXarrayError

from geochange.config.secrets import redact
from geochange.core.histogram import BINS, Counts, Histogram, centre_of, count, encode
from geochange.core.validity import missing
from geochange.errors import InputError
from geochange.grid import Window
from geochange.sources.array_headers import grid_of, stored_bands, value_tags
from geochange.sources.raster import Raster, StoredBand

# The key of `encoding` under which open_pair leaves an `Opened`. Slicing keeps it, and arithmetic drops it.
OPENED = "geochange"

_CHUNK = 2048
_CENTRE_VALUES = 250_000
_COUNTED_AT_ONCE = 1 << 22
_MOST_CHANNELS = 16


@dataclass(frozen=True)
class Opened:
    """Where an array from open_pair comes from. `read` gives any window of the dask array that is called `name`."""

    files: tuple[str, ...]
    name: str
    read: Callable[[Window], Any] | None = field(repr=False)

    def __deepcopy__(self, _memo: object) -> Opened:
        return self


@dataclass(frozen=True)
class ArrayInput:
    """A date that is given as an array: its header, and its values as (band, y, x)."""

    raster: Raster
    values: da.Array
    centres: dict[str, NDArray[Any]]  # its own y and x coordinates, if it has them
    files: tuple[str, ...]  # those that it is known to come from
    is_screened: bool  # open_pair has already made its fill NaN
    read: Callable[[Window], Any] | None  # any window of the values, without computing the chunks around it

    @cached_property
    def _chunks(self) -> tuple[Any, list[int], list[int]]:
        rows, cols = ([0, *itertools.accumulate(sizes)] for sizes in self.values.chunks[1:])
        return self.values.to_delayed()[0], rows, cols

    def pieces(self, window: Window, sparse: bool) -> list[tuple[int, int, Any]]:
        """Lazy pieces that cover `window`. Whole chunks are shared by tasks; of a `sparse` one, little is used."""
        if not window.size:
            return []
        if sparse:
            piece = delayed(partial(self.read, window))() if self.read else self.values[:, *window.slices]
            return [(window.top, window.left, piece)]
        chunks, rows, cols = self._chunks
        return [
            (rows[i], cols[j], chunks[i, j])
            for i in range(bisect.bisect(rows, window.top) - 1, bisect.bisect_left(rows, window.bottom))
            for j in range(bisect.bisect(cols, window.left) - 1, bisect.bisect_left(cols, window.right))
        ]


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
    opened = first.encoding.get(OPENED)
    is_untouched = opened and len(parts) == 1 and first.data.name == opened.name
    if isinstance(source := first.encoding.get("source"), str) and len(parts) == 1:
        name += f" of {PurePath(redact(source)).name}"  # which may give away its sensor, or that it is radar
    raster = Raster(name, grid_of(first, name), stored, values.chunksize[1:])
    return ArrayInput(
        raster,
        values,
        centres,
        tuple(map(str, filter(None, files))),
        bool(opened),
        opened.read if opened and is_untouched else None,
    )


def _variables(dataset: xr.Dataset, name: str) -> tuple[list[xr.DataArray], list[StoredBand]]:
    """Each keeps its own nodata and scale."""
    dataset = dataset.set_coords([key for key, variable in dataset.data_vars.items() if not variable.ndim])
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
    values = _numbers(given, name)
    if values.ndim not in (2, 3):
        raise InputError(f"{name} is shaped {values.shape}. Give (band, row, col) or (row, col).")
    if values.ndim == 3 and values.shape[2] <= _MOST_CHANNELS < min(values.shape[:2]):
        raise InputError(f"{name} is shaped {values.shape}, with its bands last. Give np.moveaxis(array, -1, 0).")
    return xr.DataArray(values, dims=("band", "y", "x")[-values.ndim :])


def _numbers(given: Any, name: str) -> Any:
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
    if isinstance(getattr(values, "_meta", values), np.ma.MaskedArray):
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
    if len(deep) > 1 or "time" in deep:
        raise InputError(f"{name} has the dimensions {array.dims}. Select one date, leaving bands, y and x.")
    encoding, chunks = array.encoding, [_CHUNK if dim in (y, x) else -1 for dim in array.dims]
    if array.chunks is None and not array.variable._in_memory:
        array = array.chunk(dict(zip(array.dims, chunks, strict=True)))
    values = _numbers(array.data, name)
    array = array.copy(False, values if array.chunks else da.from_array(values, tuple(chunks), name=False))
    array = array.squeeze([dim for dim in others if dim not in deep], drop=True)
    array = (array if deep else array.expand_dims("band")).transpose(..., y, x)
    array.encoding = encoding
    return array


def histogram_of(image: Any) -> Histogram:
    """Of the valid values of any array. They are counted about one centre, so numpy and any chunks agree to the bit."""
    name = "the difference image"
    if isinstance(image, xr.Dataset):
        raise InputError(f"{name} is a Dataset. Give one of its variables.")
    is_tagged = isinstance(image, xr.DataArray)
    (nodata,), (scale,), (offset,) = value_tags(image, name, 1) if is_tagged else ([None], [1], [0])
    values = _numbers(image.data if is_tagged else image, name)
    values = values if values.ndim else values.reshape(1)

    def decoded(stored: NDArray[Any]) -> NDArray[Any]:
        absent = missing(stored, nodata)
        scaled = stored if (scale, offset) == (1, 0) else stored.astype(np.float64) * scale + offset
        return scaled if absent is None else scaled[~absent]

    def counted(stored: NDArray[Any]) -> Counts:
        return count(encode(decoded(stored), centre))

    def largest(stored: NDArray[Any]) -> NDArray[Any]:
        return np.array([found.max() if (found := decoded(stored)).size else np.nan], np.float64)

    def over_pieces(work: Any, length: int, dtype: type) -> Any:
        if not isinstance(values, da.Array):
            return np.stack(
                [work(piece) for piece in np.array_split(values.ravel(), values.size // _COUNTED_AT_ONCE + 1)]
            )
        pieces = values.to_delayed().flat
        return da.stack([da.from_delayed(delayed(work)(piece), (length,), dtype) for piece in pieces])

    step = math.ceil((values.size / _CENTRE_VALUES) ** (1 / values.ndim))
    sample = decoded(np.asarray(values[(slice(None, None, step),) * values.ndim]))
    centre = centre_of(sample if sample.size else np.fmax.reduce(np.asarray(over_pieces(largest, 1, np.float64))))
    return Histogram.from_counts(np.asarray(over_pieces(counted, BINS, np.int64).sum(0)), centre)
