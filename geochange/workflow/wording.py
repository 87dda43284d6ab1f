"""A plan in words: for `check`, and for the notes of a summary."""

from pathlib import PurePath
from typing import Any

from rasterio.crs import CRS

from geochange.config.schema import Job
from geochange.core.histogram import Histogram
from geochange.core.shift import Shift
from geochange.cube.grids.overlap import covered_share
from geochange.cube.reader import SceneReader
from geochange.grid import Grid
from geochange.sources.gdal import applied
from geochange.sources.pairing import unlike_bands
from geochange.sources.scene import Scene
from geochange.workflow.plan import Plan
from geochange.workflow.sides import composite_notes, download_bytes, order_notes, scene_facts


def method_in_words(job: Job) -> str:
    index, direction = job.difference.index, job.difference.direction
    if job.image:
        words = "a ready-made difference image"
    elif job.target:
        words = f"{job.target.replace('_', ' ')} score" + (f" of radar {job.sar}" if job.sar else "")
    elif job.sar:
        words = f"log-ratio of radar {'decibels' if job.sar == 'db' else job.sar}"
    elif index:
        words = f"change in {index_name(job)}"
    else:
        words = "IR-MAD" if job.difference.method == "mad" else "change vector"
    words += "" if direction == "both" else f", {direction} only"
    words += ", corrected by examples" if job.examples else ""
    words = f"lasting departure from the history, by {words}" if job.scenes else words
    return words + (f" ({job.preset})" if job.preset else "")


def index_name(job: Job) -> str:
    index = job.difference.index or ""
    return index.upper() if isinstance(index, str) else "({0} - {1}) / ({0} + {1})".format(*index)


def grid_facts(grid: Grid) -> dict[str, Any]:
    with applied({}):
        crs = grid.crs and CRS.from_wkt(grid.crs).to_string()
    facts = {"height": grid.height, "width": grid.width, "crs": crs, "pixel_size": grid.pixel_size}
    return facts | {"transform": list(grid.transform)[:6]}


def plan_notes(plan: Plan) -> list[str]:
    """What is cropped, resampled and masked."""
    notes = []
    for role, reader in zip(plan.dates, plan.cube.scenes, strict=True):
        title = _title(plan, role)
        if side := plan.composites.get(reader.scene.rasters[0].token):
            notes += composite_notes(title, side, bool(plan.job.scenes))
        notes += [*plan.sides[role].notes, *_date_notes(title, reader)]
    notes += order_notes(plan.sides)
    unlike = unlike_bands(*plan.dates.values()) if len(plan.dates) > 1 else []
    if unlike and plan.job.difference.method != "mad":
        partners = ", ".join(f"{first} with {second}" for first, second in unlike[:4])
        partners += ", ..." if len(unlike) > 4 else ""
        notes.append(f"The dates name their bands differently, so they are compared in order: {partners}.")
    if plan.outline:
        learnt = plan.cube.grid
        notes.append(
            f"Only the area of interest is mapped; the fit uses {learnt.width} x {learnt.height} pixels around it."
        )
    elif any(_is_cropped(reader) for reader in plan.cube.scenes):
        notes.append("The inputs cover different ground, so only their overlap is mapped.")
    notes += plan.cube.exclusion.notes if plan.cube.exclusion else ()
    notes += plan.zones.notes if plan.zones else ()
    if plan.grid.crs is None:
        notes.append("The images have no CRS, so there are no areas.")
    return notes


def _title(plan: Plan, role: str) -> str:
    return (plan.sides[role].role if plan.job.scenes else role).capitalize()


def _date_notes(role: str, reader: SceneReader) -> list[str]:
    files: dict[str, dict[str, None]] = {}
    for band in reader.scene.bands:
        if how := reader.group_of[band.raster, band.index].placement.describe():
            how = "resampled onto the output grid (nearest class)" if reader.holds_classes else how
            files.setdefault(how, {})[PurePath(band.raster.label).name] = None
    notes = [f"{role}: {', '.join(names)} {'is' if len(names) == 1 else 'are'} {how}." for how, names in files.items()]
    notes += reader.scene.notes
    if (band := reader.scene.bands[0]).colours:
        notes.append(f"{role} is a picture with a colour table, so its colours are compared.")
    elif len(reader.scene.bands) == 1 and band.raster.bands[band.index].has_palette:
        notes.append(f"{role} has a colour table. Its stored numbers are compared, not the colours that they show.")
    return notes + list(dict.fromkeys(f"{role} is masked by {mask.title}." for mask in reader.scene.masks))


def _is_cropped(reader: SceneReader) -> bool:
    groups = (reader.group_of[band.raster, band.index] for band in reader.scene.bands)
    return any(
        group.placement.source(reader.grid.window).clipped(group.raster.grid.window) != group.raster.grid.window
        for group in groups
    )


def overlap_shares(plan: Plan) -> dict[str, float]:
    """The share of each date's extent that all dates cover, whatever the area of interest."""
    grids = {role: date.rasters[0].grid for role, date in plan.dates.items()}
    return {role: covered_share(grid, list(grids.values())) for role, grid in grids.items()}


def fill_notes(plan: Plan, seen: list[set[str]]) -> list[str]:
    return [
        f"{role.capitalize()}: {fill} were taken as fill (--set {role}.nodata=none keeps them)."
        for role, fills in zip(plan.dates, seen, strict=True)
        for fill in sorted(fills)
    ]


def shift_notes(shift: Shift | None, corrected: bool) -> list[str]:
    if shift is None or shift.correction == (0, 0):
        return []
    found = f"After is displaced by {shift.rows:+z.1f} rows and {shift.cols:+z.1f} columns"
    if corrected:
        return [f"{found}, and was moved back by whole pixels."]
    return [f"{found}, which draws edges as change. coregister: auto corrects it."]


def direction_note(direction: str) -> str:
    """For a verdict of no change, which dates given in the wrong order also get."""
    return (
        f"Only {'an' if direction == 'increase' else 'a'} {direction} from before to after was looked for. "
        "If you expected change, check the order of the dates, or leave out the direction."
    )


def low_tail_notes(histogram: Histogram) -> list[str]:
    """For a ready-made image whose sign may be the other way round, as that of a burn's `delta` is."""
    low, middle, high = map(histogram.quantile, (0.01, 0.5, 0.99))
    note = "Low values stand out more than high ones, which alone are mapped. If low means changed, set image.scale=-1."
    return [note] if low < 0 and middle - low > 3 * (high - middle) else []


def describe_plan(plan: Plan) -> dict[str, Any]:
    job = plan.job
    return {
        "name": job.name,
        "method": method_in_words(job),
        "grid": grid_facts(plan.grid),
        "overlap": overlap_shares(plan),
        "inputs": {role: _date_facts(side.like) | {"source": side.label} for role, side in plan.sides.items()},
        "scenes": scene_facts(plan.sides),
        "download_bytes": download_bytes(
            [*plan.cube.scenes, *(r for c in plan.composites.values() for r in c.readers)]
        ),
        "notes": plan_notes(plan),
        "outputs": {key: str(path) for key, path in job.output.paths().items()},
        "waits_for_pixels": _waits_for_pixels(plan),
    }


def _date_facts(date: Scene) -> dict[str, Any]:
    bands = [
        {
            "name": name,
            "number": band.index + 1,
            "file": band.raster.label,
            "dtype": band.dtype,
            "nodata": None if band.nodata is None else f"{band.nodata:g}",
            "scale": band.scale,
            "offset": band.offset,
        }
        for name, band in zip(date.common_names, date.bands, strict=True)
    ]
    return {"source": date.label, "bands": bands}


def _waits_for_pixels(plan: Plan) -> list[str]:
    is_pair = not (plan.job.image or plan.job.scenes)
    steps = {
        "untagged fill": any(s.may_have_fill for side in plan.sides.values() for s in side.scenes),
        "the shift between the dates": is_pair,
        "each day's anomaly": bool(plan.job.scenes) and plan.job.normalize != "none",
        "the normalisation": is_pair and plan.job.normalize != "none",
        "the fit and the verdict": True,
    }
    return [step for step, applies in steps.items() if applies]
