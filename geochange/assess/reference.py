"""A reference map, raster or polygons, as classes on the grid of the mask that it judges."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

import numpy as np

from geochange.assess.class_map import ClassMap, open_class_map
from geochange.assess.labels import Labels
from geochange.config.locations import with_encoded_query
from geochange.config.secrets import redact
from geochange.core.pixels import CHANGED, NODATA, UNCHANGED, Bytes
from geochange.cube.grids.overlap import refuse_unrelated
from geochange.cube.grids.placement import Placement, place
from geochange.errors import InputError
from geochange.grid import Window
from geochange.sources.signatures import local_files
from geochange.sources.vectors import is_vector

_READ_SIDE = 2048  # of the reference, however much finer it is than the mask


@dataclass(frozen=True)
class Reference:
    label: str
    read: Callable[[Window], Bytes]
    files: list[Path]
    notes: list[str]


@contextmanager
def open_reference(name: str, mask: ClassMap) -> Iterator[Reference]:
    name = with_encoded_query(name)
    if is_vector(name):
        yield _from_polygons(name, mask)
    else:
        with open_class_map(name) as source:
            yield _from_raster(source, mask)


def _from_polygons(name: str, mask: ClassMap) -> Reference:
    from geochange.cube.grids.aoi import files_of, placed_each, read_outline
    from geochange.cube.grids.features import read_features

    label = redact(name)
    try:
        outline = read_outline(name, mask.grid)
    except InputError as error:
        raise InputError(
            f"{label} cannot serve as a reference, which is read like an area of interest.\n{error}"
        ) from None
    files, labels = local_files(files_of(name)), Labels(mask.classes)
    features, layer = read_features(name, "the reference", "reference")
    texts = layer.texts
    note = f"All ground inside the polygons of {label} was read as changed, and all other ground as unchanged."
    if texts is None or not any(labels.knows(text) or Labels().knows(text) for text in texts):
        notes = [note, *[f"The reference field of {label} holds no class, so it was not used."] * (texts is not None)]
        return Reference(label, lambda window: outline.covers(window).view(np.uint8), files, notes)

    def label_of(number: int, text: str) -> int:
        if Labels().knows(text):
            return Labels().read(text, label) or UNCHANGED
        stratum = labels.read(text, f"{label}: feature {number + 1}")
        return NODATA if stratum is None else int(stratum in mask.changes)

    said, placed = np.array(list(starmap(label_of, enumerate(texts)))), placed_each(features, mask.grid)
    changed, unchanged, unknown = (placed.where(said[placed.owners] == value) for value in (CHANGED, UNCHANGED, NODATA))
    # Whoever draws unchanged ground too has not looked at the rest.
    elsewhere = NODATA if UNCHANGED in said else UNCHANGED

    def read(window: Window) -> Bytes:
        yes, no = changed.covers(window), unchanged.covers(window)
        return np.where(yes != no, yes, np.where(yes | unknown.covers(window), NODATA, elsewhere)).astype(np.uint8)

    rest = "is in no score" if elsewhere else "was read as unchanged"
    return Reference(label, read, files, [f"The polygons of {label} say what they hold; all other ground {rest}."])


def _from_raster(source: ClassMap, mask: ClassMap) -> Reference:
    unplaced = source.grid.crs is None and source.grid.transform.is_identity
    if source.grid == mask.grid:
        return Reference(source.label, source.read, source.files, source.notes)
    if unplaced and source.grid.window == mask.grid.window:
        note = f"{source.label} has no georeferencing; being the mask's size, it was matched pixel for pixel."
        return Reference(source.label, source.read, source.files, [*source.notes, note])
    refuse_unrelated(mask.raster, source.raster)
    placement = place(source.grid, mask.grid)
    side = max(1, _READ_SIDE // math.ceil(placement.ratio))

    def read(window: Window) -> Bytes:
        classes = np.empty(window.shape, np.uint8)
        for part in window.split(side, side):
            classes[part.within(window)] = _majority(source, placement, part)
        return classes

    note = f"{source.label} is on another grid; each pixel of the mask took the class that covers most of it."
    return Reference(source.label, read, source.files, source.notes + ([note] if placement.describe() else []))


def _majority(source: ClassMap, placement: Placement, window: Window) -> Bytes:
    if not (held := placement.source(window).clipped(source.grid.window)).size:
        return np.full(window.shape, NODATA, np.uint8)
    view, stored = placement.at(window), source.read(held)
    changed, labelled = (
        view.average(flags.astype(np.float32), held) for flags in (stored == CHANGED, stored != NODATA)
    )
    # Ties are common at 2 x 2, so they go to each class in turn, like the squares of a chessboard.
    rows, cols = np.ogrid[window.slices]
    classes: Bytes = (2 * changed - labelled > np.where((rows + cols) % 2, 1e-4, -1e-4)).view(np.uint8)
    classes[labelled < 0.5] = NODATA
    if (outside := view.outside()) is not None:
        classes[outside] = NODATA
    return classes
