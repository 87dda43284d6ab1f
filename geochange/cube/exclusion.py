"""Ground that the user leaves out. The cube reads it as unseen, so it enters no sample, histogram or map."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import TYPE_CHECKING

import numpy as np

from geochange.config.mapping import Excluded
from geochange.config.secrets import redact
from geochange.core.pixels import Flags
from geochange.core.validity import missing
from geochange.cube.grids.overlap import refuse_unrelated, shared_window
from geochange.cube.grids.placement import Placement, place
from geochange.errors import InputError
from geochange.grid import Grid, Window
from geochange.sources.band_names import find_band
from geochange.sources.raster import Raster, read_header
from geochange.sources.reading import Read, read_all

if TYPE_CHECKING:
    from geochange.cube.grids.features import Placed

_RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".jp2", ".img", ".nc", ".png", ".asc", ".hgt")


@dataclass(frozen=True, eq=False)
class _Layer:
    raster: Raster
    index: int
    rule: Excluded
    placement: Placement

    def covers(self, window: Window) -> Flags:
        """The pixels of which at least half meets the rule. Where the raster has no value, none does."""
        view = self.placement.at(window)
        if not (held := view.source.clipped(self.raster.grid.window)).size:
            return np.zeros(window.shape, bool)
        stored, band = self.raster.empty((self.index,), held), self.raster.bands[self.index]
        read_all([Read(self.raster, (self.index,), held, stored)])
        values, above, below = stored[0] * band.scale + band.offset, self.rule.above, self.rule.below
        higher, lower = values > (np.inf if above is None else above), values < (-np.inf if below is None else below)
        flags = higher & lower if above is not None and below is not None and above < below else higher | lower
        if (absent := missing(stored[0], band.nodata)) is not None:
            flags &= ~absent
        flags |= np.isin(stored[0], self.rule.values)
        covered: Flags = view.average(flags.astype(np.float32), held) >= 0.5
        return covered if (outside := view.outside()) is None else covered & ~outside


@dataclass(frozen=True, eq=False)
class Exclusion:
    """`parts` are on the cube's grid. `files` are all that they were read from."""

    parts: tuple[_Layer | Placed, ...]
    files: tuple[str, ...]
    notes: tuple[str, ...]

    @classmethod
    def of(cls, entries: Sequence[Excluded], grid: Grid, image: Raster) -> Exclusion:
        """A file that misses the images is only noted, since one list may serve a whole batch."""
        parts, files, notes = [], list[str](), []
        for entry in entries:
            part, own = _from_raster(entry, grid, image) if entry.has_rule else _from_polygons(entry, grid)
            name = PurePath(redact(entry.path)).name
            parts += [part] if part else []
            files += own
            notes += [f"Ground is excluded by {name}." if part else f"{name} misses the images, so excludes nothing."]
        return cls(tuple(parts), tuple(files), tuple(notes))

    def covers(self, window: Window) -> Flags:
        return np.asarray(np.any([np.zeros(window.shape, bool), *(p.covers(window) for p in self.parts)], axis=0))


def _from_raster(entry: Excluded, grid: Grid, image: Raster) -> tuple[_Layer | Placed | None, Sequence[str]]:
    raster = read_header(entry.path)
    if entry.band is None and len(raster.bands) > 1:
        raise InputError(f"exclude: {raster.label} has {len(raster.bands)} bands. Choose one with band.")
    index = find_band(entry.band or 1, raster.names, raster.label)
    if grid.crs and raster.grid.crs and not shared_window(grid, raster.grid).size:
        return None, raster.files
    refuse_unrelated(image, raster)
    return _Layer(raster, index, entry, place(raster.grid, grid)), raster.files


def _from_polygons(entry: Excluded, grid: Grid) -> tuple[_Layer | Placed | None, Sequence[str]]:
    from geochange.cube.grids.aoi import files_of, placed_each
    from geochange.cube.grids.features import read_features

    if (name := PurePath(redact(entry.path))).suffix.lower() in _RASTER_SUFFIXES:
        raise InputError(
            f"exclude: {name.name} is a raster, so say which of its values to leave out.\n"
            f"Write {{path: {name.name}, values: [1]}}, or use above or below."
        )
    polygons = placed_each(read_features(entry.path, "the ground to exclude")[0], grid)
    return polygons if polygons.owners.size else None, files_of(entry.path)
