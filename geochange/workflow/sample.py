"""Draws a stratified random sample of a mask's pixels, for a person to label."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from geochange.assess.class_map import ClassMap, open_class_map
from geochange.assess.points import check_points_path, write_points
from geochange.core.accuracy import LEAST_PER_CLASS, allocate
from geochange.cube.grids.areas import PixelAreas, count_values, transformed
from geochange.errors import InputError, PipelineError
from geochange.outputs.staging import Staging

MAX_POINTS = 100_000
_CANDIDATES = 20  # pixels drawn evenly for each point, which is then chosen among them by area
_AVOIDS_POLYGONS = (
    "No point lies in a polygon that was an example. The estimates take that ground to be mapped as well as the rest, "
    "so keep such polygons small."
)


@dataclass(frozen=True)
class Sample:
    output: str
    points: dict[str, int]  # by the map's class
    seed: int
    notes: list[str]


def draw_sample(
    mask: str | Path, output: str | Path, *, count: int = 600, seed: int = 0, overwrite: bool = False
) -> Sample:
    """Write `count` points to a .csv or .gpkg file, shuffled and without the map's answer."""
    if not 2 * LEAST_PER_CLASS <= count <= MAX_POINTS:
        raise PipelineError(
            f"A sample of {count:,} points is not possible: each class needs {LEAST_PER_CLASS}, and the limit is "
            f"{MAX_POINTS:,}. Choose -n from {2 * LEAST_PER_CLASS}."
        )
    check_points_path(output := Path(output))
    random = np.random.default_rng(seed)
    with open_class_map(mask) as source, Staging([output], inputs=source.files, overwrite=overwrite) as staging:
        census = np.array([count_values(source.strata(w))[: len(source.names)] for w in source.blocks], np.int64)
        if not census.any():
            raise InputError(f"{source.label} is all nodata, so there is nothing to sample. Check the mask.")
        pixels = census.sum(axis=0).tolist()
        if count < (needed := sum(min(there, LEAST_PER_CLASS) for there in pixels)):
            raise PipelineError(
                f"Each class of {source.label} needs {LEAST_PER_CLASS} points. Choose -n from {needed}."
            )
        sizes = allocate(count, pixels)
        chosen = [_draw(source, value, census[:, value], size, random) for value, size in enumerate(sizes)]
        sizes = tuple(map(len, chosen))
        rows, cols = random.permutation(np.concatenate(chosen)).T
        x, y = transformed(source.grid.transform, cols + 0.5, rows + 0.5)
        write_points(staging.draft(output), x, y, source.grid, shown_as=output)
        staging.commit()
    scarce = [
        f"The mask has only {there} {name} pixels, and the sample holds them all."
        for name, size, there in zip(source.names, sizes, pixels, strict=True)
        if 0 < there == size
    ]
    notes = source.notes + scarce + [_AVOIDS_POLYGONS] * bool(source.examples.polygons)
    return Sample(str(output), dict(zip(source.names, sizes, strict=True)), seed, notes)


def _draw(
    source: ClassMap, value: int, census: NDArray[np.int64], size: int, random: np.random.Generator
) -> NDArray[np.int64]:
    """Rows and columns of one class. Equal ground has an equal chance, even where pixels differ in area."""
    if not size:
        return np.empty((0, 2), np.int64)
    starts, areas = np.r_[0, np.cumsum(census)], PixelAreas.of(source.grid)
    ranks = np.sort(random.choice(starts[-1], min(starts[-1], _CANDIDATES * size), replace=False, shuffle=False))
    places, weights = [], []
    by_block = np.split(ranks, np.searchsorted(ranks, starts[1:-1]))
    for window, start, own in zip(source.blocks, starts, by_block, strict=False):
        if own.size:
            rows, cols = np.divmod(np.flatnonzero(source.strata(window) == value)[own - start], window.shape[1])
            places.append(np.column_stack([rows + window.top, cols + window.left]))
            weights.append(areas.weights(window)[rows, cols] if areas else np.ones(own.size))
    # Whichever candidates' exponential clocks ring first are a weighted sample without replacement.
    clocks = random.exponential(size=ranks.size) / np.maximum(np.concatenate(weights), 1e-30)
    ordered = np.concatenate(places)[np.argsort(clocks)]
    return ordered[~source.examples.holds(*ordered.T)][:size]
