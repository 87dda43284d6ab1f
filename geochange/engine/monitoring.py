"""The tasks of a monitor: each scene is read as for a composite, and a tile's whole series is reduced in strips."""

from __future__ import annotations

import datetime as dt
import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from geochange.core.backscatter import SPECKLE_HALO
from geochange.core.composite import Look, mosaic
from geochange.core.monitoring.runs import RUN
from geochange.core.monitoring.seasons import Views
from geochange.core.monitoring.stages import EXTRAS
from geochange.core.monitoring.watch import LEAST_HISTORY, Watch
from geochange.core.pixels import Flags
from geochange.core.validity import Cause
from geochange.cube.composite import Composite
from geochange.cube.pieces import Piece, Pieces
from geochange.cube.reader import Cube, SceneReader
from geochange.engine.compositing import scene_tasks
from geochange.engine.decoding import Decoder, Load, Tile
from geochange.engine.runners import Runner
from geochange.engine.tasks import Task
from geochange.grid import Window
from geochange.sources.raster import StoredBand
from geochange.sources.scene import Band

_HELD_BYTES = 16 << 20  # of all scenes, taken from scratch at once
_WORKED_BYTES = 1 << 20  # of all scenes, so that the arithmetic stays near the processor's cache


def day_of(reader: SceneReader) -> int:
    assert reader.scene.time
    return (reader.scene.time.date() - dt.date(1970, 1, 1)).days


@dataclass(frozen=True, eq=False)
class Monitor:
    """Makes one raster of the `history` and the `watched` scenes: expected bands, observed bands, `EXTRAS`, cloud."""

    history: Composite
    watched: Composite
    watch: Watch

    @cached_property
    def readers(self) -> tuple[SceneReader, SceneReader]:
        """That raster as a pair. The later date ends with the `EXTRAS`."""
        like, names = self.history.scene, self.history.scene.names
        stored = tuple(StoredBand(name, "float32") for name in (*names, *names, *EXTRAS, "cloud"))
        raster = replace(self.history.raster, path="the departures from the history", bands=stored)
        bands = tuple(Band(raster, index, band.name, None, 1.0, 0.0) for index, band in enumerate(stored[:-1]))
        masks = tuple(replace(mask, raster=raster, index=len(bands)) for mask in like.masks or self.watched.scene.masks)
        before, after = (replace(like, bands=own, masks=masks) for own in (bands[: len(names)], bands[len(names) :]))
        return SceneReader(before, raster.grid), SceneReader(after, raster.grid)

    def cube(self, like: Cube, decoder: Decoder) -> Cube:
        """The pair, which `decoder` can read from now on."""
        decoder.makers.append(self._tiles)
        return replace(like, scenes=self.readers)

    def _tiles(self, wanted: Sequence[Tile], decoder: Decoder) -> dict[Tile, Task]:
        (group,) = self.readers[0].groups  # which holds the whole raster
        tiles = [tile for name, tile in wanted if name == group.name]
        if not tiles:  # such as when its scenes are planned
            return {}
        halo, extent = SPECKLE_HALO * bool(self.watch.backscatter), self.history.raster.grid.window
        wider = [tile.grown(halo).clipped(extent) for tile in tiles]
        read, made = partial(_read_despeckled, self.watch) if halo else None, dict[Tile, Task]()
        sides = [(side, scene_tasks(side, wider, decoder, read)) for side in (self.history, self.watched)]
        for tile, held in zip(tiles, wider, strict=True):
            scenes = [(day_of(side.readers[at]), task) for side, tasks in sides for at, task in tasks[held].items()]
            is_hidden = any(tile in hidden for side, _ in sides for hidden in side.hidden.values())
            series = _Series([day for day, _ in scenes], len(self.history.scene.bands))
            work = partial(_reduce, self.watch, series, group.name, tile, bool(self.readers[0].scene.masks), is_hidden)
            made[group.name, tile] = Task("monitor", work, [task for _, task in scenes])
        return made


def read_views(
    readers: Sequence[SceneReader], windows: Sequence[Window], decoder: Decoder, runner: Runner, step: int = 1
) -> list[tuple[Views, tuple[int, int]]]:
    """The whole series of each of a few small windows as it is stored, with its shape. Pixels are `step` apart."""
    rows = [list(row) for _, row in itertools.groupby(windows, lambda window: window.top)]
    tasks = [
        reading.task("sample", partial(_read_windows, position, step))
        for position, reader in enumerate(readers)
        for reading in decoder.plan_sample(Cube((reader,)), rows, keep=decoder.has_room_to_spare)
    ]
    found: list[tuple[tuple[int, Window], Pieces]] = []
    runner.run("history", tasks, found.extend)
    series, scenes = _Series([*map(day_of, readers)], len(readers[0].scene.bands)), dict(found)
    places = [([scenes[at, window] for at in range(len(readers))], _thinned(window, step)) for window in windows]
    return [(series.views(own, window)[0], window.shape) for own, window in places]


@dataclass(frozen=True)
class _Series:
    """The day of each scene, in order. Those of one day, such as neighbouring tiles, are one view."""

    days: Sequence[int]
    bands: int

    def views(self, scenes: Sequence[Pieces], window: Window) -> tuple[Views, Flags]:
        """With the pixels that a cloud layer ever hid."""
        days, cloudy = sorted(set(self.days)), np.zeros(window.shape, bool)
        values = np.zeros((self.bands, len(days), *window.shape), np.float32)
        seen = np.zeros(values.shape[1:], bool)
        by_day = itertools.groupby(zip(self.days, scenes, strict=True), lambda found: found[0])
        for time, (_, same) in enumerate(by_day):
            looks = []
            for _, scene in same:
                layers = {piece.name: piece.part(window) for piece in scene.pieces}
                if (causes := layers.get("causes")) is not None:
                    cloudy |= causes[0] == Cause.CLOUD
                if "values" in layers:
                    looks.append(Look(layers["values"], None if causes is None else causes[0] > 0))
            if looks:
                look = mosaic(looks)
                seen[time] = True if look.unseen is None else ~look.unseen
                np.copyto(values[:, time], look.values, where=seen[time])
        flat = len(days), window.size
        return Views(np.array(days, float), values.reshape(self.bands, *flat), seen.reshape(flat)), cloudy


def _thinned(window: Window, step: int) -> Window:
    return Window(0, 0, *(-(-length // step) for length in window.shape))


def _read_windows(position: int, step: int, load: Load, *needs: Pieces) -> Pieces:
    found = []
    for window, patch in zip(load.windows, load(needs), strict=True):
        stack = patch.read(window, integers=True)
        layers = {"values": stack.values[0]} | ({} if stack.causes is None else {"causes": stack.causes})
        pieces = [Piece(name, _thinned(window, step), kept[:, ::step, ::step].copy()) for name, kept in layers.items()]
        found.append(((position, window), Pieces(pieces)))
    return Pieces(facts=found)


def _read_despeckled(watch: Watch, load: Load, *needs: Pieces) -> Pieces:
    (patch,), (window,) = load(needs), load.windows
    stack = patch.read(window)
    seen = np.ones(window.shape, bool) if stack.causes is None else stack.causes[0] == 0
    pieces = [] if stack.causes is None else [Piece("causes", window, stack.causes)]
    return Pieces([*pieces, Piece("values", window, watch.prepared(stack.values[0], seen))])


def _reduce(
    watch: Watch,
    series: _Series,
    name: Hashable,
    tile: Window,
    has_clouds: bool,
    is_hidden: bool,
    *scenes: Pieces,
) -> Pieces:
    days = set(series.days)
    split, weight = sum(day < watch.since for day in days), 4 * series.bands * max(len(days), 1)
    out = np.empty((2 * series.bands + len(EXTRAS) + 1, *tile.shape), np.float32)
    rows, step = max(1, _HELD_BYTES // (weight * tile.shape[1])), max(256, _WORKED_BYTES // weight)
    for strip in (part.moved(tile.top, tile.left) for part in Window(0, 0, *tile.shape).split(rows, tile.shape[1])):
        views, cloudy = series.views(scenes, strip)
        flat = np.full((len(out), strip.size), np.nan, np.float32)
        for start in range(0, strip.size, step) if split >= LEAST_HISTORY and len(days) - split >= RUN else ():
            run = slice(start, start + step)
            if views.seen[:, run].any():
                found = watch.departure(views.of_pixels(run))
                np.copyto(flat[:-1, run], np.vstack(found[:-1]), where=found.known)
        flat[-1] = hidden = (cloudy.ravel() | is_hidden) & np.isnan(flat[0]) & has_clouds
        np.copyto(flat[:-1], 0, where=hidden)  # NaN would be counted as missing
        out[:, *strip.within(tile)] = flat.reshape(-1, *strip.shape)
    return Pieces([Piece(name, tile, out)])
