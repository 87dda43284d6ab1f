"""A first run from a place and dates: simulated scenes of a fire, in a static STAC catalog."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely.geometry
from rasterio.warp import transform_bounds

from geochange.core.simulation.optical import BANDS, burn_pair
from geochange.outputs.simulated import write_simulated
from geochange.workflow.demo import PIXEL_SIZE, REFLECTANCE_STEP, SCL_CLEAR, SCL_CLOUD, drafts_in

_PIXELS = 240
_CLOUDS = (0.45, 0.4), (0.6, 0.55), (0.3, 0.65)  # where each day's lies, as shares of the scene
_HISTORY = [f"{month}-15" for month in np.arange("2024-06", "2025-06", dtype="datetime64[M]")]  # a year, for monitor
_BEFORE = [*_HISTORY, "2025-06-05", "2025-06-15", "2025-06-25"]
_AFTER = ["2025-07-20", "2025-07-30", "2025-08-09"]
_WHITE = 0.6

_PIPELINE = """\
# A year of simulated scenes and then a wildfire, each with a cloud. Paths start from this file's folder.
#   List the scenes:  geochange check pipeline.yaml
#   Map the change:   geochange run pipeline.yaml
# For a real place, give your own outline and dates, and catalog: {url: earth-search, collection: sentinel-2-c1-l2a}.

catalog: catalog.json
aoi: area.geojson
before: 2025-06-01/2025-06-30
after: 2025-07-15/2025-08-15

output:
  mask: out/change.tif           # 0 unchanged, 1 changed, 255 not seen
  report: out/report.html        # open this one first
"""


def write_series_demo(folder: str | os.PathLike[str]) -> Path:
    """Write the scenes, their catalog, an outline, the true change and a pipeline, and return the pipeline's path."""
    scenes = [f"scenes/{day}{end}" for day in (*_BEFORE, *_AFTER) for end in (".tif", "_SCL.tif", ".json")]
    with drafts_in(Path(folder), [*scenes, "truth.tif", "area.geojson", "catalog.json", "pipeline.yaml"]) as drafts:
        for turn, cloud_at in enumerate(_CLOUDS):
            pair = burn_pair(_PIXELS, cloud_at=cloud_at)
            classes = np.where(pair.cloud | pair.shadow, SCL_CLOUD, SCL_CLEAR).astype(np.uint8)
            unburnt = dict.fromkeys(_BEFORE[turn :: len(_CLOUDS)], np.where(pair.cloud, _WHITE, pair.before))
            for day, ground in (unburnt | {_AFTER[turn]: pair.after}).items():
                image, stored = drafts[f"scenes/{day}.tif"], np.round(ground / REFLECTANCE_STEP).astype(np.uint16)
                write_simulated(image, stored, pixel_size=PIXEL_SIZE, names=BANDS, nodata=0, scale=REFLECTANCE_STEP)
                write_simulated(drafts[f"scenes/{day}_SCL.tif"], classes, pixel_size=PIXEL_SIZE, names=["SCL"])
                item = _item(day, image, float(pair.cloud.mean()))
                drafts[f"scenes/{day}.json"].write_text(json.dumps(item, indent=2))
        write_simulated(drafts["truth.tif"], pair.truth.astype(np.uint8), pixel_size=PIXEL_SIZE)
        links = [{"rel": "item", "href": f"./{name}"} for name in scenes if name.endswith(".json")]
        catalog = {"type": "Catalog", "stac_version": "1.1.0", "id": "demo", "description": "Simulated scenes."}
        drafts["catalog.json"].write_text(json.dumps(catalog | {"links": links}, indent=2))
        drafts["area.geojson"].write_text(json.dumps(item["geometry"]))
        drafts["pipeline.yaml"].write_text(_PIPELINE, encoding="utf-8")
    return Path(folder, "pipeline.yaml")


def _item(day: str, image: Path, cloud_share: float) -> dict[str, Any]:
    with rasterio.MemoryFile(image.read_bytes()) as memory, memory.open() as dataset:
        box = transform_bounds(dataset.crs, "EPSG:4326", *dataset.bounds)
    bands = [{"name": name} for name in BANDS]
    return {
        "type": "Feature",
        "stac_version": "1.1.0",
        "stac_extensions": ["https://stac-extensions.github.io/eo/v2.0.0/schema.json"],
        "id": day,
        "bbox": box,
        "geometry": shapely.geometry.mapping(shapely.box(*box)),
        "properties": {"datetime": f"{day}T11:20:00Z", "eo:cloud_cover": round(100 * cloud_share, 2)},
        "links": [],
        "assets": {
            "image": {"href": f"./{day}.tif", "type": "image/tiff; application=geotiff", "bands": bands},
            "scl": {"href": f"./{day}_SCL.tif", "type": "image/tiff; application=geotiff"},
        },
    }
