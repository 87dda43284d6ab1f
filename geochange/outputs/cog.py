"""Cloud-Optimized GeoTIFFs, written a window at a time in bounded memory and read back before they are trusted.

GDAL makes a COG only as the copy of a finished draft, in one thread's pass over raw pixels. Here each tile is
compressed where it is made, and finishing only puts the tiles in order. GDAL still words all the tags.
"""

from __future__ import annotations

import functools
import itertools
import os
import tempfile
import threading
import warnings
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

import rasterio
import xxhash
from rasterio.errors import NotGeoreferencedWarning

from geochange.errors import OutputError
from geochange.grid import Grid, Window
from geochange.outputs.refusals import writing, writing_through_gdal
from geochange.outputs.tiff import TILE, Packer, Place, Tile, header
from geochange.sources.aliases import legible

_SHRINK_BYTES = 16 << 20
_DAMAGED = "the file does not read back as it was written"


class _Drafted(NamedTuple):
    """Where a tile's `data` lies in the draft, and after it its `halved` share."""

    start: int
    size: int
    halved_size: int
    checksum: int


def check_crs(grid: Grid, shown_as: Path) -> None:
    """Refuse one that GDAL would keep in an `.aux.xml` beside the file, such as a rotated pole."""
    if grid.crs and not _fits_geotiff(grid.crs):
        raise OutputError(
            f"Cannot write {shown_as}: GeoTIFF cannot hold the inputs' coordinate system. "
            "Reproject them first, for example with gdalwarp."
        )


@functools.lru_cache
def _fits_geotiff(wkt: str) -> bool:
    place = {"crs": wkt, "transform": rasterio.Affine.scale(2, -2)}
    with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as memory:
        memory.open(driver="GTiff", width=1, height=1, count=1, dtype="uint8", **place).close()
        with memory.open() as written:
            return bool(written.crs)


class CogWriter:
    """Collects tiles in a nameless draft beside `path`; `finish` turns it into the COG. Errors name `shown_as`."""

    def __init__(
        self,
        path: Path,
        grid: Grid,
        packer: Packer,
        *,
        bands: Sequence[str],
        colours: Mapping[int, tuple[int, ...]] | None = None,
        shown_as: Path,
    ) -> None:
        check_crs(grid, shown_as)
        self.packer, self._path, self._grid, self._shown_as = packer, path.absolute(), grid, shown_as
        self._bands, self._colours, self._lock = tuple(bands), colours, threading.Lock()
        self._tiles: dict[Place, _Drafted] = {}
        self._levels = [grid.window]
        while max(self._levels[-1].shape) > TILE:
            self._levels.append(Window(*((edge + 1) // 2 for edge in self._levels[-1])))
        with writing(shown_as):
            self._draft = tempfile.TemporaryFile(dir=self._path.parent)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock, suppress(OSError):
            self._draft.close()

    def write(self, tiles: Iterable[Tile]) -> None:
        """Store what `packer` made, from any thread. What is never written is nodata."""
        with writing(self._shown_as), self._lock:
            for place, data, checksum, halved in tiles:
                start = self._draft.seek(0, os.SEEK_END)
                self._draft.writelines([data, halved])
                self._tiles[place] = _Drafted(start, len(data), len(halved), checksum)

    def finish(self, tags: Mapping[str, str], threads: int = 1) -> None:
        with writing_through_gdal(self._shown_as), rasterio.Env(GDAL_PAM_ENABLED=False), warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            places = [
                [Place(level, top // TILE, left // TILE) for top, left, *_ in extent.split(TILE, TILE)]
                for level, extent in enumerate(self._levels)
            ]
            with ThreadPoolExecutor(threads) as pool:
                for overview in places[1:]:
                    list(pool.map(self._halve, [place for place in overview if place not in self._tiles]))
            levels = [[self._tiles.get(place) or self._blank for place in level] for level in places]
            sizes = ([tile.size for tile in tiles] for tiles in levels)
            head = header(self._model(tags), list(zip(self._levels, sizes, strict=True)))
            tiles = [tile for tiles in reversed(levels) for tile in tiles]
            self._move(head, tiles)
            self._verify(head, tiles, tags)

    def _move(self, head: bytes, tiles: Sequence[_Drafted]) -> None:
        """From the draft's end backwards, so that it shrinks as the file grows, and only one of them needs room."""
        places = itertools.accumulate((tile.size for tile in tiles), initial=len(head))
        with self._path.open("wb") as file, self._draft as draft:
            file.write(head)
            end = draft.seek(0, os.SEEK_END)
            for tile, place in sorted(zip(tiles, places, strict=False), reverse=True):
                if end > tile.start + tile.size + _SHRINK_BYTES:
                    end = draft.truncate(tile.start + tile.size)
                file.seek(place)
                file.write(self._read(tile.start, tile.size))

    def _read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._draft.seek(start)
            return self._draft.read(size)

    def _halve(self, place: Place) -> None:
        if any(finer := [self._tiles.get(under) for under in place.finer]):
            halves = [self._read(tile.start + tile.size, tile.halved_size) if tile else None for tile in finer]
            self.write([self.packer.overview_tile(place, halves)])

    @functools.cached_property
    def _blank(self) -> _Drafted:
        self.write([self.packer.overview_tile(nowhere := Place(-1, 0, 0), [])])
        return self._tiles[nowhere]

    def _model(self, tags: Mapping[str, str]) -> bytes:
        """An empty GeoTIFF that differs from the COG only in its size."""
        grid, photometric = self._grid, "palette" if self._colours else "minisblack"
        place = {"crs": grid.crs, "transform": grid.transform} if grid.crs or not grid.transform.is_identity else {}
        options = {"photometric": photometric, "sparse_ok": True, **place, **self.packer.options}
        with rasterio.MemoryFile() as memory:
            with memory.open(driver="GTiff", width=1, height=1, **options) as model:
                if self._colours:
                    model.write_colormap(1, self._colours)
                model.descriptions = self._bands
                model.update_tags(**{key: legible(value) for key, value in tags.items()})
            return bytes(memory.read())

    def _verify(self, head: bytes, tiles: Sequence[_Drafted], tags: Mapping[str, str]) -> None:
        with self._path.open("rb") as file:
            if file.read(len(head)) != head or any(
                xxhash.xxh3_64_intdigest(file.read(tile.size)) != tile.checksum for tile in tiles
            ):
                raise OSError(_DAMAGED)
        with rasterio.open(self._path) as written:
            tagged = written.tags().keys() >= {key for key, value in tags.items() if value.strip()}
            if not (tagged and len(written.overviews(1)) == len(self._levels) - 1):
                raise OSError(_DAMAGED)
