"""A commented pipeline for a pair, saying what its files hold."""

import json
from collections.abc import Iterator

from geochange.config.load import build_job
from geochange.config.secrets import redact
from geochange.errors import GeochangeError
from geochange.io.band_names import INDEX_BANDS, is_polarisation
from geochange.io.dates import Date, plan_date
from geochange.workflow.plan import make_plan
from geochange.workflow.wording import grid_facts, plan_notes

_OPTIONS = """
# aoi: district.gpkg        # map only this area; any vector file, in any CRS
# min_area_m2: 5000         # drop smaller changed regions

output:
  mask: out/change.tif      # 0 unchanged, 1 changed, 255 not seen
  # report: out/report.html
  # polygons: out/change.gpkg
  # delta: out/delta.tif
  # summary: out/summary.json
"""


def starter_pipeline(before: str, after: str) -> str:
    """The paths are written as they were given, so the pipeline belongs in the working folder."""
    job = build_job({"before": before, "after": after})
    dates = [plan_date(source, None, None) for source in (job.before, job.after) if source]
    is_radar = any(is_polarisation(name) for date in dates for name in (date.label, *date.names))
    lines = ["# Save this in the folder where it was made, then: geochange check FILE, and geochange run FILE."]
    try:
        plan = make_plan(job.model_copy(update={"sar": "power"}) if is_radar else job)
        lines += [_comment(f"The mask will be {_size(grid_facts(plan.grid))}."), *map(_comment, plan_notes(plan))]
    except GeochangeError as error:
        lines += [_comment(f"To fix first: {error}")]
    for role, path, date in zip(("before", "after"), (before, after), dates, strict=True):
        lines += ["", f"{role}:", *(f"  {line}" for line in _date_lines(path, date))]

    indices = [name for name, bands in INDEX_BANDS.items() if all({*bands} <= {*d.common_names} for d in dates)]
    lines += ["", "# sar: power                # amplitude, power or db" + is_radar * ": set this, the files are radar"]
    if indices:
        lines += [
            f"# difference: {{index: {indices[0]}, direction: decrease}}   # these bands allow {', '.join(indices)}"
        ]
    return "\n".join(lines) + _OPTIONS


def _date_lines(path: str, date: Date) -> Iterator[str]:
    band = date.bands[0]
    yield f"path: {json.dumps(redact(path), ensure_ascii=False)}"
    if redact(path) != path:
        yield "# The URL's signature was left out. Add it here, or with --set."
    yield _comment(f"{_size(grid_facts(band.raster.grid))}, {band.dtype}" + (f", {date.sensor}" if date.sensor else ""))
    yield _comment(f"bands: {json.dumps([b.name or b.index + 1 for b in date.bands], ensure_ascii=False)}")
    yield "# nodata: 0               # the file has no tag" if band.nodata is None else f"# nodata: {band.nodata:g}"
    yield f"# scale: {band.scale:g}"
    yield f"# offset: {band.offset:g}"
    if not date.screens:
        yield "# mask: {path: SCL.tif, kind: sentinel2_scl}   # clouds; or landsat_qa, hls_fmask"


def _size(grid: dict[str, object]) -> str:
    place = f" of {grid['pixel_size']:.6g} in {str(grid['crs'])[:60]}" if grid["crs"] else ", not georeferenced"
    return f"{grid['width']} x {grid['height']} pixels{place}"


def _comment(text: str) -> str:
    """On one line, so that text from a file cannot become a key."""
    return "# " + " ".join("".join(c if c.isprintable() else " " for c in text).split())
