"""Sample points as a table or a vector layer: written blank, and read back once a person has labelled them."""

from __future__ import annotations

import csv
import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geochange.assess.labels import Labels
from geochange.config.table import read_table
from geochange.cube.grids.areas import Doubles, to_degrees
from geochange.cube.grids.overlap import reproject
from geochange.errors import InputError, OutputError
from geochange.grid import Grid
from geochange.outputs.vector import GEOPACKAGE, LayerWriter
from geochange.sources.aliases import alias
from geochange.sources.vectors import vector_in

LAYER_SUFFIXES = (".gpkg", ".geojson", ".shp", ".fgb", ".zip")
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
    if path.suffix.lower() in LAYER_SUFFIXES:
        return _from_layer(path, grid, labels)
    points = []
    for row in read_table(path, ("x", "y", "reference"), ("x", "y").__contains__):
        x, y = (_coordinate(row[name], f"{path}:{row.line}: {name}") for name in "xy")
        reference = labels.read(row["reference"], f"{path}:{row.line}")
        points.append(Point(f"line {row.line}", x, y, reference, "id" in row.cells))
    return points


def read_layer(path: Path) -> tuple[str, dict[str, Any], NDArray[Any], NDArray[Any], list[NDArray[Any]]]:
    """The name of the one layer of points, then its metadata, feature numbers, well-known binary and columns."""
    import pyogrio
    import pyogrio.raw

    inner = alias(vector_in(str(path)))
    try:
        with warnings.catch_warnings(action="ignore"):
            layers = [name for name, kind in pyogrio.list_layers(inner) if kind and kind.startswith(("Point", "Unk"))]
            layers = [_LAYER] if _LAYER in layers else layers
            if len(layers) != 1:
                raise InputError(f"{path} has {len(layers)} layers of points. Save the sample in a file of its own.")
            return layers[0], *pyogrio.raw.read(inner, layer=layers[0], return_fids=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(f"Cannot read the points in {path}: {error}") from None


def _from_layer(path: Path, grid: Grid, labels: Labels) -> list[Point]:
    import shapely

    _, meta, numbers, shapes, columns = read_layer(path)
    fields = {name.lower(): column for name, column in zip(meta["fields"], columns, strict=True)}
    if "reference" not in fields:
        raise InputError(f"{path} has no field named reference. Add one. {labels.advice}.")
    shapes = shapely.from_wkb(shapes)
    places = np.array([shapely.get_x(shapes), shapely.get_y(shapes)])
    if meta["crs"] and grid.crs:
        places = reproject(places, meta["crs"], grid.crs)
    return [
        Point(f"feature {number}", x, y, labels.read(str(text), f"{path}: feature {number}"), "id" in fields)
        for number, x, y, text in zip(numbers, *places, fields["reference"], strict=True)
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
