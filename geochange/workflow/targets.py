"""What each output needs before any work: a name that suits its format, and room on its disk."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from geochange.core.targets import index_name
from geochange.cube.grids.areas import PixelAreas
from geochange.errors import OutputError
from geochange.grid import Grid
from geochange.outputs.cog import check_crs
from geochange.outputs.layers import LAYERS
from geochange.outputs.polygons import check_polygon_path
from geochange.outputs.scratch import nearest_existing, require_space
from geochange.workflow import wording
from geochange.workflow.plan import Plan

PICTURES = ("plot", "report")

_FORMATS = {
    **dict.fromkeys(LAYERS, ("a GeoTIFF", (".tif", ".tiff"))),
    "plot": ("a picture", (".png", ".svg", ".pdf", ".jpg", ".jpeg")),
    "report": ("a web page", (".html", ".htm")),
    "areas": ("a table", (".csv",)),
    "summary": ("JSON", (".json",)),
}
# The least that a draft with its overviews takes, in bytes for each pixel and band that is not nodata.
_LEAST_BYTES, _NOISY_BYTES = 1 / 64, 4


def check_formats(paths: Mapping[str, Path], grid: Grid) -> None:
    for key, path in paths.items():
        if key == "polygons":
            check_polygon_path(path, grid)
            continue
        if key in LAYERS:
            check_crs(grid, path)
        if key == "areas" and PixelAreas.of(grid) is None:
            raise OutputError(f"Cannot write {path}: the images are not georeferenced, so they have no areas.")
        kind, endings = _FORMATS[key]
        if path.suffix.lower() not in endings and not path.is_dir():
            raise OutputError(f"Cannot write {path}: the {key} is {kind}. End its name in {' or '.join(endings)}.")


def least_seen(plan: Plan) -> int:
    """How many pixels to plan for before any is read. A mosaic or an area of interest may be nearly empty."""
    is_mosaic = any(len(raster.files) > 1 for date in plan.dates.values() for raster in date.rasters)
    return 1 if is_mosaic or plan.composites or plan.outline else plan.frame.size


def require_room(plan: Plan, targets: Mapping[str, Path], pixels: int) -> None:
    """All drafts exist at once, so those on one disk add up."""
    disks: dict[int, dict[Path, float]] = defaultdict(dict)
    for key, path in targets.items():
        if key in LAYERS:
            size = _NOISY_BYTES * len(bands_of(plan, key)) if LAYERS[key].is_noisy else _LEAST_BYTES
            disks[nearest_existing(path.parent).stat().st_dev][path] = 1 + size * pixels
    for sizes in disks.values():
        require_space(next(iter(sizes)).parent, int(sum(sizes.values())), ", ".join(path.name for path in sizes))


def bands_of(plan: Plan, key: str) -> list[str]:
    """The names of the bands of a raster output."""
    job = plan.job
    if band := LAYERS[key].band:
        return [band]
    if job.target and not job.sar:
        return [index_name(plan.recipe)]
    if job.difference.index:
        return [wording.index_name(job)]
    return [f"{name} (dB)" if job.sar else name for name in plan.band_names]
