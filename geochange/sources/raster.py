"""A raster's header, and the reading of its stored values."""

from __future__ import annotations

import datetime as dt
import functools
import math
import operator
import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader

from geochange.config.secrets import redact
from geochange.config.values import MAX_BANDS
from geochange.errors import InputError
from geochange.grid import Grid, Window
from geochange.sources.acquisitions import tagged_time, time_in
from geochange.sources.aliases import original
from geochange.sources.gdal import LISTING, current_settings, is_remote, opened
from geochange.sources.products.files import raster_in
from geochange.sources.remote import concurrently, exists, forget, gdal_name
from geochange.sources.signatures import Signatures, new_token, signature, signatures_of

Stored = NDArray[Any]

MASK_BAND = -1  # stands for GDAL's own mask band among band indexes
MAX_PIXELS = 10**12
_SELF_CONTAINED = (".tif", ".tiff", ".jp2")
_LIKELY_SIDECARS = (".aux.xml", ".msk")
WIDEST_STRIP = 32768  # a wider one is decoded once for each such part, so that memory does not grow with it
_LEAST_TILE = 128  # thin strips and tiny tiles are decoded several together
_OWN_MASKS = [MaskFlags.per_dataset], [MaskFlags.per_dataset, MaskFlags.nodata]  # the second is one colour
_ENOUGH_ALPHA = 8000  # pixels, so that they are not all of the edge
_READ_BYTES = 8 << 20  # one request stays within GDAL's cache, so that a tile is not decoded once for each band


@dataclass(frozen=True)
class StoredBand:
    name: str | None
    dtype: str
    nodata: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    tagged_alpha: bool = False
    has_palette: bool = False
    stored_offset: float = 0.0  # in stored values, as GDAL's Sentinel-2 driver lists it without applying it


@dataclass(frozen=True, eq=False)
class Raster:
    """What is known of a file, or of an array, without reading a pixel. Bands count from 0."""

    path: str = field(repr=False)  # for an array, a name
    grid: Grid
    bands: tuple[StoredBand, ...]
    tile: tuple[int, int]  # the least that can be decoded
    has_mask_band: bool = False
    files: tuple[str, ...] = field(default=(), repr=False)  # all that reading it touches; none for an array
    settings: dict[str, str] = field(default_factory=dict, repr=False)
    signatures: Signatures = field(default_factory=dict, repr=False)  # of `files`, when the header was read
    token: str = field(default_factory=new_token, repr=False)  # the same in every copy that travels to a worker
    time: dt.datetime | None = None  # of the acquisition, if a tag gives it
    file_time: dt.datetime | None = None  # TIFF's own date
    file_bytes: int | None = None  # if a catalog gives it

    @property
    def address(self) -> str:
        """What to open now. A catalog's asset adds a signature."""
        return self.path

    def decoded_with(self, index: int) -> Iterable[int]:
        """The bands that are made together with this one, whether or not they are wanted."""
        return (index,)

    def renew(self) -> None:
        """After a read has failed, and before it is tried again."""

    @property
    def label(self) -> str:
        return redact(self.path)

    @property
    def is_geotiff(self) -> bool:
        return self.path.partition("?")[0].lower().endswith((".tif", ".tiff"))

    @functools.cached_property
    def is_remote(self) -> bool:
        return any(map(is_remote, self.files))

    @functools.cached_property
    def is_compound(self) -> bool:
        """Whether it may be put together from several files, as a VRT is, so that its tiles lie anywhere."""
        return len([file for file in self.files if not file.lower().endswith((".xml", ".ovr", ".msk", ".hdr"))]) > 1

    @property
    def names(self) -> list[str | None]:
        return [band.name for band in self.bands]

    def __post_init__(self) -> None:
        if self.grid.window.size > MAX_PIXELS:
            size = f"{self.grid.width:,} x {self.grid.height:,}"
            raise InputError(f"{self.label} is {size} pixels, over the limit of 10^12. Split it into tiles.")
        if len(self.bands) > MAX_BANDS:
            count = f"{len(self.bands):,} bands"
            raise InputError(f"{self.label} has {count}, over the limit of {MAX_BANDS:,}. Keep fewer in the file.")
        if any("complex" in band.dtype for band in self.bands):
            raise InputError(f"{self.label} holds complex values. Convert it to amplitude or power, and set sar.")

    def empty(self, indexes: Sequence[int], window: Window) -> Stored:
        dtype = "uint8" if indexes[0] == MASK_BAND else self.bands[indexes[0]].dtype
        return np.empty((len(indexes), *window.shape), dtype)

    def tiles_under(self, window: Window) -> list[Window]:
        height, width = (-(-_LEAST_TILE // side) * side for side in self.tile)
        shape = height, min(width, WIDEST_STRIP)
        return window.aligned(*shape).clipped(self.grid.window).split(*shape)

    def requests(self, window: Window) -> list[Window]:
        """`window` in parts of whole tiles that are each read in one call."""
        tile_bytes = math.prod(self.tile) * len(self.bands) * np.dtype(self.bands[0].dtype).itemsize
        across = min(max(1, _READ_BYTES // tile_bytes), window.shape[1] // self.tile[1] + 1)
        down = max(1, _READ_BYTES // (tile_bytes * across))
        top, left, *_ = window.aligned(*self.tile)
        parts = window.moved(-top, -left).split(down * self.tile[0], across * self.tile[1])
        return [part.moved(top, left) for part in parts]

    def refuse_other(self, dataset: DatasetReader) -> None:
        if dataset.shape != self.grid.window.shape or dataset.count != len(self.bands):
            raise InputError(f"{self.label} is not the file that the job was planned on. Is it still being written?")

    def read_into(self, out: Stored, dataset: DatasetReader, indexes: Sequence[int], window: Window) -> None:
        self.refuse_other(dataset)
        bounds = (window.top, window.bottom), (window.left, window.right)
        if indexes[0] == MASK_BAND:
            out[0] = dataset.read_masks(1, window=bounds)
        else:
            dataset.read([index + 1 for index in indexes], window=bounds, out=out)


class SeveralRasters(InputError):
    """A container, such as a netCDF file with a variable for each band."""

    def __init__(self, label: str, inside: Sequence[str]) -> None:
        listed = "".join(f"\n  {name}" for name in inside[:12])
        super().__init__(redact(f"{label} has no bands of its own. Give one of the rasters inside it:{listed}"))
        self.inside = {name.rpartition(":")[2].strip('/"'): name for name in inside}


def read_header(path: str) -> Raster:
    path, given = raster_in(path), current_settings()
    forget(path)
    # The signature comes before the header, so that no later version can pass for the one that was read.
    steps: list[Any] = [functools.partial(signature, path), *_sidecar_probes(path, given)]
    signed, *sidecars = concurrently(operator.call, steps)
    settings = _with_listing(path, given, sidecars)
    raster = _header(path, given, settings, {gdal_name(path): signed})
    if settings[LISTING] == "EMPTY_DIR" and LISTING not in given and not raster.grid.crs:  # it may have a world file
        return _header(path, given, given | {LISTING: "TRUE"}, raster.signatures)
    if raster.is_remote and not is_remote(path):  # a VRT, which says all that the sidecars of its sources would
        plain = not raster.has_mask_band and all(map(_is_self_contained, raster.files[1:]))
        return replace(raster, settings={LISTING: "EMPTY_DIR" if plain else "TRUE"} | given)
    return raster


def read_headers(paths: Sequence[str]) -> list[Raster]:
    return concurrently(read_header, paths) if any(map(is_remote, paths)) else list(map(read_header, paths))


def _is_self_contained(path: str) -> bool:
    return path.partition("?")[0].lower().endswith(_SELF_CONTAINED)


def _sidecar_probes(path: str, settings: dict[str, str]) -> list[Callable[[], bool]]:
    """GDAL would ask a server for dozens of sidecars, one after another. A signed URL is good for none."""
    is_worth_asking = is_remote(path) and _is_self_contained(path) and "?" not in path and LISTING not in settings
    return [functools.partial(exists, path + ending) for ending in _LIKELY_SIDECARS if is_worth_asking]


def _with_listing(path: str, settings: dict[str, str], sidecars: Sequence[bool] = ()) -> dict[str, str]:
    """Sidecars on a disk always count. On a server the user's setting decides, or else whether any is there."""
    if not is_remote(path):
        return settings | {LISTING: "FALSE"}
    return {LISTING: "EMPTY_DIR" if _is_self_contained(path) and not any(sidecars) else "TRUE"} | settings


def _header(path: str, given: dict[str, str], settings: dict[str, str], signed: Signatures) -> Raster:
    with opened(path, settings) as dataset:
        _refuse_unusable(dataset, redact(path))
        tags = dataset.descriptions, dataset.dtypes, dataset.nodatavals, dataset.scales, dataset.offsets
        alphas = [meaning == ColorInterp.alpha for meaning in dataset.colorinterp]
        palettes = [
            meaning == ColorInterp.palette and _has_colour_table(dataset, number)
            for number, meaning in enumerate(dataset.colorinterp, 1)
        ]
        added = [_stored_offset(dataset.tags(number)) for number in dataset.indexes]
        bands = tuple(StoredBand(*band) for band in zip(*tags, alphas, palettes, added, strict=True))
        placed = dataset.crs and dataset.transform != Affine.identity()
        grid = Grid(dataset.height, dataset.width, dataset.transform, dataset.crs.to_wkt() if placed else None)
        has_mask_band = dataset.mask_flag_enums[0] in _OWN_MASKS
        files, tile = _sources(dataset, given, {path})
        times: dict[str, Any] = {"time": tagged_time(own := dataset.tags())}
        times["file_time"] = time_in(own.get("TIFFTAG_DATETIME", ""))
    files = [*map(original, files)] or [path]
    signatures = {name: signed[name] for name in files if name in signed}
    signatures |= signatures_of(name for name in files if name not in signed)
    return Raster(path, grid, bands, tile, has_mask_band, tuple(files), settings, signatures, **times)


def _has_colour_table(dataset: DatasetReader, number: int) -> bool:
    """One that gives each number its own grey changes nothing."""
    with suppress(ValueError):  # tagged as a palette, with none
        return any({*colour[:3]} != {entry} for entry, colour in dataset.colormap(number).items())
    return False


def _stored_offset(tags: dict[str, str]) -> float:
    with suppress(ValueError):
        return float(tags.get("BOA_ADD_OFFSET") or tags.get("RADIO_ADD_OFFSET") or 0)
    return 0.0


def _sources(dataset: DatasetReader, settings: dict[str, str], seen: set[str]) -> tuple[list[str], tuple[int, int]]:
    """Every file behind a dataset, and the tile shape that matters: for a VRT, that of its first source."""
    files, tile = list(dataset.files), dataset.block_shapes[0]
    if dataset.driver == "VRT":
        for position, source in enumerate(name for name in dataset.files if name != dataset.name):
            forget(source)
            # A GeoTIFF is whole in itself. Other formats lean on further files, which must be listed too.
            if source not in seen and (position == 0 or not _is_self_contained(source)):
                seen.add(source)
                # A raw file is no raster by itself, and a source that is lost fails when it is read.
                with suppress(InputError), opened(source, _with_listing(source, settings)) as inner:
                    inner_files, inner_tile = _sources(inner, settings, seen)
                    files += inner_files
                    tile = inner_tile if position == 0 else tile
    return list(dict.fromkeys(files)), tile


def _refuse_unusable(dataset: DatasetReader, label: str) -> None:
    if not dataset.count:
        raise SeveralRasters(label, [*map(original, dataset.subdatasets)])
    if dataset.transform == Affine.identity() and (dataset.gcps[0] or dataset.rpcs):
        raise InputError(
            f"{label} is georeferenced only by control points or RPCs, as raw Sentinel-1 is.\n"
            "It needs terrain correction (orthorectification) first."
        )
    if not (math.isfinite(sum(dataset.transform)) and dataset.transform.determinant):
        raise InputError(f"{label} has pixels of no size. Repair its georeferencing.")
    # GDAL reads the missing end of an ENVI file as zeros.
    if dataset.driver == "ENVI" and os.access(dataset.name, os.R_OK):
        header = dataset.tags(ns="ENVI")
        needed = dataset.count * math.prod(dataset.shape) * np.dtype(dataset.dtypes[0]).itemsize
        needed += int(re.sub(r"\D", "", header.get("header_offset", "")) or 0)
        if header.get("file_compression", "0") == "0" and Path(dataset.name).stat().st_size < needed:
            raise InputError(f"{label} is shorter than its header says. Copy or download it again.")


def is_transparency(raster: Raster, index: int) -> bool:
    return opaque_value(raster, index) is not None


@functools.lru_cache(maxsize=64)
def opaque_value(raster: Raster, index: int) -> float | None:
    """The opaque value of an alpha band, or None if it is not one: GDAL also gives the tag to near infrared.

    Transparency is 0 or that value nearly everywhere. The rest is a feathered edge.
    """
    if not raster.bands[index].tagged_alpha:
        return None
    for count in (4, 8, 16, 32):
        stored = glimpse(raster, index, count)
        if (visible := stored[stored > 0]).size > _ENOUGH_ALPHA:
            break
    opaque = visible.max(initial=0)
    return float(opaque) if np.count_nonzero(visible == opaque) >= 0.5 * visible.size else None


def glimpse(raster: Raster, index: int, count: int = 4) -> Stored:
    """A band's stored values in `count` by `count` small windows, as one row."""
    return np.concatenate([part.ravel() for part in glimpses(raster, index, count)])


def glimpses(raster: Raster, index: int, count: int = 4) -> list[Stored]:
    parts = []
    with opened(raster.address, raster.settings) as dataset:
        for window in raster.grid.window.spread(count, count, 64):
            parts.append(raster.empty([index], window))
            raster.read_into(parts[-1], dataset, [index], window)
    return [part[0] for part in parts]
