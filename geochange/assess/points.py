"""Sample points as a table or a vector layer: written blank, and read back once a person has labelled them."""

from __future__ import annotations

import csv
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geochange.assess.labels import Labels
from geochange.config.table import read_table
from geochange.cube.grids.areas import Doubles, to_degrees
from geochange.cube.grids.overlap import reproject
from geochange.errors import InputError, OutputError
from geochange.grid import Grid
from geochange.outputs.vector import GEOPACKAGE, LayerWriter
from geochange.sources.vectors import Layer, VectorFile, is_vector

_LAYER = "points"


@dataclass(frozen=True)
class Point:
    """`place` is where to look in the file, such as 'line 7'. `reference` is None until it is labelled."""

    place: str
    x: float
    y: float
    reference: int | None
    numbered: bool  # it has an id, as the points that `sample` draws do


def check_points_path(path: Path) -> None:
    if path.suffix.lower() not in (".csv", *GEOPACKAGE):
        raise OutputError(f"Cannot write points to {path}: the name must end in .csv or .gpkg.")


def write_points(path: Path, x: Doubles, y: Doubles, grid: Grid, *, shown_as: Path) -> None:
    lon, lat = to_degrees(grid, x, y).round(8)
    x, y = (np.round(values, 4 - math.floor(math.log10(grid.pixel_size))) for values in (x, y))
    blank = np.full(len(x), None, object)
    fields = {"id": np.arange(1, len(x) + 1), "x": x, "y": y, "lon": lon, "lat": lat, "reference": blank}
    if path.suffix.lower() in GEOPACKAGE:
        import shapely

        layer = LayerWriter(path, _LAYER, "Point", grid.crs, shown_as=shown_as)
        layer.append(shapely.points(x, y), fields)
        layer.finish()
        return
    columns = (np.where(column == column, column, blank).tolist() for column in fields.values())  # NaN is left empty
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([fields, *zip(*columns, strict=True)])


def read_points(path: Path, grid: Grid, labels: Labels | None = None) -> list[Point]:
    """A table's x and y are in the mask's CRS. A layer's points may be in any."""
    labels = labels or Labels()
    if is_vector(str(path)):
        return _from_layer(path, grid, labels)
    points = []
    for row in read_table(path, ("x", "y", "reference"), ("x", "y").__contains__):
        x, y = (_coordinate(row[name], f"{path}:{row.line}: {name}") for name in "xy")
        reference = labels.read(row["reference"], f"{path}:{row.line}")
        points.append(Point(f"line {row.line}", x, y, reference, "id" in row.cells))
    return points


def read_layer(path: Path) -> Layer:
    """The one layer of points, with its labels."""
    file = VectorFile(str(path), "the points in")
    layers = [name for name, kind in file.layers.items() if "Point" in kind or kind == "Unknown"]
    layers = [_LAYER] if _LAYER in layers else layers
    if len(layers) != 1:
        raise InputError(f"{path} has {len(layers)} layers of points. Save the sample in a file of its own.")
    return file.read(layers[0], "reference")


def _from_layer(path: Path, grid: Grid, labels: Labels) -> list[Point]:
    import shapely

    layer = read_layer(path)
    if layer.texts is None:
        raise InputError(f"{path} has no field named reference. Add one. {labels.advice}.")
    # A GIS often saves each point as a multipoint of one.
    shapes = np.where(shapely.get_num_coordinates(layer.shapes) == 1, shapely.get_geometry(layer.shapes, 0), None)
    places = np.array([shapely.get_x(shapes), shapely.get_y(shapes)])
    if layer.crs and grid.crs:
        places = reproject(places, layer.crs, grid.crs)
    has_ids = "id" in map(str.lower, layer.fields)
    return [
        Point(f"feature {number}", x, y, labels.read(text, f"{path}: feature {number}"), has_ids)
        for number, x, y, text in zip(layer.numbers, *places, layer.texts, strict=True)
    ]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _coordinate(text: str, where: str) -> float:
    if not math.isfinite(value := _number(text)):
        raise InputError(f"{where} is {text[:40]!r}, not a number. Restore the coordinate, or remove the row.")
    return value
