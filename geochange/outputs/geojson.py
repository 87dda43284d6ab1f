"""Polygons as RFC 7946 GeoJSON, a feature to a line.

GDAL's writer checks the validity of every polygon, which takes minutes for a large speckled one.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.warp import transform_geom
from shapely.affinity import translate
from shapely.geometry import mapping, shape

from geochange.cube.grids.longitudes import TURN
from geochange.cube.grids.overlap import reproject
from geochange.outputs.refusals import writing
from geochange.sources.gdal import applied

_DEGREES = "EPSG:4326"
_DECIMALS = 9  # a tenth of a millimetre


class GeoJsonWriter:
    """Takes batches of multipolygons in `crs`. An edge longer than `longest`, in its units, is a curve in degrees."""

    def __init__(self, path: Path, name: str, crs: str | None, longest: float, *, shown_as: Path) -> None:
        self._path, self._crs, self._longest, self._shown_as = path, crs, longest, shown_as
        self._comma = ""
        with writing(shown_as):
            path.write_text(f'{{"type": "FeatureCollection", "name": {json.dumps(name)}, "features": [')

    def append(self, shapes: NDArray[Any], fields: Mapping[str, NDArray[Any]]) -> None:
        if not len(shapes):
            return
        rows = zip(*(column.tolist() for column in fields.values()), strict=True)
        with writing(self._shown_as), self._path.open("a") as file:
            for geometry, row in zip(shapely.to_geojson(self._in_degrees(shapes)), rows, strict=True):
                known = {name: value if value == value else None for name, value in zip(fields, row, strict=True)}
                file.write(f'{self._comma}\n{{"type": "Feature", "properties": {json.dumps(known)}, "geometry": ')
                file.write(geometry + "}")
                self._comma = ","

    def finish(self) -> None:
        with writing(self._shown_as), self._path.open("a") as file:
            file.write("\n]\n}\n")

    def _in_degrees(self, shapes: NDArray[Any]) -> NDArray[Any]:
        shapes = _ring_by_ring(shapes, lambda rings, _: shapely.segmentize(rings, self._longest))
        moved = shapely.transform(shapes, lambda points: reproject(points.T, self._crs, _DEGREES).T)
        west, _, east, _ = shapely.bounds(moved).T
        for across in np.flatnonzero((east - west > 180) | (west < -180) | (east > 180)):
            if west[across] < -180 or east[across] > 180:  # the grid's own longitudes run on
                turns = (translate(moved[across], turn) for turn in (-TURN, 0, TURN))
                cut = [shapely.intersection(turned, shapely.box(-180, -90, 180, 90)) for turned in turns]
            else:
                with applied({}):  # GDAL cuts at the antimeridian, and around a pole
                    cut = [shape(transform_geom(self._crs, _DEGREES, mapping(shapes[across])))]
            parts = shapely.get_parts(shapely.get_parts(cut))
            moved[across] = shapely.multipolygons(parts[shapely.area(parts) > 0])
        moved = shapely.transform(moved, lambda points: points.round(_DECIMALS))
        return _ring_by_ring(moved, _anticlockwise_shells)


def _anticlockwise_shells(rings: NDArray[Any], is_shell: NDArray[np.bool_]) -> NDArray[Any]:
    return np.where(shapely.is_ccw(rings) == is_shell, rings, shapely.reverse(rings))


def _ring_by_ring(
    shapes: NDArray[Any], change: Callable[[NDArray[Any], NDArray[np.bool_]], NDArray[Any]]
) -> NDArray[Any]:
    """`change` takes the rings and which of them are shells. GEOS too is slow on a whole polygon with many holes."""
    parts, owner = shapely.get_parts(shapes, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    parts = shapely.polygons(change(rings, np.diff(part, prepend=-1) > 0), indices=part)
    return np.asarray(shapely.multipolygons(parts, indices=owner))
