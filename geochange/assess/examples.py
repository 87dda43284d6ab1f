"""Labelled points and polygons, as the pixels of a grid that they teach."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely
from numpy.typing import NDArray

from geochange.assess.example_ground import ExampleGround
from geochange.assess.labels import Labels
from geochange.assess.points import read_points
from geochange.config.secrets import redact
from geochange.core.pixels import CHANGED, Flags
from geochange.cube.grids.aoi import placed_each
from geochange.cube.grids.features import Features
from geochange.cube.grids.overlap import ground_to_pixels
from geochange.errors import InputError
from geochange.grid import Grid, Window
from geochange.sources.vectors import VectorFile, is_vector

MOST_EXAMPLES = 2000
_POLYGON_PIXELS = 24  # the most that are taken of one polygon
_FINEST = 0.01  # pixels; the detail of an outline that a map's tag keeps
_LATTICES = (8, 32, 128)  # the points along each side of its box that are tried, until enough lie inside


@dataclass(frozen=True)
class _Drawn:
    """`place` is where to look in the file. `shape` is in the pixels of the grid, and None if it has no place there."""

    place: str
    reference: int | None
    shape: shapely.Geometry | None


@dataclass(frozen=True, eq=False)
class Examples:
    """`pixels` is (2, pixel): rows and columns, in order. `owners` are positions in `places`, `changed` and `shapes`.

    `skipped` gives the reason for each example that has no pixel, by that position. Shapes are in pixels.
    """

    label: str
    places: list[str]
    changed: Flags
    shapes: NDArray[np.object_]
    pixels: NDArray[np.intp]
    owners: NDArray[np.intp]
    skipped: dict[int, str]

    @property
    def is_point(self) -> Flags:
        return np.asarray(shapely.get_dimensions(self.shapes) == 0)

    def ground(self, frame: Window) -> ExampleGround:
        """What they cover, in a map that is this window of the grid."""
        used = self.shapes[np.unique(self.owners)]
        polygons = shapely.transform(used[shapely.area(used) > 0], lambda places: places - (frame.left, frame.top))
        texts = shapely.to_wkt(shapely.simplify(polygons, _FINEST), rounding_precision=3)
        return ExampleGround((self.pixels.T - (frame.top, frame.left)).tolist(), sorted(texts))

    def keeping(self, flags: Flags, reason: str) -> Examples:
        """With those pixels alone. An example that loses all of its own is skipped for the `reason`."""
        lost = dict.fromkeys(np.setdiff1d(self.owners, self.owners[flags]).tolist(), reason)
        return replace(self, pixels=self.pixels[:, flags], owners=self.owners[flags], skipped=self.skipped | lost)


def read_examples(name: str, grid: Grid) -> Examples:
    label, drawn = redact(name), _from_layers(name, grid) if is_vector(name) else _from_table(Path(name), grid)
    if all(one.reference is None for one in drawn):
        raise InputError(f"{label} has no labelled example. {Labels().advice} in its reference field.")
    # Rounding makes the pixels the same whichever CRS or file a shape has been through.
    shapes = np.array([one.shape if one.reference is not None else None for one in drawn], object)
    shapes = shapely.transform(shapes, lambda places: places.round(6))
    on_map = shapely.intersects(shapes, shapely.box(0, 0, grid.width, grid.height)).sum()
    found = [_pixels_of(shape, grid, min(_POLYGON_PIXELS, MOST_EXAMPLES // max(on_map, 1))) for shape in shapes]
    skipped = {
        position: "unlabelled" if one.reference is None else "off the map"
        for position, one in enumerate(drawn)
        if not found[position].size
    }
    pixels, owners = np.hstack(found), np.repeat(np.arange(len(drawn)), [one.shape[1] for one in found])
    order = np.lexsort(pixels[::-1])  # so that the order of the file does not matter
    changed = np.array([one.reference == CHANGED for one in drawn])
    shapes[list(skipped)] = None
    examples = Examples(label, [one.place for one in drawn], changed, shapes, pixels[:, order], owners[order], skipped)
    return examples.keeping(~_contradicted(examples), "contradictory")


def _contradicted(examples: Examples) -> Flags:
    """The pixels that are also given the other label, or lie in a polygon that has it."""
    changed, (rows, cols) = examples.changed[examples.owners], examples.pixels
    _, pixel = np.unique(rows * (cols.max(initial=0) + 1) + cols, return_inverse=True)
    flags: Flags = np.isin(pixel, np.intersect1d(pixel[changed], pixel[~changed]))
    inside, owner = shapely.STRtree(examples.shapes).query(shapely.points(cols + 0.5, rows + 0.5), "within")
    flags[inside[examples.changed[owner] != changed[inside]]] = True
    return flags


def _pixels_of(shape: shapely.Geometry | None, grid: Grid, most: int) -> NDArray[np.intp]:
    """(2, pixel): up to `most` that are spread over a shape. One that holds no pixel's centre gets the one it is on."""
    shape = shapely.intersection(shapely.make_valid(shape), shapely.box(0, 0, grid.width - 1e-6, grid.height - 1e-6))
    if shape is None or shape.is_empty:
        return np.empty((2, 0), np.intp)
    places = shapely.get_coordinates(shape.representative_point() if shape.area else shape)
    left, top, right, bottom = shape.bounds
    for side in _LATTICES if shape.area else ():
        steps = (np.arange(side) + 0.5) / side
        axes = (np.unique(np.floor(low + steps * (high - low))) + 0.5 for low, high in ((left, right), (top, bottom)))
        x, y = np.meshgrid(*axes)
        if (inside := shapely.contains_xy(shape, x, y)).any():
            places = np.column_stack([x[inside], y[inside]])
        if len(places) >= most:
            break
    count = min(most, len(places))
    return np.asarray(places[(2 * np.arange(count) + 1) * len(places) // (2 * count)].T[::-1], np.intp)


def _refuse_too_many(count: int, label: str) -> None:
    if count > MOST_EXAMPLES:
        raise InputError(f"{label} has {count:,} examples, and the limit is {MOST_EXAMPLES:,}. Keep a few hundred.")


def _points(places: NDArray[np.float64], crs: str | None, grid: Grid) -> shapely.Geometry | None:
    """`places` are (point, 2)."""
    cols, rows = pixels = ground_to_pixels(places.T, crs, grid)
    return shapely.multipoints(np.column_stack([cols, rows])) if np.isfinite(pixels).all() else None


def _from_table(path: Path, grid: Grid) -> list[_Drawn]:
    points = read_points(path, grid)
    _refuse_too_many(len(points), str(path))
    return [_Drawn(one.place, one.reference, _points(np.array([[one.x, one.y]]), grid.crs, grid)) for one in points]


def _from_layers(name: str, grid: Grid) -> list[_Drawn]:
    """Every layer that has a reference is read, since a GIS keeps points and polygons apart."""
    file = VectorFile(name, "the examples")
    counts = {layer: count for layer in file.layers if (count := file.count(layer, "reference")) is not None}
    if not counts:
        raise InputError(f"{file.label} has no field named reference. Add one. {Labels().advice}.")
    _refuse_too_many(sum(counts.values()), file.label)
    drawn, labels = [], Labels()
    for layer in (file.read(name, "reference") for name in counts):
        if (shapely.get_dimensions(layer.shapes) == 1).any():
            raise InputError(f"{file.label} holds lines, and examples are points or polygons. Buffer the lines.")
        features = Features.of(layer, file.label)
        areas = placed_each(features, grid) if features.polygons.size else None
        for row, (number, shape, text) in enumerate(zip(layer.numbers, layer.shapes, layer.texts or (), strict=True)):
            place = f"feature {number}" + f" of {layer.name}" * (len(counts) > 1)
            if shapely.get_dimensions(shape) == 0 and not shape.is_empty:  # without a CRS, as a table's points are
                placed = _points(shapely.get_coordinates(shape), (grid.crs and layer.crs) or grid.crs, grid)
            else:
                placed = shapely.union_all(areas.polygons[areas.owners == row]) if areas else None
            drawn.append(_Drawn(place, labels.read(text, f"{file.label}: {place}"), placed))
    return drawn
