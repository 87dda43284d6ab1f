"""A first run that needs no data: a simulated fire, and a pipeline that maps it."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from geochange.core.simulation.optical import BANDS, burn_pair
from geochange.errors import OutputError
from geochange.outputs.simulated import write_districts, write_simulated
from geochange.outputs.staging import Staging

FILES = ("before.tif", "after.tif", "after_scl.tif", "truth.tif", "districts.geojson")
PIXEL_SIZE = 20
REFLECTANCE_STEP = 0.0001
SCL_SHADOW, SCL_CLEAR, SCL_CLOUD = 3, 4, 9
_DISTRICTS = {
    "West Hills": [(0, 0), (215, 0), (235, 95), (205, 215), (0, 190)],
    "East Hills": [(215, 0), (400, 0), (400, 150), (300, 175), (205, 215), (235, 95)],
    "Riverside": [(0, 190), (205, 215), (300, 175), (400, 150), (400, 400), (0, 400)],
}

_PIPELINE = """\
# A simulated wildfire. Paths start from this file's folder.
#   Map it:    geochange run pipeline.yaml
#   Score it:  geochange assess out/change.tif --reference truth.tif
# For your own scenes, change the two paths, and remove or replace the mask and the zones.

before: before.tif
after:
  path: after.tif
  mask:                          # cloud and its shadow become "not seen" instead of change
    path: after_scl.tif
    kind: sentinel2_scl

target: burn                     # or flood, or vegetation_loss; without it, any change of the ground
zones: {path: districts.geojson, field: name}
min_area_m2: 5000                # drop changed regions under half a hectare

output:
  mask: out/change.tif           # 0 unchanged, 1 changed, 255 not seen; the only required output
  classes: out/severity.tif      # low, moderate_low, moderate_high and high
  areas: out/areas.csv           # square metres by district and class
  polygons: out/change.gpkg      # a feature for each changed region, with its area and class
  report: out/report.html        # open this one first
"""


def write_demo(folder: str | os.PathLike[str]) -> Path:
    """Write a sample pair, its true change, districts and a pipeline into `folder`, and return the pipeline's path."""
    with drafts_in(Path(folder), [*FILES, "pipeline.yaml"]) as drafts:
        write_burn_sample(*(drafts[name] for name in FILES))
        drafts["pipeline.yaml"].write_text(_PIPELINE, encoding="utf-8")
    return Path(folder, "pipeline.yaml")


@contextmanager
def drafts_in(folder: Path, names: Sequence[str]) -> Iterator[dict[str, Path]]:
    """A draft for each name. All are put in place at the end, or none."""
    paths = {name: folder / name for name in names}
    for path in reversed(paths.values()):
        if os.path.lexists(path):
            raise OutputError(f"{path} already exists, and the demo replaces nothing. Choose a new folder.")
    with Staging(list(paths.values()), inputs=(), overwrite=False) as staging:
        yield {name: staging.draft(path) for name, path in paths.items()}
        staging.commit()


def write_burn_sample(before: Path, after: Path, classification: Path, truth: Path, districts: Path) -> None:
    """Write both dates like Sentinel-2's, the later one's scene classification, the truth and districts."""
    pair = burn_pair()
    for path, reflectance in ((before, pair.before), (after, pair.after)):
        # Steps of 8 are well below the noise, and make the file smaller.
        stored = (8 * np.round(reflectance / REFLECTANCE_STEP / 8)).astype(np.uint16)
        write_simulated(path, stored, pixel_size=PIXEL_SIZE, names=BANDS, nodata=0, scale=REFLECTANCE_STEP)
    classes = np.select([pair.cloud, pair.shadow], [SCL_CLOUD, SCL_SHADOW], SCL_CLEAR)
    write_simulated(classification, classes.astype(np.uint8), pixel_size=PIXEL_SIZE, names=["SCL"])
    write_simulated(truth, pair.truth.astype(np.uint8), pixel_size=PIXEL_SIZE)
    write_districts(districts, _DISTRICTS, pixel_size=PIXEL_SIZE)
