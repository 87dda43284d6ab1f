"""A commented pipeline for a pair, saying what its files hold."""

import json
from collections.abc import Iterator, Sequence

from geochange.config.load import build_job
from geochange.config.secrets import redact
from geochange.core.recipe import Recipe, Target
from geochange.core.targets import index_name
from geochange.errors import GeochangeError
from geochange.sources.band_names import is_polarisation
from geochange.sources.listing import list_scenes
from geochange.sources.raster import glimpse
from geochange.sources.scene import Scene, plan_scene
from geochange.workflow.catalogs import Catalogs
from geochange.workflow.plan import make_plan
from geochange.workflow.wording import grid_facts, plan_notes

_TARGETS: dict[Target, str] = {
    "burn": "burnt ground, by severity",
    "flood": "new water, apart from permanent water",
    "vegetation_loss": "clearing, harvest or dieback",
}
_OPTIONS = """
# aoi: district.gpkg        # map only this area; any vector file, in any CRS
# exclude: [lakes.gpkg]     # leave this ground out of the map and the fit
# zones: districts.gpkg     # add up areas in each of these; needs areas or report below
# min_area_m2: 5000         # drop smaller changed regions

output:
  mask: out/change.tif      # 0 unchanged, 1 changed, 255 not seen
  # report: out/report.html
  # classes: out/classes.tif
  # areas: out/areas.csv
  # polygons: out/change.gpkg
  # delta: out/delta.tif
  # summary: out/summary.json
"""


def starter_pipeline(before: str, after: str) -> str:
    """The paths are written as they were given, so the pipeline belongs in the working folder."""
    job = build_job({"before": before, "after": after})
    firsts = [list_scenes(source, Catalogs(job).entries)[0] for source in (job.before, job.after) if source]
    dates = [plan_scene(first.source, None, None) for first in firsts]
    is_radar = any(is_polarisation(name) for date in dates for name in (date.label, *date.names))
    unit, why = _radar_unit(dates[0]) if is_radar else (None, "")
    lines = ["# Save this in the folder where it was made, then: geochange check FILE, and geochange run FILE."]
    try:
        plan = make_plan(job.model_copy(update={"sar": unit}))
        lines += [_comment(f"The mask will be {_size(grid_facts(plan.grid))}."), *map(_comment, plan_notes(plan))]
    except GeochangeError as error:
        lines += [_comment(f"To fix first: {error}")]
    for role, path, date in zip(("before", "after"), (before, after), dates, strict=True):
        lines += ["", f"{role}:", *(f"  {line}" for line in _date_lines(path, date, is_radar))]

    lines += [""]
    if is_radar:
        lines += [
            f"# The files are named like radar, and do not say their unit. This is a guess, since {why}.",
            f"sar: {unit:21}# amplitude, power or db",
            *_target_lines(["flood", "vegetation_loss"]),
        ]
    else:
        lines += _optical_lines(dates)
    return "\n".join(lines) + _OPTIONS


def _radar_unit(date: Scene) -> tuple[str, str]:
    """The likeliest unit, and the reason."""
    band = date.bands[0]
    stored = glimpse(band.raster, band.index)
    values = stored[(stored != 0) & (stored != band.nodata) & (abs(stored) < 1e30)] * band.scale + band.offset
    if (values < 0).sum() > values.size / 2:
        return "db", "most values are negative"
    if values.size and (values == values.round()).all():
        return "amplitude", "the values are whole numbers"
    return "power", "the values are positive fractions, as most calibrated products give power"


def _target_lines(targets: Sequence[Target]) -> Iterator[str]:
    if targets:
        yield "# Change of any kind is mapped. For one kind of event, take one of these:"
    yield from (f"# target: {target:15}   # {_TARGETS[target]}" for target in targets)


def _optical_lines(dates: Sequence[Scene]) -> Iterator[str]:
    bands = [tuple((name or "").replace("nir08", "nir") for name in date.common_names) for date in dates]
    allowed = [
        one for one in _TARGETS if all(len(its) > 1 and index_name(Recipe(target=one, bands=its)) for its in bands)
    ]
    yield from _target_lines(allowed)
    if not allowed:
        yield "# To map one kind of event alone, name the bands, as in {red: 3, nir: 4}, and add a target."
    if not any(date.sensor for date in dates):
        yield "# sar: power                # if the images are radar: amplitude, power or db"


def _date_lines(path: str, date: Scene, is_radar: bool) -> Iterator[str]:
    band = date.bands[0]
    yield f"path: {json.dumps(redact(path), ensure_ascii=False)}"
    if redact(path) != path:
        yield "# The URL's signature was left out. Add it here, or with --set."
    kind = [band.dtype, date.sensor, date.level and f"Level {date.level}"]
    yield _comment(", ".join(map(str, filter(None, [_size(grid_facts(band.raster.grid)), *kind]))))
    yield _comment(f"bands: {json.dumps([b.name or b.index + 1 for b in date.bands], ensure_ascii=False)}")
    if date.level:
        yield f"# Reflectance is stored * {band.scale:g} {band.offset:+g}, from the product's metadata."
    else:
        yield "# nodata: 0               # the file has no tag" if band.nodata is None else f"# nodata: {band.nodata!r}"
        yield f"# scale: {band.scale!r}"
        yield f"# offset: {band.offset!r}"
    if date.has_cloud_layer:
        yield "# mask: {keep: [snow], buffer: 2}   # adjusts its own cloud layer; none turns that off"
    elif not is_radar:
        yield "# mask: {path: SCL.tif, kind: sentinel2_scl}   # clouds; or landsat_qa, hls_fmask"


def _size(grid: dict[str, object]) -> str:
    place = f" of {grid['pixel_size']:.6g} in {str(grid['crs'])[:60]}" if grid["crs"] else ", not georeferenced"
    return f"{grid['width']} x {grid['height']} pixels{place}"


def _comment(text: str) -> str:
    """On one line, so that text from a file cannot become a key."""
    return "# " + " ".join("".join(c if c.isprintable() else " " for c in text).split())
