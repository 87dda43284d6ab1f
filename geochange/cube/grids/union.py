"""One grid that holds all the scenes of a side."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from geochange.cube.grids.overlap import common_grid, outline, pixel_ratio, refuse_unrelated, to_pixels
from geochange.errors import InputError
from geochange.grid import Grid, Window
from geochange.sources.scene import Scene

_SAME_SIZE = 1.05  # pixels of neighbouring zones differ by less


def union_grid(scenes: Sequence[Scene]) -> Grid:
    """The lines of the coarsest scene, in the CRS that most scenes have, drawn on to cover them all."""
    for scene in scenes[1:]:
        if not (scene.rasters[0].grid.crs and scenes[0].rasters[0].grid.crs):
            refuse_unrelated(scenes[0].rasters[0], scene.rasters[0])
    grids = [common_grid(scene.rasters) for scene in scenes]
    uses = Counter(grid.crs for grid in grids)
    lattice, *others = sorted(dict.fromkeys(grids), key=lambda grid: -uses[grid.crs])
    for other in others:
        if math.sqrt(math.prod(pixel_ratio(other, lattice))) > _SAME_SIZE:
            lattice = other
    edges = {grid: to_pixels(outline(grid.window, 33), grid, lattice) for grid in dict.fromkeys(grids)}
    for scene, grid in zip(scenes, grids, strict=True):
        if not np.isfinite(edges[grid]).all():
            raise InputError(f"{scene.label} lies too far from the other scenes to share their CRS. Leave it out.")
    cols, rows = np.concatenate(list(edges.values()), axis=1)
    return lattice.cropped(
        Window(*(math.ceil(edge - 0.5) for edge in (rows.min(), cols.min(), rows.max(), cols.max())))
    )
