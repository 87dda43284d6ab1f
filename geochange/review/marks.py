"""The examples that the page shows and edits, and the GeoPackage that holds them."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine

from geochange.assess.examples import Examples, read_examples
from geochange.core.accuracy import CLASSES
from geochange.cube.grids.overlap import ground_to_pixels
from geochange.grid import Grid
from geochange.outputs.vector import LayerWriter
from geochange.sources.aliases import alias

ENDING = ".examples.gpkg"
_LAYER, _FIELD = "examples", "reference"


class Mark(NamedTuple):
    """`text` is a point or a polygon in the CRS of the map, as well-known text."""

    text: str
    changed: bool

    @classmethod
    def at(cls, shape: shapely.Geometry, changed: bool, grid: Grid) -> Mark:
        """`shape` is in the pixels of `grid`. A point moves to the centre of its pixel."""
        if not shape.area:
            centres = np.floor(shapely.get_coordinates(shape)) + 0.5
            shape = shapely.points(centres[0]) if len(centres) == 1 else shapely.multipoints(centres)
        return cls(_text(_moved(shape, grid.transform)), changed)

    def in_pixels(self, grid: Grid) -> shapely.Geometry:
        return _moved(shapely.from_wkt(self.text), ~grid.transform)


def _text(shape: shapely.Geometry) -> str:
    return str(shapely.to_wkt(shape, rounding_precision=-1))


def _moved(shape: shapely.Geometry, transform: Affine) -> shapely.Geometry:
    return shapely.transform(shape, lambda places: np.column_stack(transform @ tuple(places.T)))


def write_marks(path: Path, marks: Sequence[Mark], grid: Grid, shown_as: Path) -> None:
    layer = LayerWriter(path, _LAYER, "Unknown", grid.crs, shown_as=shown_as)
    labels = np.array([CLASSES[mark.changed] for mark in marks], object)
    layer.append(shapely.from_wkt([mark.text for mark in marks]), {_FIELD: labels})
    layer.finish()


def as_examples(marks: Sequence[Mark], grid: Grid) -> Examples:
    """Through a file, so that they are exactly what a run will read."""
    with tempfile.TemporaryDirectory() as folder:
        write_marks(path := Path(folder, "examples.gpkg"), marks, grid, path)
        return read_examples(str(path), grid)


def marks_in(name: str, grid: Grid) -> list[Mark]:
    """The examples of any file. Of one that review did not write, only those that are labelled and on the map."""
    if (own := own_marks(name, grid)) is not None:
        return own
    found = read_examples(name, grid)
    return [Mark.at(shape, bool(one), grid) for shape, one in zip(found.shapes, found.changed, strict=True) if shape]


def own_marks(name: str, grid: Grid) -> list[Mark] | None:
    """None unless the file holds marks and nothing else, so that writing it again loses nothing."""
    import pyogrio.raw

    if not (name.endswith(ENDING) and Path(name).is_file()):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            layers = [layer for layer, _ in pyogrio.list_layers(alias(name)) if layer != "layer_styles"]
            meta, _, stored, columns = pyogrio.raw.read(alias(name), layer=_LAYER, force_2d=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError):
        return None
    shapes, corner = shapely.from_wkb(stored), np.array(grid.transform @ (0, 0))[:, None]
    if layers != [_LAYER] or list(meta["fields"]) != [_FIELD] or not {*columns[0]} <= {*CLASSES} or not all(shapes):
        return None
    if (meta["crs"] is None) != (grid.crs is None) or np.abs(ground_to_pixels(corner, meta["crs"], grid)).max() > 1e-3:
        return None
    return [Mark(_text(shape), bool(CLASSES.index(label))) for shape, label in zip(shapes, columns[0], strict=True)]
