"""The plan of a job, made from headers. Every error that headers can reveal is raised here."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from geochange.config.inputs import Mask
from geochange.config.schema import Job
from geochange.config.secrets import redact
from geochange.core.fill import Fill, fill_candidates
from geochange.core.recipe import Recipe
from geochange.core.targets import refuse_missing_bands
from geochange.cube.composite import Composite
from geochange.cube.exclusion import Exclusion
from geochange.cube.grids.areas import PixelAreas
from geochange.cube.grids.overlap import common_grid, refuse_unrelated
from geochange.cube.reader import Cube, SceneReader
from geochange.errors import PipelineError
from geochange.grid import Grid, Window
from geochange.sources.pairing import refuse_incomparable
from geochange.sources.scene import Scene
from geochange.sources.sides import Side
from geochange.sources.signatures import Signatures, local_files, refuse_changed, signatures_of
from geochange.version import VERSION
from geochange.workflow.sides import extent_of, on_grid, open_sides

if TYPE_CHECKING:
    from geochange.assess.examples import Examples
    from geochange.cube.grids.aoi import Outline
    from geochange.cube.grids.zones import ZoneMap
    from geochange.engine.decoding import Tile
    from geochange.engine.tasks import Task
    from geochange.sources.arrays import ArrayInput

_ROOF_PIXEL_M2 = 2.5**2


@dataclass(frozen=True, eq=False)
class Plan:
    """`cube` covers the ground to learn from; `frame` is the window of it to map, and `outline` the area in that."""

    job: Job
    dates: dict[str, Scene]  # each side's only scene, or its composite
    cube: Cube
    frame: Window
    outline: Outline | None
    files: tuple[str, ...]
    signatures: Signatures
    arrays: Mapping[str, ArrayInput]  # by the names of their rasters
    decoded: Mapping[Tile, Task]  # the tiles that open_pair sampled
    sides: Mapping[str, Side]
    composites: Mapping[str, Composite]  # by the tokens of their rasters
    zones: ZoneMap | None = None  # on the output's grid
    examples: Examples | None = None  # on the cube's
    may_grow: bool = False  # whether outputs beyond the job's may be asked of its fit later, as in the library

    @property
    def grid(self) -> Grid:
        """The output's."""
        return self.cube.grid.cropped(self.frame)

    @cached_property
    def areas(self) -> PixelAreas | None:
        return PixelAreas.of(self.grid)

    @property
    def counts_classes(self) -> bool:
        """A plain mask is spared the time that classes take."""
        job, needing = self.job, {"classes", "areas", "polygons", "report"}
        return bool(job.target or job.classes or job.zones or job.output.paths().keys() & needing)

    @property
    def own_classes(self) -> tuple[Sequence[float], Sequence[str]]:
        """The user's breaks of delta, and their names."""
        return (self.job.classes.breaks, self.job.classes.names) if self.job.classes else ((), ())

    @property
    def has_clipped_edges(self) -> bool:
        """Whether ground that no date holds lies outside the map. In an area of interest it is wanted, and unseen."""
        return not (self.outline or self.job.image)

    @property
    def recipe(self) -> Recipe:
        job, names = self.job, self.band_names
        return Recipe(
            method="given" if job.image else job.difference.method,
            target=job.target,
            sar=job.sar,
            direction=job.difference.direction,
            normalize=job.normalize == "robust",
            published=job.preset is not None,
            beta=job.context.beta,
            bands=tuple("nir" if name == "nir08" and "nir" not in names else name for name in names),
            find_clouds=job.find_clouds and not self._resolves_roofs,
            **dict(job.em),
            **dict(job.decision),
        )

    @property
    def _resolves_roofs(self) -> bool:
        """Whether a white roof can span so many pixels that nothing tells it from a cloud."""
        corner = Window(0, 0, 1, 1)
        return self.areas is not None and self.areas.weights(corner).item() < _ROOF_PIXEL_M2

    @property
    def band_names(self) -> list[str]:
        """Those of the first date, or else of the second, or else their numbers in the file."""
        first, last = self.cube.scenes[0].scene, self.cube.scenes[-1].scene
        names = (
            last.common_names if not any(first.names) and len(first.bands) == len(last.bands) else first.common_names
        )
        return [name or f"band {band.index + 1}" for name, band in zip(names, first.bands, strict=True)]

    @property
    def band_labels(self) -> list[str]:
        """For a `band` coordinate: the names as the file has them, or else numbers."""
        return [band.name or str(band.index + 1) for band in self.cube.scenes[0].scene.bands]

    @property
    def local_inputs(self) -> list[Path]:
        return local_files(self.files)

    @cached_property
    def fingerprint(self) -> str | None:
        """The same for two jobs only if they give the same mask. None if that cannot be known."""
        if self.arrays or None in self.signatures.values():
            return None
        settings = json.dumps(self.job.model_dump(mode="json", exclude={"name", "compute", "output"}))
        scenes = [scene for side in self.sides.values() for scene in side.scenes]
        tags = [(b.raster.grid, b.name, b.nodata, b.scale, b.offset) for d in scenes for b in d.bands]
        tags += [(s.raster.grid, s.title, s.index, 1, 0) for d in scenes for s in d.masks]
        tags += [(d.rasters[0].grid, d.version, 0, 1, 0) for d in scenes if d.version]
        # In the order of the dates, since two URLs may differ only in the query that is left out.
        signatures = [(redact(name), self.signatures[name]) for name in self.files if name in self.signatures]
        return hashlib.sha256(ascii((VERSION, redact(settings), tags, signatures)).encode()).hexdigest()

    def refuse_changed_inputs(self) -> None:
        refuse_changed(self.signatures)


def make_plan(job: Job, arrays: Mapping[str, Sequence[ArrayInput]] | None = None, *, comparing: bool = True) -> Plan:
    """`arrays`, by role, stand in for the paths of `before`, `after` or `image`. Unless `comparing`, it only reads."""
    arrays = arrays or {}
    job, sides = open_sides(job, arrays)
    if comparing and not job.image:
        refuse_incomparable(job, sides["before"].like, sides["after"].like)
    scene = common_grid([raster for side in sides.values() for raster in extent_of(side)])
    for date in (date for side in sides.values() for date in side.scenes):
        for mask in date.masks:
            refuse_unrelated(date.rasters[0], mask.raster)
    files = [file for side in sides.values() for date in side.scenes for file in date.files]

    frame, outline = scene.window, None
    if job.aoi:
        from geochange.cube.grids import aoi

        outline = aoi.read_outline(job.aoi, scene)
        frame = outline.frame(scene)
        learnt = aoi.with_margin(frame, scene)
        outline = outline.moved(-frame.top, -frame.left)
        scene, frame = scene.cropped(learnt), frame.moved(-learnt.top, -learnt.left)
        files += aoi.files_of(job.aoi)

    def reader_of(date: Scene) -> SceneReader:
        return SceneReader(date, scene, _fill_candidates(date, job), sar=job.sar)

    sides = {role: on_grid(side, scene) for role, side in sides.items()}
    if job.scenes:  # again, without the scenes that miss the area
        from geochange.workflow.history import refuse_short

        refuse_short(job, sides["before"].scenes, sides["after"].scenes)
    baseline = "before" if comparing and not job.scenes else None
    composites = {
        role: Composite.of(side.label, tuple(map(reader_of, side.scenes)), side.how, side.like, role == baseline)
        for role, side in sides.items()
        if len(side.scenes) > 1
    }
    dates = {role: composites[role].scene if role in composites else side.scenes[0] for role, side in sides.items()}
    readers = {role: reader_of(date) for role, date in dates.items()}
    decoded: dict[Tile, Task] = {}
    for role, (array, *later) in arrays.items():
        from geochange.workflow.opened import OpenedScene

        opened = None if later or job.scenes else array.opened
        if isinstance(opened, OpenedScene) and (behind := opened.behind(array, readers[role])):
            readers[role], dates[role], decoded = behind, behind.scene, {**decoded, **opened.decoded}
    exclusion = Exclusion.of(job.exclude, scene, next(iter(dates.values())).rasters[0]) if job.exclude else None
    cube = Cube(tuple(readers.values()), exclusion)
    zones, zone_files = _zones(job, scene.cropped(frame))
    examples, example_files = _examples(job, scene)
    files += [*(exclusion.files if exclusion else ()), *zone_files, *example_files]
    groups = [*cube.groups, *(group for side in composites.values() for group in Cube(side.readers).groups)]
    signatures = {name: found for group in groups for name, found in group.raster.signatures.items()}
    signatures |= signatures_of(name for name in files if name not in signatures)
    by_name = {array.raster.path: array for steps in arrays.values() for array in steps}
    by_token = {side.raster.token: side for side in composites.values()}
    plan = Plan(job, dates, cube, frame, outline, tuple(files), signatures, by_name, decoded, sides, by_token, zones)
    plan = replace(plan, examples=examples)
    if job.target and not job.sar and comparing:
        refuse_missing_bands(plan.recipe, dates["before"].label)
    if job.min_area_m2 and plan.areas is None:
        raise PipelineError("min_area_m2 needs georeferenced images, since plain ones have no areas. Remove it.")
    if job.classes and len(plan.band_names) > 1 and not (job.sar or job.target or job.difference.index):
        raise PipelineError(
            f"classes.breaks needs one delta, but {len(plan.band_names)} bands are compared.\n"
            "Give a target or an index, or choose one band."
        )
    return plan


def _zones(job: Job, grid: Grid) -> tuple[ZoneMap | None, list[str]]:
    """The zones, and the files that they were read from."""
    if not job.zones:
        return None, []
    from geochange.cube.grids.aoi import files_of
    from geochange.cube.grids.zones import ZoneMap

    if PixelAreas.of(grid) is None:
        raise PipelineError("zones needs georeferenced images, since plain ones have no areas. Remove it.")
    return ZoneMap.of(job.zones, grid), files_of(job.zones.path)


def _examples(job: Job, grid: Grid) -> tuple[Examples | None, list[str]]:
    """The examples, and the files that they were read from."""
    if not job.examples:
        return None, []
    from geochange.assess.examples import read_examples
    from geochange.cube.grids.aoi import files_of

    return read_examples(job.examples, grid), files_of(job.examples)


def _fill_candidates(date: Scene, job: Job) -> tuple[Fill, ...]:
    candidates = fill_candidates({band.dtype for band in date.bands}, zero_is_measured=job.image is not None)
    tags = {band.nodata for band in date.bands}
    return tuple(fill for fill in candidates if fill.value not in tags) if date.may_have_fill else ()


def named_inputs(job: Job) -> list[Path]:
    """The files that a job names, whether or not they can be opened."""
    names = [job.aoi, job.examples, *(file.path for file in (*job.exclude, job.zones) if file)]
    sides = [source for source in (job.before, job.after, job.image, job.scenes) if source]
    for source in (*sides, *(scene for side in sides for scene in side.scenes or ())):
        names += [source.path, source.mask.path if isinstance(source.mask, Mask) else None]
        names += map(str, source.bands.values()) if isinstance(source.bands, dict) and not source.path else []
    return local_files(name for name in names if isinstance(name, str))
