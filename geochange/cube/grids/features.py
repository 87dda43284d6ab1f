"""The polygons of a vector file, and their place on a grid."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import rasterize

from geochange.config.secrets import redact
from geochange.core.pixels import Flags
from geochange.cube.grids.longitudes import TURN, is_in_degrees
from geochange.errors import InputError
from geochange.grid import Grid, Window
from geochange.sources.gdal import applied
from geochange.sources.vectors import LAYER, Layer, VectorFile

Shapes = NDArray[np.object_]

# Round coordinates often run through pixel centres. Moved by this much, each such pixel lies on one side alone.
_NUDGE = np.array([1.0e-6, 1.7e-6])


@dataclass(frozen=True, eq=False)
class Features:
    """`polygons` are single and valid; `owners` gives the position of the feature of each. `crs` is WKT."""

    label: str
    polygons: Shapes
    owners: NDArray[np.intp]
    crs: str | None

    @classmethod
    def of(cls, layer: Layer, label: str) -> Features:
        shapes = _unwrapped(layer.shapes) if is_in_degrees(layer.crs) else layer.shapes
        return cls(label, *polygons_in(shapes), layer.crs)


def refuse_unplaceable(label: str, crs: str | None, grid: Grid, what: str) -> None:
    if (crs is None) != (grid.crs is None):
        lacking = f"{label} has no CRS" if grid.crs else f"The images have no CRS, but {label} has one"
        raise InputError(f"{lacking}, so {what} cannot be placed. Restore the missing CRS (.prj).")


def read_features(name: str, purpose: str, field: str = "") -> tuple[Features, Layer]:
    """The polygons of a file's one layer of areas, and that layer with `field`. `purpose` is as in `VectorFile`."""
    file = VectorFile(name, purpose)
    layers = [layer for layer, kind in file.layers.items() if not any(word in kind for word in ("Point", "Line"))]
    if len(layers) > 1:
        names = ", ".join(layers)
        raise InputError(f"{file.label} has several layers ({names}). Choose one: {file.label}{LAYER}{layers[0]}")
    if layers and (features := Features.of(layer := file.read(layers[0], field), redact(name))).polygons.size:
        return features, layer
    raise InputError(f"{file.label} holds no polygon, so it cannot give {purpose}. Buffer points or lines.")


def _unwrapped(shapes: Shapes) -> Shapes:
    """A ring that steps from 179 to -179 degrees crosses the antimeridian, unless it is tall enough to be a belt."""
    west, south, east, north = shapely.bounds(shapes).T
    shapes = shapes.copy()
    for position in np.flatnonzero((east - west > 0.75 * TURN) & (north - south < 30)):
        rings = shapely.get_rings(shapely.get_parts(shapes[position]))
        steps = np.abs([step for ring in rings for step in np.diff(shapely.get_coordinates(ring)[:, 0])])
        if ((steps > 0.75 * TURN) & (steps < TURN - 1e-3)).any():
            shapes[position] = shapely.transform(shapes[position], lambda xy: np.c_[xy[:, 0] % TURN, xy[:, 1]])
    return shapes


def polygons_in(shapes: Shapes) -> tuple[Shapes, NDArray[np.intp]]:
    """The valid polygons that `shapes` hold, and the position of the shape that each came from."""
    members, first = shapely.get_parts(shapely.make_valid(shapes), return_index=True)
    parts, second = shapely.get_parts(members, return_index=True)
    has_area = shapely.area(parts) > 0
    return parts[has_area], first[second][has_area]


@dataclass(frozen=True, eq=False)
class Placed:
    """Polygons in the pixel coordinates of a grid, each with the number of what it belongs to."""

    polygons: Shapes
    owners: NDArray[np.intp]

    @cached_property
    def _bounds(self) -> NDArray[np.float64]:
        return np.asarray(shapely.bounds(self.polygons).T)

    def where(self, flags: Flags) -> Placed:
        return Placed(self.polygons[flags], self.owners[flags])

    def near(self, window: Window) -> Placed:
        left, top, right, bottom = self._bounds
        return self.where((left < window.right) & (right > window.left) & (top < window.bottom) & (bottom > window.top))

    def frame(self) -> Window:
        left, top, right, bottom = self._bounds
        return Window(int(top.min()) - 1, int(left.min()) - 1, int(bottom.max()) + 1, int(right.max()) + 1)

    def covers(self, window: Window) -> Flags:
        """The pixels whose centre is in any of them."""
        top, left, bottom, right = window.grown(1)
        parts = shapely.clip_by_rect(self.near(window).polygons, left, top, right, bottom)
        parts = parts[~shapely.is_empty(parts)]
        if not parts.size or shapely.area(parts).max() >= window.grown(1).size:
            return np.full(window.shape, bool(parts.size))
        place = Affine.translation(window.left + _NUDGE[0], window.top + _NUDGE[1])
        with applied({}):
            return np.asarray(rasterize(list(parts), window.shape, transform=place, dtype="uint8").view(bool))
