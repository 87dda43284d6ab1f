"""Simulated inputs of any size for the benchmarks. Each is made once, in the temporary folder."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from geochange.core.simulation.optical import burn_pair
from geochange.core.simulation.radar import flood_pair
from geochange.grid import Window

FOLDER = Path(tempfile.gettempdir(), "geochange-benchmarks")
CRS, PLACE = "EPSG:32633", Affine(10, 0, 400_000, 0, -10, 5_000_000)
NAMES = ("blue", "green", "red", "nir", "swir1", "swir2")
TILED = {"tiled": True, "blockxsize": 512, "blockysize": 512}
Pair = tuple[Path, Path]


@functools.cache
def _ground(kind: str) -> tuple[np.ndarray, np.ndarray]:
    if kind == "radar":
        flood = flood_pair()
        return flood.before.astype("float32"), flood.after.astype("float32")
    burn = burn_pair()
    dates = [(10_000 * date).astype("float32") for date in (burn.before, burn.after)]
    if kind == "cube":
        weights = np.stack([np.interp(np.linspace(0, 5, 200), range(6), unit) for unit in np.eye(6)], 1)
        return tuple(np.tensordot(weights.astype("float32"), date, 1) for date in dates)
    bands = 4 if kind == "four bands" else 6
    return dates[0][:bands], dates[1][:bands]


def _made(name: str, make: Callable[[Path], object]) -> Path:
    path = FOLDER / name
    if not path.exists():
        FOLDER.mkdir(exist_ok=True)
        make(draft := path.with_name(f"draft-{name}"))
        draft.rename(path)
    return path


def pair(size: int, kind: str = "optical", *, place: Affine = PLACE, **layout: Any) -> Pair:
    """A landscape that repeats under noise that does not. `place` is where the later date lies."""

    def write(date: int, path: Path) -> None:
        ground, rng = _ground(kind)[date], np.random.default_rng(date)
        dtype, predictor = ("float32", 3) if kind == "radar" else ("uint16", 2)
        profile = {"count": len(ground), "dtype": dtype, "crs": CRS, "transform": place if date else PLACE, "nodata": 0}
        options = {"compress": "deflate", "predictor": predictor, "num_threads": "all_cpus", **(layout or TILED)}
        with rasterio.open(path, "w", driver="GTiff", width=size, height=size, **profile, **options) as file:
            file.descriptions = {"optical": NAMES, "radar": ("VV", "VH")}.get(kind, [None] * len(ground))
            for window in Window(0, 0, size, size).split(512, size):
                rows, cols = (np.arange(size)[part] % ground.shape[1] for part in window.slices)
                values = ground[:, rows][:, :, cols]
                noise = rng.random(values.shape, "float32")
                values = values * (0.9 + 0.2 * noise) if kind == "radar" else values + 1 + 40 * noise
                file.write(values.astype(dtype), window=window.slices)

    tag = "-".join([kind.replace(" ", "-"), str(size), *(f"{key}{value}" for key, value in layout.items())])
    before = _made(f"{tag}-before.tif", functools.partial(write, 0))
    return before, _made(f"{tag}-after-{place.c:g}-{place.f:.0f}.tif", functools.partial(write, 1))


def converted(paths: Pair, name: str, **options: Any) -> Pair:
    before, after = (
        _made(f"{path.stem}-{name}", functools.partial(rasterio.shutil.copy, path, **options)) for path in paths
    )
    return before, after


def reprojected(paths: Pair) -> Pair:
    """The later date in the neighbouring UTM zone."""

    def write(path: Path) -> None:
        with (
            rasterio.open(paths[1]) as file,
            WarpedVRT(file, crs="EPSG:32632", resampling=Resampling.bilinear) as moved,
        ):
            rasterio.shutil.copy(moved, path, driver="GTiff", compress="deflate", predictor=2, **TILED)

    return paths[0], _made(f"{paths[1].stem}-zone32.tif", write)


def difference(size: int) -> Path:
    def write(path: Path) -> None:
        with rasterio.open(pair(size)[0]) as before, rasterio.open(pair(size)[1]) as after:
            profile = before.profile | {"count": 1, "dtype": "float32", "nodata": None, "predictor": 3}
            with rasterio.open(path, "w", **profile) as file:
                for _, window in before.block_windows():
                    file.write(before.read(4, window=window) * np.float32(1) - after.read(4, window=window), 1, window)

    return _made(f"difference-{size}.tif", write)


def mosaic(paths: Pair, across: int, down: int, filled: list[tuple[int, int]] | None = None) -> Pair:
    """Copies of a pair side by side in a VRT: everywhere, or only at the (column, row) cells in `filled`."""

    def write(source: Path, path: Path) -> None:
        with rasterio.open(source) as file:
            side, count = file.width, file.count
        size, cells = f'xSize="{side}" ySize="{side}"', filled or [(x, y) for x in range(across) for y in range(down)]
        text = f'<VRTDataset rasterXSize="{across * side}" rasterYSize="{down * side}"><SRS>{CRS}</SRS>'
        text += f"<GeoTransform>{str(PLACE.to_gdal())[1:-1]}</GeoTransform>"
        for band in range(1, count + 1):
            text += f'<VRTRasterBand dataType="UInt16" band="{band}"><NoDataValue>0</NoDataValue>'
            for x, y in cells:
                text += f"<SimpleSource><SourceFilename>{source}</SourceFilename><SourceBand>{band}</SourceBand>"
                text += f'<SrcRect xOff="0" yOff="0" {size}/><DstRect xOff="{x * side}" yOff="{y * side}" {size}/>'
                text += "</SimpleSource>"
            text += "</VRTRasterBand>"
        path.write_text(text + "</VRTDataset>")

    tag = f"{across}x{down}-{len(filled or ())}"
    before, after = (_made(f"{path.stem}-{tag}.vrt", functools.partial(write, path)) for path in paths)
    return before, after
