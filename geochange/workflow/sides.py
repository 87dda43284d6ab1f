"""What each side of a job is made of: its scenes, the ground that they cover, and their composite."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from geochange.config.schema import Job
from geochange.cube.composite import Composite, footprint
from geochange.cube.grids.union import union_grid
from geochange.cube.reader import SceneReader
from geochange.errors import InputError, PipelineError
from geochange.grid import Grid
from geochange.sources.listing import Entry, dated, list_scenes
from geochange.sources.raster import Raster
from geochange.sources.scene import Scene
from geochange.sources.sides import Side, plan_sides
from geochange.workflow.catalogs import Catalogs

if TYPE_CHECKING:
    from geochange.sources.arrays import ArrayInput

_MOST_NAMED = 3


def open_sides(job: Job, arrays: Mapping[str, Sequence[ArrayInput]]) -> tuple[Job, dict[str, Side]]:
    """`arrays`, by role, stand in for a side's path. The job comes back with what a catalog has settled."""
    catalogs = Catalogs(job)
    listed: dict[str, Sequence[Entry]] = {}
    for role in job.roles:
        if not (source := getattr(job, role)):
            raise PipelineError("A job needs both before and after.")
        if role in arrays:
            listed[role] = [dated(Entry(source, a.raster, a.time, a.orbit, a.raster.label)) for a in arrays[role]]
        else:
            listed[role] = list_scenes(source, catalogs.entries)
    job, units = catalogs.job, {entry.sar for entries in listed.values() for entry in entries}
    if any(units) and len(units) == 1 and not job.image:
        if job.sar not in (None, *units) or job.difference.method != "cva":
            raise PipelineError("These items are radar backscatter, stored as power. Remove sar, index and method.")
        if job.target == "burn":
            raise PipelineError("target: burn needs optical bands, and these items are radar. Try vegetation_loss.")
        job = job.model_copy(update={"sar": units.pop()})
    sides = plan_sides(job, listed)
    if job.scenes:
        from geochange.workflow.history import split_at_since

        sides = split_at_since(job, sides["scenes"])
    return job, {role: _near_area(side, job) for role, side in sides.items()} if job.aoi else sides


def _near_area(side: Side, job: Job) -> Side:
    """A far scene could otherwise lend the output its CRS. If all miss the area, reading its outline says so."""
    from geochange.cube.grids.aoi import read_outline

    @cache
    def meets(grid: Grid) -> bool:
        try:
            return bool(job.aoi and read_outline(job.aoi, grid))
        except InputError:
            return False

    return _without(side, [s for s in side.scenes if len(side.scenes) > 1 and not meets(s.rasters[0].grid)])


def on_grid(side: Side, grid: Grid) -> Side:
    return _without(side, [s for s in side.scenes if len(side.scenes) > 1 and not footprint(s, grid).size])


def _without(side: Side, missing: Sequence[Scene]) -> Side:
    if len(missing) in (0, len(side.scenes)):
        return side
    scenes = tuple(scene for scene in side.scenes if not any(scene is other for other in missing))
    more = f" and {len(missing) - _MOST_NAMED} more" if len(missing) > _MOST_NAMED else ""
    note = f"Left out, as they miss the mapped area: {', '.join(s.label for s in missing[:_MOST_NAMED])}{more}."
    return replace(side, scenes=scenes, notes=(*side.notes, note))


def extent_of(side: Side) -> list[Raster]:
    """Rasters whose overlap is the ground that the side covers."""
    return (
        side.scenes[0].rasters if len(side.scenes) == 1 else [Raster(side.label, union_grid(side.scenes), (), (1, 1))]
    )


def composite_notes(role: str, side: Composite, is_monitored: bool) -> list[str]:
    scenes, total = [reader.scene for reader in side.readers], len(side.readers)
    days = sorted(scene.time.date() for scene in scenes if scene.time)
    span = f", from {days[0]} to {days[-1]}" if len(days) == total else ""
    how = {"first": "first clear view", "last": "last clear view"}.get(side.how, side.how)
    how += ", as power," if side.how == "mean" and side.readers[0].sar else ""
    notes = [f"{role} is {'a series' if is_monitored else f'the {how}'} of {total} scenes{span}."]
    placed = Counter(way for reader in side.readers for way in {group.placement.describe() for group in reader.groups})
    notes += sorted(f"{role}: {count} of its scenes are {way}." for way, count in placed.items() if way)
    if 0 < (bare := sum(not scene.has_cloud_layer for scene in scenes)) < total:
        notes.append(f"{role}: {bare} of its scenes have no cloud layer.")
    return notes + list(dict.fromkeys(note for scene in scenes for note in scene.notes))


def order_notes(sides: Mapping[str, Side]) -> list[str]:
    """Of series whose days overlap, or run backwards."""
    times = [[scene.time for scene in side.scenes if scene.time] for side in sides.values()]
    if len(times) < 2 or not all(times) or sum(map(len, times)) == 2 or max(times[0]) < min(times[1]):
        return []
    last, first = max(times[0]).date(), min(times[1]).date()
    return [
        f"Before has a scene of {last}, and after one of {first}, so before is not wholly earlier. Check the dates."
    ]


def download_bytes(readers: Sequence[SceneReader]) -> int:
    """Of the tiles under the output grid, uncompressed unless a catalog gives the size of their file."""
    total = 0.0
    for group in (group for reader in readers for group in reader.groups if group.raster.is_remote):
        raster, held = group.raster, group.source(readers[0].grid.window)
        pixels = held.aligned(*raster.tile).clipped(raster.grid.window).size if held.size else 0
        total += pixels * (raster.file_bytes / raster.grid.window.size if raster.file_bytes else group.stored_bytes)
    return round(total)


def scene_facts(sides: Mapping[str, Side]) -> dict[str, list[dict[str, Any]]]:
    return {
        role: [{"date": scene.time and str(scene.time.date()), "path": scene.label} for scene in side.scenes]
        for role, side in sides.items()
    }
