"""Cloud-Optimized GeoTIFFs, written a window at a time in bounded memory and read back before they are trusted."""

from __future__ import annotations

import functools
import shutil
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import rasterio
import rasterio.shutil
import xxhash
from affine import Affine
from numpy.typing import DTypeLike, NDArray
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.errors import NotGeoreferencedWarning

from geochange.errors import OutputError
from geochange.grid import Grid, Window
from geochange.outputs.refusals import writing_through_gdal
from geochange.sources.gdal import linked_libraries, small_block_cache

CELL = 256, 512  # windows are written in multiples of this many rows and columns
_TILE = 512
_PIECE = _TILE, 4 * _TILE  # as much as is read back at once
_UNPLACED = Affine.translation(1, 1)  # drafts need no place, but rasterio warns about a file without one
_DAMAGED = "the file does not read back as it was written"


class CogWriter:
    """Collects windows in a draft beside `path`; `finish` turns it into the COG. Errors name `shown_as`.

    `is_noisy` values hardly compress, and DEFLATE would take five times as long as ZSTD to find that out.
    """

    def __init__(
        self,
        path: Path,
        grid: Grid,
        *,
        dtype: DTypeLike,
        bands: Sequence[str],
        nodata: float,
        colours: Mapping[int, tuple[int, ...]] | None = None,
        is_noisy: bool = False,
        shown_as: Path,
    ) -> None:
        self._path, self._grid, self._shown_as = path.absolute(), grid, shown_as
        self._dtype, self._bands, self._nodata, self._colours = np.dtype(dtype), tuple(bands), nodata, colours
        self._scratch = self._path.with_name(".levels-" + path.name[-100:])
        self._levels: list[_Level] = []
        self._is_noisy = is_noisy
        _silence_libtiff()
        with writing_through_gdal(self._shown_as):
            self._scratch.mkdir(exist_ok=True)
            self._add_level(grid.window)
            if max(grid.window.shape) > _TILE:  # the first overview is made while the values are at hand
                self._add_level(_halved(grid.window), (CELL[0] // 2, CELL[1] // 2))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with rasterio.Env():
            for level in self._levels:
                with suppress(OutputError), writing_through_gdal(self._shown_as):
                    level.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def write(self, window: Window, array: NDArray[Any]) -> None:
        """Store (row, col) or (band, row, col) values, from any thread. What is never written is nodata."""
        whole = self._grid.window
        rows = {window.top, window.bottom} - {whole.bottom}
        cols = {window.left, window.right} - {whole.right}
        if any(row % CELL[0] for row in rows) or any(col % CELL[1] for col in cols):
            raise ValueError(f"{window} is not aligned to {CELL}")
        values = np.asarray(array, self._dtype).reshape(len(self._bands), *window.shape)
        with writing_through_gdal(self._shown_as):
            self._levels[0].store(window, values)
            for overview in self._levels[1:]:
                overview.store_halved(window, values)

    def finish(self, tags: Mapping[str, str], threads: int = 1) -> None:
        with writing_through_gdal(self._shown_as), small_block_cache(), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            for level in self._levels:
                level.close()
            while max(self._levels[-1].extent.shape) > _TILE:
                self._halve(self._levels[-1], threads)
            self._assemble(tags, threads)
            self._verify(tags, threads)
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _add_level(self, extent: Window, cell: tuple[int, int] = CELL) -> _Level:
        path = self._scratch / f"{len(self._levels)}.tif"
        self._levels.append(_Level(path, extent, cell, len(self._bands), self._dtype, self._nodata))
        return self._levels[-1]

    def _halve(self, finer: _Level, threads: int) -> None:
        coarser = self._add_level(_halved(finer.extent))
        _read_through(finer.path, finer.extent, coarser.store_halved, threads)
        coarser.close()

    def _assemble(self, tags: Mapping[str, str], threads: int) -> None:
        (vrt := self._scratch / "levels.vrt").write_text(self._levels_as_vrt(), encoding="utf-8")
        with rasterio.open(vrt, "r+") as source:
            if self._grid.crs:
                source.crs = self._grid.crs
            if self._grid.crs or not self._grid.transform.is_identity:
                source.transform = self._grid.transform
            if self._colours:
                source.write_colormap(1, self._colours)
            source.descriptions, source.nodata = self._bands, self._nodata
            source.update_tags(**tags)
            rasterio.shutil.copy(
                source,
                self._path,
                driver="GTiff",
                copy_src_overviews=True,  # this is what gives a COG's layout
                tiled=True,
                blockxsize=_TILE,
                blockysize=_TILE,
                interleave="pixel",
                photometric="palette" if self._colours else "minisblack",
                bigtiff="if_safer",
                num_threads=threads if len(self._levels) > 1 else 1,
                **self._compression,
            )

    @property
    def _compression(self) -> dict[str, Any]:
        """The quickest settings, as measured. On the long runs of a mask, level 4 is quicker than 1."""
        if self._is_noisy:
            return {"compress": "zstd", "zstd_level": 1}
        return {"compress": "deflate"} | ({"predictor": 3, "zlevel": 1} if self._dtype.kind == "f" else {"zlevel": 4})

    def _levels_as_vrt(self) -> str:
        kind, bands = typename_fwd[dtype_rev[self._dtype.name]], ""
        for band in range(1, len(self._bands) + 1):
            full, *overviews = (
                f'<SourceFilename relativeToVRT="1">{level.path.name}</SourceFilename><SourceBand>{band}</SourceBand>'
                for level in self._levels
            )
            bands += f'<VRTRasterBand dataType="{kind}" band="{band}"><SimpleSource>{full}</SimpleSource>'
            bands += "".join(f"<Overview>{overview}</Overview>" for overview in overviews) + "</VRTRasterBand>"
        return f'<VRTDataset rasterXSize="{self._grid.width}" rasterYSize="{self._grid.height}">{bands}</VRTDataset>'

    def _verify(self, tags: Mapping[str, str], threads: int) -> None:
        """GDAL often reports nothing when the disk fills, so only reading the file tells."""
        with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.open(self._path) as written:  # without a sidecar
            last = f"{(self._grid.width - 1) // _TILE}_{(self._grid.height - 1) // _TILE}"
            end = sum(int(written.get_tag_item(f"BLOCK_{n}_{last}", "TIFF", 1) or 0) for n in ("OFFSET", "SIZE"))
            whole = self._path.stat().st_size >= end + 4  # a COG repeats the last four bytes of each tile
            tagged = written.tags().keys() >= {key for key, value in tags.items() if value.strip()}
            if not (whole and tagged and len(written.overviews(1)) == len(self._levels) - 1):
                raise OSError(_DAMAGED)
            if self._grid.crs and not written.crs:
                raise OutputError(
                    f"Cannot write {self._shown_as}: GeoTIFF cannot hold the inputs' coordinate system. "
                    "Reproject them first, for example with gdalwarp."
                )
        for number, level in enumerate(self._levels):
            options = {"overview_level": number - 1} if number else {}
            _read_through(self._path, level.extent, level.compare, threads, **options)


class _Level:
    """The draft of the image or of one overview, with a checksum of each cell that was put in it."""

    def __init__(
        self, path: Path, extent: Window, cell: tuple[int, int], count: int, dtype: np.dtype[Any], nodata: float
    ) -> None:
        self.path, self.extent, self._cell, self._nodata = path, extent, cell, nodata
        self._lock = threading.Lock()
        self._checksums: dict[Window, int] = {}
        self._draft = rasterio.open(
            path,
            "w",
            driver="GTiff",
            height=extent.bottom,
            width=extent.right,
            count=count,
            dtype=dtype,
            nodata=nodata,
            transform=_UNPLACED,
            tiled=True,
            blockysize=cell[0],
            blockxsize=cell[1],
            interleave="band",
            photometric="minisblack",
            compress="packbits" if dtype.itemsize == 1 else "none",  # for a mask, as fast as none and far smaller
            sparse_ok=True,
            bigtiff="yes",
        )

    def store(self, window: Window, values: NDArray[Any]) -> None:
        for cell in window.split(*self._cell):
            self._checksums[cell] = _checksum(values[:, *cell.within(window)])
        with self._lock:
            self._draft.write(values, window=window.slices)

    def store_halved(self, window: Window, values: NDArray[Any]) -> None:
        """Every other pixel of the finer level: that invents no class, and costs far less than GDAL's resampling."""
        self.store(_halved(window), np.ascontiguousarray(values[:, ::2, ::2]))

    def close(self) -> None:
        with self._lock:
            self._draft.close()

    def compare(self, window: Window, values: NDArray[Any]) -> None:
        for cell in window.split(*self._cell):
            found = values[:, *cell.within(window)]
            if (expected := self._checksums.get(cell)) is None:
                expected = _checksum(np.full_like(found, self._nodata))
            if _checksum(found) != expected:
                raise OSError(_DAMAGED)


def _read_through(
    path: Path, extent: Window, use: Callable[[Window, NDArray[Any]], None], threads: int, **options: int
) -> None:
    """Hand over a whole file piece by piece, from several threads if it has enough pieces."""

    def read(windows: list[Window]) -> None:
        with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.open(path, GEOREF_SOURCES="NONE", **options) as file:
            if file.shape != extent.shape:
                raise OSError(_DAMAGED)
            for window in windows:
                use(window, file.read(window=window.slices))

    pieces = extent.split(*_PIECE)
    if (threads := min(threads, len(pieces) // 4)) < 2:
        return read(pieces)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(read, (pieces[first::threads] for first in range(threads))))


def _halved(window: Window) -> Window:
    return Window(*((edge + 1) // 2 for edge in window))


def _checksum(values: NDArray[Any]) -> int:
    digest = xxhash.xxh3_64()
    for band in values:  # one at a time, to stay in the processor's cache
        if (band := band.copy()).dtype == np.float32:
            cv2.patchNaNs(band, np.nan)  # NaN has many bit patterns, and GDAL may store another
        digest.update(band.data)
    return digest.intdigest()


@functools.cache
def _silence_libtiff() -> None:
    """Stop libtiff printing failed writes straight to standard error, which no GDAL setting does."""
    with suppress(OSError, AttributeError):
        linked = linked_libraries()
        if hasattr(linked, "TIFFOpenOptionsAlloc"):  # from this version on, GDAL hears of errors another way
            linked.TIFFSetErrorHandler(None)
