"""The composite of a side's scenes. To the rest of a job it is one raster on the output grid, with tiles of its own."""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from geochange.core.composite import LEAST_VIEWS, Reduction
from geochange.core.validity import Cause
from geochange.cube.grids.overlap import shared_window
from geochange.cube.reader import SceneReader
from geochange.grid import Grid, Window
from geochange.sources.quality import QualityMask
from geochange.sources.raster import Raster, StoredBand
from geochange.sources.scene import Band, Scene

_LEAST_TILE, _LARGEST_TILE = 512, 1024
_ONE_PASS = dt.timedelta(minutes=20)


@dataclass(frozen=True, eq=False)
class CompositeRaster(Raster):
    """Its tiles are those of the first scene, where that lies on the output grid. `origin` is a corner of one."""

    origin: tuple[int, int] = (0, 0)

    def decoded_with(self, index: int) -> Iterable[int]:
        return range(len(self.bands))

    def tiles_under(self, window: Window) -> list[Window]:
        top, left = self.origin
        tiles = window.moved(-top, -left).aligned(*self.tile).split(*self.tile)
        return [tile.moved(top, left).clipped(self.grid.window) for tile in tiles]


@dataclass(frozen=True, eq=False)
class Composite:
    """`readers` are in order of time, and `scene` stands for them all.

    `hidden` holds, by a scene's position, the tiles that its cloud layer covers whole. Its bands are not read there.
    Its raster has the bands, then any of these: what only clouds hide, the number of `views`, each band's `deviation`.
    """

    scene: Scene
    readers: tuple[SceneReader, ...]
    how: Reduction
    counts_views: bool
    has_deviation: bool
    hidden: Mapping[int, frozenset[Window]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, label: str, readers: tuple[SceneReader, ...], how: Reduction, like: Scene, is_baseline: bool
    ) -> Composite:
        """Its bands are named `like` those of one scene. A side that `is_baseline` tells how each pixel varies."""
        counts_views, has_deviation = (
            bool(readers[0].sar) and how in ("mean", "median"),
            is_baseline and len(readers) >= LEAST_VIEWS,
        )
        has_clouds = any(reader.scene.has_cloud_layer for reader in readers)
        extras = ["cloud"] * has_clouds + ["views"] * counts_views + ["deviation"] * has_deviation * len(like.names)
        stored = tuple(StoredBand(name, "float32") for name in (*like.names, *extras))
        group = readers[0].groups[0]
        side = _LARGEST_TILE if min(group.raster.tile) > _LEAST_TILE else _LEAST_TILE
        corner = group.placement.source(Window(0, 0, 1, 1))
        origin = (-corner.top, -corner.left) if not group.placement.describe() else (0, 0)
        raster = CompositeRaster(label, readers[0].grid, stored, (side, _LARGEST_TILE), origin=origin)
        bands = tuple(Band(raster, index, name, None, 1.0, 0.0) for index, name in enumerate(like.names))
        clouds = QualityMask(raster, len(bands), "the cloud layers of its scenes", (1,), cause=Cause.CLOUD)
        scene = Scene(label, bands, (clouds,) * has_clouds, False, like.sensor, like.level, ())
        return cls(scene, readers, how, counts_views, has_deviation)

    @property
    def raster(self) -> Raster:
        return self.scene.bands[0].raster

    @property
    def views(self) -> SceneReader:
        return self._layer("views")

    @property
    def deviation(self) -> SceneReader:
        return self._layer("deviation")

    def _layer(self, name: str) -> SceneReader:
        extras = list(enumerate(self.raster.bands))[len(self.scene.bands) :]
        bands = tuple(Band(self.raster, index, name, None, 1.0, 0.0) for index, band in extras if band.name == name)
        return SceneReader(replace(self.scene, bands=bands, masks=()), self.raster.grid)

    @cached_property
    def footprints(self) -> list[Window]:
        """The part of the output grid that each scene may cover."""
        grid = self.raster.grid
        return [footprint(reader.scene, grid).grown(1).clipped(grid.window) for reader in self.readers]

    @cached_property
    def passes(self) -> list[int]:
        """For each scene, the position of the first of its pass. Where tiles of one pass overlap, they count once."""
        firsts: list[int] = []
        scenes = [reader.scene for reader in self.readers]
        for position, scene in enumerate(scenes):
            first = firsts[-1] if firsts else 0
            is_beside = position > 0 and all(_is_beside(scene, other) for other in scenes[first:position])
            firsts.append(first if is_beside else position)
        return firsts


def footprint(scene: Scene, grid: Grid) -> Window:
    return shared_window(grid, scene.rasters[0].grid)


def _is_beside(scene: Scene, other: Scene) -> bool:
    if not (scene.time and other.time and abs(scene.time - other.time) < _ONE_PASS):
        return False
    return scene.sensor == other.sensor and scene.rasters[0].grid != other.rasters[0].grid
