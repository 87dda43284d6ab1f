"""A look at each scene of a composite before any is reduced: its untagged fill, and the tiles that clouds hide."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from geochange.cube.composite import Composite
from geochange.cube.pieces import Pieces
from geochange.cube.reader import Cube, SceneReader
from geochange.cube.stored_sample import stored_samples, with_true_fill
from geochange.engine.decoding import Decoder, Load
from geochange.engine.runners import Runner
from geochange.engine.tasks import Task
from geochange.grid import Window

_SIDE = 128
_ACROSS, _ACROSS_IF_TAGGED = 6, 3  # windows


def screen(decoder: Decoder, runner: Runner) -> list[str]:
    """Settle the decoder's composites. Returns what the run should say about their scenes."""
    notes = []
    for token, side in decoder.composites.items():
        side, fills_seen = _with_true_fills(_with_hidden_tiles(side, decoder, runner), decoder, runner)
        decoder.composites[token] = side
        whose = side.scene.label.replace("the composite of", "the")
        notes += [
            f"In {len(scenes)} of {whose}, {fill} were taken as fill (nodata: none under that date keeps them)."
            for fill, scenes in sorted(fills_seen.items())
        ]
        for position, hidden in side.hidden.items():
            if hidden == set(side.raster.tiles_under(side.footprints[position])):
                notes.append(f"{side.readers[position].scene.label} is wholly masked here, so its bands were not read.")
    return notes


def _with_hidden_tiles(side: Composite, decoder: Decoder, runner: Runner) -> Composite:
    """Worth a pass where the bands must be downloaded, and the cloud layer is a small file of its own."""
    tasks = []
    for position, reader in enumerate(side.readers):
        scene = reader.scene
        masks = tuple(mask for mask in scene.masks if mask.raster not in scene.rasters)
        if masks and any(raster.is_remote for raster in scene.rasters):
            alone = Cube((replace(reader, scene=replace(scene, bands=(), masks=masks), fills=()),))
            tiles = side.raster.tiles_under(side.footprints[position])
            readings = decoder.plan(alone, tiles, keep=decoder.has_room_to_spare)
            tasks += [reading.task("clouds", partial(_if_hidden, position)) for reading in readings]
    found: list[tuple[int, Window]] = []
    if tasks:
        runner.run("clouds", tasks, found.extend)
    by_scene = groupby(sorted(found), lambda hidden: hidden[0])
    return replace(side, hidden={position: frozenset(tile for _, tile in tiles) for position, tiles in by_scene})


def _if_hidden(position: int, load: Load, *needs: Pieces) -> Pieces:
    (patch,), (tile,) = load(needs), load.windows
    causes = patch.read(tile).causes
    return Pieces(facts=[(position, tile)] if causes is not None and causes.all() else [])


def _with_true_fills(side: Composite, decoder: Decoder, runner: Runner) -> tuple[Composite, dict[str, set[int]]]:
    """Also gives the scenes in which each fill was seen."""
    tasks = []
    for position, reader in enumerate(side.readers):
        hidden = side.hidden.get(position, ())
        across = _ACROSS if any(band.nodata is None for band in reader.scene.bands) else _ACROSS_IF_TAGGED
        windows = side.footprints[position].spread(across, across, _SIDE) if reader.scene.may_have_fill else []
        windows = [window for window in windows if any(t not in hidden for t in side.raster.tiles_under(window))]
        if rows := [list(row) for _, row in groupby(windows, lambda window: window.top)]:
            readings = decoder.plan_sample(Cube((reader,)), rows, keep=decoder.has_room_to_spare)
            samples = [reading.task("sample", _sample) for reading in readings]
            tasks.append(Task("fill", partial(_settle, position, reader), samples))
    readers, fills_seen = list(side.readers), defaultdict[str, set[int]](set)

    def settle(facts: tuple[int, dict[str, Any], set[str]]) -> None:
        position, settled, seen = facts
        readers[position] = replace(readers[position], **settled)
        for fill in seen:
            fills_seen[fill].add(position)

    if tasks:
        runner.run("scenes", tasks, settle)
    return replace(side, readers=tuple(readers)), fills_seen


def _sample(load: Load, *needs: Pieces) -> Pieces:
    found = []
    for window, patch in zip(load.windows, load(needs), strict=True):
        patch.read(window)
        found.append((stored_samples(load.cube.scenes[0], patch.scenes[0], window), patch.fills_seen[0]))
    return Pieces(facts=found)


def _settle(position: int, reader: SceneReader, *rows: Pieces) -> Pieces:
    samples, seen = zip(*(found for row in rows for found in row.facts), strict=True)
    settled = with_true_fill(reader, samples, is_difference=False)
    # A fill that was no candidate can only have been found by being seen.
    unseen = set(map(str, reader.fills)).difference(*seen)
    fields = {"fills": settled.fills, "holds_classes": settled.holds_classes}
    return Pieces(facts=(position, fields, set(map(str, settled.fills)) - unseen))
