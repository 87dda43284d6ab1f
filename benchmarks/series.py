"""Time and peak memory of a job against its number of scenes: `python benchmarks/series.py [PIXELS [monitor]]`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from inputs import CRS, NAMES, PLACE, TILED
from timing import GEOCHANGE, timed

from geochange.core.simulation.optical import burn_pair

DISTINCT = 5  # files for a side. The other scenes are links to them, which are read as if they were different.
SINCE = "2024-01-01"


def write_scenes(folder: Path, size: int) -> None:
    pair, rng, repeat = burn_pair(), np.random.default_rng(0), np.arange(size) % 400
    layout = {"count": 4, "height": size, "width": size, "dtype": "uint16", "nodata": 0, "compress": "deflate"}
    for side, ground in (("before", pair.before), ("after", pair.after)):
        stored = (10_000 * ground[:4]).astype("uint16")[:, repeat][:, :, repeat]
        for number in range(DISTINCT):
            with rasterio.open(
                folder / f"{side}{number}.tif", "w", crs=CRS, transform=PLACE, **layout, **TILED
            ) as file:
                file.write(stored + rng.integers(0, 60, stored.shape, "uint16"))
                file.descriptions = NAMES[:4]


def measure(folder: Path, count: int) -> tuple[float, float]:
    (links := folder / str(count)).mkdir()
    for side in ("before", "after"):
        for number in range(count // 2):
            (links / f"{side}{number}.tif").symlink_to(folder / f"{side}{number % DISTINCT}.tif")
    return timed([GEOCHANGE, "detect", links / "before*.tif", links / "after*.tif", "-q", "-o", links / "mask.tif"])


def measure_monitor(folder: Path, count: int) -> tuple[float, float]:
    """Three years, of which the last is watched and has changed."""
    (links := folder / f"monitor{count}").mkdir()
    for number in range(count):
        day = str(np.datetime64("2022-01-01") + 1095 * number // count)
        (links / f"{day}.tif").symlink_to(folder / f"{'before' if day < SINCE else 'after'}{number % DISTINCT}.tif")
    return timed([GEOCHANGE, "monitor", links / "2*.tif", "--since", SINCE, "-q", "-o", links / "mask.tif"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_scenes(Path(name), int(sys.argv[1]) if sys.argv[1:] else 2745)
        job = measure_monitor if sys.argv[2:] == ["monitor"] else measure
        print("| scenes | time | peak memory |\n|---|---|---|")
        for scenes in (10, 100):
            print("| {} | {:.1f} s | {:.0f} MB |".format(scenes, *job(Path(name), scenes)), flush=True)
