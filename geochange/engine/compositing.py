"""The tasks that make tiles of a composite: one that reads and masks each scene, and one that reduces them.

What a scene shows waits in scratch, and is reduced a few rows at a time, so more scenes need no more memory.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from geochange.core.composite import Look, Reduction, composite, deviation, mosaic, seen_count
from geochange.core.recipe import SarUnit
from geochange.core.validity import Cause
from geochange.cube.composite import Composite
from geochange.cube.pieces import Piece, Pieces
from geochange.cube.reader import Cube
from geochange.engine.tasks import Task, Work
from geochange.grid import Window

if TYPE_CHECKING:
    from geochange.engine.decoding import Decoder, Load

_STRIP_BYTES = 256 << 10  # of one scene, so that a few scenes' strips fit in the processor's cache
_MOST_BYTES = 12 << 20  # of all scenes


def scene_tasks(
    side: Composite, tiles: Sequence[Window], decoder: Decoder, read: Work | None = None
) -> dict[Window, dict[int, Task]]:
    """For each tile, by position, the task of each scene that may show it. Its pieces are `values` and any `causes`."""
    tasks: dict[Window, dict[int, Task]] = {tile: {} for tile in tiles}
    for position, (reader, footprint) in enumerate(zip(side.readers, side.footprints, strict=True)):
        shown = [tile for tile in tiles if tile.clipped(footprint).size and tile not in side.hidden.get(position, ())]
        for tile, reading in zip(shown, decoder.plan(Cube((reader,)), shown), strict=True):
            tasks[tile][position] = task = reading.task("scene", read or _read_scene)
            task.waits = True
    return tasks


def composite_tasks(side: Composite, name: Hashable, tiles: Sequence[Window], decoder: Decoder) -> dict[Window, Task]:
    """The task of each tile. Its one piece is called `name`."""
    sar, tasks = side.readers[0].sar, {}
    plan = _Reducing(
        len(side.scene.bands), bool(side.scene.masks), side.counts_views, side.has_deviation, side.how, sar
    )
    for tile, scenes in scene_tasks(side, tiles, decoder).items():
        is_hidden = any(tile in hidden for hidden in side.hidden.values())
        work = partial(_reduce, plan, name, tile, is_hidden, [side.passes[position] for position in scenes])
        tasks[tile] = Task("composite", work, list(scenes.values()))
    return tasks


class _Reducing(NamedTuple):
    """What a task needs to know of a `Composite`."""

    bands: int
    has_clouds: bool
    counts_views: bool
    has_deviation: bool
    how: Reduction
    sar: SarUnit | None


def _read_scene(load: Load, *needs: Pieces) -> Pieces:
    (patch,), (window,) = load(needs), load.windows
    stack = patch.read(window, integers=True)
    pieces = [] if stack.causes is None else [Piece("causes", window, stack.causes)]
    if stack.causes is None or not stack.causes.all():
        pieces.append(Piece("values", window, stack.values[0]))
    return Pieces(pieces)


def _reduce(
    plan: _Reducing, name: Hashable, tile: Window, is_hidden: bool, passes: Sequence[int], *scenes: Pieces
) -> Pieces:
    bands, has_clouds, counts_views, has_deviation, how, sar = plan
    out = np.empty((bands + has_clouds + counts_views + bands * has_deviation, *tile.shape), np.float32)
    layers = [{piece.name: piece for piece in scene.pieces} for scene in scenes]
    rows = max(1, min(2 * _STRIP_BYTES, _MOST_BYTES // max(len(scenes), 1)) // (4 * bands * tile.shape[1]))
    for strip in (part.moved(tile.top, tile.left) for part in Window(0, 0, *tile.shape).split(rows, tile.shape[1])):
        looks, cloudy, target = [], np.full(strip.shape, is_hidden), out[:, *strip.within(tile)]
        for first, layer in zip(passes, layers, strict=True):
            causes = layer["causes"].part(strip)[0] if "causes" in layer else None
            if causes is not None:
                cloudy |= causes == Cause.CLOUD
            if "values" in layer and (causes is None or not causes.all()):
                unseen = causes > 0 if causes is not None and causes.any() else None
                looks.append((first, Look(layer["values"].part(strip), unseen)))
        joined = [mosaic([look for _, look in same]) for _, same in itertools.groupby(looks, lambda found: found[0])]
        target[:bands] = composite(joined, how, sar) if joined else np.nan
        if counts_views:
            target[bands + has_clouds] = seen_count(joined) if joined else 0
        if has_deviation:
            target[-bands:] = deviation(joined, sar, target[:bands] if how == "median" else None) if joined else 0
            np.copyto(target[-bands:], np.nan, where=np.isnan(target[0]) & ~(cloudy & has_clouds))
        if has_clouds:  # NaN would be counted as missing
            target[bands] = cloudy = cloudy & np.isnan(target[0])
            np.copyto(target[:bands], 0, where=cloudy)
    return Pieces([Piece(name, tile, out)])
