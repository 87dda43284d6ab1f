"""The bytes of a Cloud-Optimized GeoTIFF: its compressed tiles, and the directories that say where they lie."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash
import zstandard
from isal import isal_zlib
from numpy.typing import NDArray

from geochange.grid import Window

TILE = 512

_IS_OVERVIEW, _WIDTH, _HEIGHT, _TILE_STARTS, _TILE_SIZES, _FIRST_GEO_TAG, _NODATA = (
    254,
    256,
    257,
    324,
    325,
    32768,
    42113,
)
_TYPES = {1: "B", 2: "c", 3: "H", 4: "I", 12: "d", 16: "Q"}
# By this, GDAL knows a COG and fetches a tile in one request: https://gdal.org/drivers/raster/cog.html
_PROMISES = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\n"
    b"BLOCK_TRAILER=LAST_4_BYTES_REPEATED\nKNOWN_INCOMPATIBLE_EDITION=NO\n "
)
_LEADER = _TRAILER = 4  # bytes

Fields = Mapping[int, tuple[int, bytes]]  # each tag's type and values


class Place(NamedTuple):
    """Of a tile. The image is level 0, and its overviews follow."""

    level: int
    row: int
    col: int

    @property
    def finer(self) -> list[Place]:
        """The four tiles under it, row by row."""
        return [Place(self.level - 1, 2 * self.row + row, 2 * self.col + col) for row, col in np.ndindex(2, 2)]


class Tile(NamedTuple):
    """`data` is as the file holds it. `halved` is its share of the next overview, lightly compressed."""

    place: Place
    data: bytes
    checksum: int
    halved: bytes


@dataclass(frozen=True)
class Packer:
    """Compresses tiles, wherever their values are made.

    `is_noisy` values hardly compress, and DEFLATE would take more than twice as long as ZSTD to find that out.
    """

    dtype: str
    count: int
    nodata: float
    is_noisy: bool = False

    @property
    def options(self) -> dict[str, Any]:
        """Those with which GDAL would write the same tiles."""
        codec = {"compress": "zstd" if self.is_noisy else "deflate", "predictor": 3 if self._has_predictor else 1}
        tiles = {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "interleave": "pixel", "endianness": "little"}
        return {"dtype": self.dtype, "count": self.count, "nodata": self.nodata, **codec, **tiles}

    @property
    def _has_predictor(self) -> bool:
        return self.dtype == "float32" and not self.is_noisy

    def tiles(self, window: Window, array: NDArray[Any]) -> list[Tile]:
        """Of (row, col) or (band, row, col) values, with the first overview's tiles that they cover."""
        if window.top % TILE or window.left % TILE:
            raise ValueError(f"{window} does not begin with a tile")
        bands, tiles = array.reshape(self.count, *window.shape), {}
        for part in window.split(TILE, TILE):
            pixels = self._blank() if part.size < TILE**2 else np.empty(self._shape(TILE), self._stored)
            np.stack(list(bands[:, *part.within(window)]), -1, out=pixels[part.within(part)], casting="unsafe")
            place = Place(0, part.top // TILE, part.left // TILE)
            tiles[place] = self._tile(place, pixels)
        for place in {Place(1, row // 2, col // 2) for _, row, col in tiles}:
            if tiles.keys() >= set(finer := place.finer):
                tiles[place] = self.overview_tile(place, [tiles[under].halved for under in finer])
                tiles |= {under: tiles[under]._replace(halved=b"") for under in finer}
        return list(tiles.values())

    def overview_tile(self, place: Place, halves: Sequence[bytes | None]) -> Tile:
        """From the shares of the tiles under it. Every other pixel invents no class."""
        pixels, side = self._blank(), TILE // 2
        for part, halved in zip(Window(0, 0, TILE, TILE).split(side, side), halves, strict=False):
            if halved:
                pixels[part.slices] = np.ndarray(self._shape(side), self._stored, zstandard.decompress(halved))
        return self._tile(place, pixels)

    @property
    def _stored(self) -> np.dtype[Any]:
        return np.dtype(self.dtype).newbyteorder("<")

    def _shape(self, side: int) -> tuple[int, int, int]:
        return side, side, self.count

    def _blank(self) -> NDArray[Any]:
        return np.full(self._shape(TILE), self.nodata, self._stored)

    def _tile(self, place: Place, pixels: NDArray[Any]) -> Tile:
        halved = zstandard.compress(pixels[::2, ::2].copy().data, -5)
        if self._has_predictor:  # TIFF's for floats: each row's highest bytes come first, as differences
            rows = np.concatenate([pixels.view(np.uint8).reshape(TILE, -1, 4)[..., byte] for byte in (3, 2, 1, 0)], 1)
            pixels = np.concatenate([rows[:, : self.count], rows[:, self.count :] - rows[:, : -self.count]], 1)
        data = zstandard.compress(pixels.data, 1) if self.is_noisy else isal_zlib.compress(pixels.data, 2)
        data = b"".join([len(data).to_bytes(_LEADER, "little"), data, data[-_TRAILER:]])
        return Tile(place, data, xxhash.xxh3_64_intdigest(data), halved)


def header(model: bytes, levels: Sequence[tuple[Window, Sequence[int]]]) -> bytes:
    """All that comes before the tiles, which follow it from the coarsest level to the finest, row by row.

    `model` is a small GeoTIFF with the same tags. `levels` are the extent and the size of each tile's `data`, of the
    image and then of its overviews.
    """
    described, total = _fields(model), sum(sum(sizes) for _, sizes in levels)
    of_overviews = {tag: field for tag, field in described.items() if tag < _FIRST_GEO_TAG or tag == _NODATA}

    def before(end: int, is_big: bool) -> bytes:
        directories: list[Fields] = []
        for extent, sizes in levels:
            lengths, end = np.array(sizes, np.int64), end - sum(sizes)
            fields = of_overviews | {_IS_OVERVIEW: _numbers([1])} if directories else described
            starts = _numbers(end + np.cumsum(lengths) - lengths + _LEADER, is_big)
            tiles = {_TILE_STARTS: starts, _TILE_SIZES: _numbers(lengths - _LEADER - _TRAILER)}
            directories.append(fields | tiles | {_WIDTH: _numbers([extent.right]), _HEIGHT: _numbers([extent.bottom])})
        return _laid_out(directories, is_big)

    is_big = len(before(total, True)) + total >= 1 << 32
    return before(len(before(total, is_big)) + total, is_big)


def _numbers(values: Any, is_big: bool = False) -> tuple[int, bytes]:
    kind = 16 if is_big else 4
    return kind, np.asarray(values).astype("<" + _TYPES[kind]).tobytes()


def _fields(file: bytes) -> dict[int, tuple[int, bytes]]:
    """Those of the first directory of a little-endian TIFF."""
    (start,), fields = struct.unpack_from("<I", file, 4), {}
    for entry in range(start + 2, start + 2 + 12 * struct.unpack_from("<H", file, start)[0], 12):
        tag, kind, count, place = struct.unpack_from("<HHII", file, entry)
        size = count * struct.calcsize(_TYPES[kind])
        place = place if size > 4 else entry + 8
        fields[tag] = kind, file[place : place + size]
    return fields


def _laid_out(directories: Sequence[Fields], is_big: bool) -> bytes:
    """As a TIFF or a BigTIFF. The long lists of tiles come last, so that one request fetches all the rest."""
    magic, counter, word = (b"II+\0\x08\0\0\0", "<Q", "Q") if is_big else (b"II*\0", "<H", "I")
    width = struct.calcsize(word)
    promises = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%s\0" % (len(_PROMISES), _PROMISES)
    sizes = (struct.calcsize(counter) + len(fields) * (4 + 2 * width) + width for fields in directories)
    *starts, end = np.cumsum([len(magic) + width + len(promises), *sizes]).tolist()
    parts, longer, inline = [magic, struct.pack(f"<{word}", starts[0]), promises], bytearray(), {}
    entries = [(level, tag) for level, fields in enumerate(directories) for tag in fields]
    for level, tag in sorted(entries, key=lambda entry: entry[1] in (_TILE_STARTS, _TILE_SIZES)):
        _, values = directories[level][tag]
        if len(values) <= width:
            inline[level, tag] = values.ljust(width, b"\0")
        else:
            inline[level, tag] = struct.pack(f"<{word}", end + len(longer))
            longer += values + bytes(len(values) % 2)
    for level, (fields, following) in enumerate(zip(directories, [*starts[1:], 0], strict=True)):
        parts.append(struct.pack(counter, len(fields)))
        for tag, (kind, values) in sorted(fields.items()):
            parts.append(struct.pack(f"<HH{word}", tag, kind, len(values) // struct.calcsize(_TYPES[kind])))
            parts.append(inline[level, tag])
        parts.append(struct.pack(f"<{word}", following))
    return b"".join([*parts, longer])
