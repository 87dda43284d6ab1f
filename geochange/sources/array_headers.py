"""What a DataArray says about itself: its grid, and each band's name, nodata and scale."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import rioxarray  # noqa: F401 (it registers .rio)
import xarray as xr
from affine import Affine
from rasterio.crs import CRS

from geochange.errors import InputError
from geochange.grid import SAME_PLACE, Grid
from geochange.sources.raster import StoredBand


def stored_bands(array: xr.DataArray, name: str) -> list[StoredBand]:
    """Of a (band, y, x) array."""
    tags = zip(_band_names(array), *value_tags(array, name, array.shape[0]), strict=True)
    return [StoredBand(label, array.dtype.name, nodata, scale, offset) for label, nodata, scale, offset in tags]


def value_tags(array: xr.DataArray, name: str, count: int) -> tuple[list[Any], list[Any], list[Any]]:
    """Nodata, scale and offset for each of `count` bands: those in `attrs` that `encoding` does not show as applied."""

    def each(keys: tuple[str, ...], default: float | None) -> list[Any]:
        key = next((key for key in keys if array.attrs.get(key) is not None), None)
        if key is None or (default is not None and array.encoding.keys() & keys):
            return [default] * count
        listed = np.ravel(array.attrs[key]).tolist()
        found = listed * count if len(listed) == 1 else _of_own_bands(array, listed)
        try:
            if len(found) == count:
                return [value if value is None or isinstance(value, int) else float(value) for value in found]
        except (TypeError, ValueError):
            pass
        raise InputError(f"attrs['{key}'] of {name} does not give a number for each band. Set it, or remove it.")

    nodata = each(("_FillValue", "nodata", "missing_value", "nodatavals"), None)
    return nodata, each(("scales", "scale_factor"), 1.0), each(("offsets", "add_offset"), 0.0)


def _labels(array: xr.DataArray) -> list[Any]:
    dim = array.dims[0]
    return list(array[dim].values.tolist()) if dim in array.coords else []


def _of_own_bands(array: xr.DataArray, listed: list[Any]) -> list[Any]:
    """An attribute still lists all of the file's bands, in the file's order, after some were selected."""
    labels = _labels(array)
    if labels and all(isinstance(label, int) and 1 <= label <= len(listed) for label in labels):
        return [listed[label - 1] for label in labels] if len(set(labels)) == len(labels) else []
    return listed if len(listed) == array.shape[0] else []


def _band_names(array: xr.DataArray) -> list[str | None]:
    if (labels := _labels(array)) and all(isinstance(label, str) for label in labels):
        return [None if label.isdecimal() else label for label in labels]
    names = _of_own_bands(array, np.ravel(np.array(array.attrs.get("long_name"), object)).tolist())
    return [name if isinstance(name, str) and name else None for name in names] or [None] * array.shape[0]


def grid_of(array: xr.DataArray, name: str) -> Grid:
    """Of a (band, y, x) array. From the coordinates, since the stored transform goes stale when an array is sliced."""
    (_, y, x), (_, rows, cols) = array.dims, array.shape
    array = array.rio.set_spatial_dims(x, y)
    stored = _stored_transform(array)
    crs = array.rio.crs.to_wkt() if array.rio.crs else _crs_of_stackstac(array)
    if {"xc", "yc"} <= array.coords.keys() and (stored.b or stored.d):  # rioxarray's form of a rotated grid
        transform = _rotated(array, stored, name)
    elif x in array.coords and y in array.coords:
        (width, left), (height, top) = _axis(array[x], stored.a, name), _axis(array[y], stored.e, name)
        transform = Affine(width, 0, left, 0, height, top)
        if _is_labelled_by_corners(array, transform):
            transform = Affine.translation(abs(width) / 2, -abs(height) / 2) @ transform
    else:
        transform = stored
    corners = np.array([(0, cols, cols), (0, 0, rows)])
    # Coordinates kept as float32 are far coarser than the transform they were made from.
    rounding = max(_rounding(array[dim].values) if dim in array.coords else 0 for dim in (y, x))
    tolerance = max(Grid(rows, cols, transform, crs).pixel_size * SAME_PLACE / 10, rounding)
    if np.allclose(transform @ corners, stored @ corners, rtol=0, atol=tolerance):
        transform = stored
    return Grid(rows, cols, transform, None if transform == Affine.identity() else crs)


def _crs_of_stackstac(array: xr.DataArray) -> str | None:
    """Its `epsg` coordinate outlives the attributes, which many reductions drop."""
    with suppress(KeyError, TypeError, ValueError):
        return str(CRS.from_epsg(int(array.coords["epsg"].item())).to_wkt())
    return None


def _is_labelled_by_corners(array: xr.DataArray, as_centres: Affine) -> bool:
    """Whether x and y are those of each pixel's top left corner, as stackstac gives them by default."""
    if (given := array.attrs.get("transform")) is not None and len(given) in (6, 9):
        lattice = Affine(*tuple(given)[:6])
    elif "epsg" in array.coords and "spatial_ref" not in array.coords:
        lattice = Affine.scale(as_centres.a, as_centres.e)  # stackstac puts its corners on multiples of the pixel size
    else:
        return False
    if not lattice.determinant:
        return False
    (across, _, _, _, down, _), first = (steps := ~lattice @ as_centres)[:6], np.array(steps @ (0.5, 0.5))
    is_own_size = np.allclose([across, abs(down)], 1, rtol=0, atol=1e-6)
    return bool(is_own_size and np.abs(first - np.round(first)).max() < SAME_PLACE)


def _stored_transform(array: xr.DataArray) -> Affine:
    """As GDAL's netCDF convention has it, or else as rasterio's."""
    mapping = array.coords.get(array.rio.grid_mapping)
    if mapping is not None and "GeoTransform" in mapping.attrs:
        return Affine.from_gdal(*map(float, mapping.attrs["GeoTransform"].split()))
    return Affine(*array.attrs.get("transform", Affine.identity())[:6])


def _rotated(array: xr.DataArray, stored: Affine, name: str) -> Affine:
    (_, y, x), (_, rows, cols) = array.dims, array.shape

    def centre(row: int, col: int) -> Any:
        return np.array([float(array[axis].isel({y: row, x: col})) for axis in ("xc", "yc")])

    first = centre(0, 0)
    across = (centre(0, -1) - first) / (cols - 1) if cols > 1 else np.array([stored.a, stored.d])
    down = (centre(-1, 0) - first) / (rows - 1) if rows > 1 else np.array([stored.b, stored.e])
    middle = first + across * (cols // 2) + down * (rows // 2)
    if not np.allclose(centre(rows // 2, cols // 2), middle, rtol=0, atol=SAME_PLACE * np.hypot(*across)):
        raise InputError(f"The coordinates of {name} are not evenly spaced. Resample it to a grid.")
    return Affine(*np.stack([across, down, first - (across + down) / 2], axis=1).ravel().tolist())


def _axis(centres: xr.DataArray, stored_step: float, name: str) -> tuple[float, float]:
    """The pixel size and the outer edge along one axis."""
    if centres.dtype.kind in "uif":
        values = centres.values.astype(np.float64)
        step = (values[-1] - values[0]) / (values.size - 1) if values.size > 1 else stored_step
        tolerance = max(abs(step) * SAME_PLACE, _rounding(centres.values))
        if step and np.allclose(values, values[0] + step * np.arange(values.size), rtol=0, atol=tolerance):
            return float(step), float(values[0] - step / 2)
    raise InputError(f"The {centres.name} coordinates of {name} are not evenly spaced numbers. Resample it to a grid.")


def _rounding(values: Any) -> float:
    return 2 * float(np.spacing(np.abs(values).max())) if values.dtype.kind == "f" else 0.0
