"""The area of interest: reading its outline, and telling which pixels lie inside it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError
from shapely.affinity import translate

from geochange.config.inputs import Box
from geochange.core.pixels import Flags
from geochange.cube.grids.features import Features, Placed, Shapes, polygons_in, read_features, refuse_unplaceable
from geochange.cube.grids.longitudes import TURN, is_in_degrees, middle_longitude
from geochange.cube.grids.overlap import ground_to_pixels, reproject
from geochange.errors import InputError
from geochange.grid import SAME_PLACE, Grid, Window
from geochange.sources.gdal import applied
from geochange.sources.vectors import LAYER

_MARGIN_AREAS = 10  # the ground learnt from around an area, in multiples of that area
_LEAST_MARGIN = 64  # pixels; a small plot needs more than its share


@dataclass(frozen=True)
class Outline:
    """The area in the pixel coordinates of a grid."""

    shape: shapely.Geometry

    def frame(self, grid: Grid) -> Window:
        """The smallest window that holds the part of the area on the grid."""
        part = shapely.intersection(self.shape, shapely.box(0, 0, grid.width, grid.height))
        if not part.area:
            return Window(0, 0, 0, 0)
        left, top, right, bottom = part.bounds
        low, high = (top + SAME_PLACE, left + SAME_PLACE), (bottom - SAME_PLACE, right - SAME_PLACE)
        return Window(*map(math.floor, low), *map(math.ceil, high))

    def moved(self, rows: int, cols: int) -> Outline:
        return Outline(shapely.transform(self.shape, lambda points: points + np.array([cols, rows])))

    def covers(self, window: Window) -> Flags:
        """The pixels whose centre is inside."""
        return Placed(np.array([self.shape]), np.zeros(1, np.intp)).covers(window)


def with_margin(frame: Window, grid: Grid) -> Window:
    """The ground to learn from. An outline drawn on an event holds no unchanged ground of its own."""
    height, width = frame.shape
    half_perimeter = height + width
    margin = (math.sqrt(half_perimeter**2 + 4 * _MARGIN_AREAS * frame.size) - half_perimeter) / 4
    return frame.grown(max(math.ceil(margin), _LEAST_MARGIN)).clipped(grid.window)


def files_of(aoi: str | Box) -> list[str]:
    if isinstance(aoi, Box):
        return []
    path = aoi.split(LAYER)[0]
    suffixes = (".prj", ".shx", ".dbf", ".PRJ", ".SHX", ".DBF") if path.lower().endswith(".shp") else ()
    beside = [Path(path).with_suffix(suffix) for suffix in suffixes]
    return [path, *(str(file) for file in beside if file.exists())]


def _read(aoi: str | Box, grid: Grid) -> tuple[str, shapely.Geometry, str | None]:
    """Its label, its shape and its CRS."""
    if isinstance(aoi, Box):
        return f"The box {list(aoi.bounds)}", *_box(aoi, grid)
    features, _ = read_features(aoi, "the area of interest")
    return features.label, shapely.union_all(features.polygons), features.crs


def read_outline(aoi: str | Box, grid: Grid) -> Outline:
    label, shape, crs = _read(aoi, grid)
    refuse_unplaceable(label, crs, grid, "the area of interest")
    if (outline := placed(shape, crs, grid)) and (frame := outline.frame(grid)).size:
        if min(frame.shape) <= 2 and not outline.covers(frame).any():
            raise InputError(f"{label} holds the centre of no pixel. Draw a larger area of interest.")
        return outline
    raise InputError(f"{label} does not overlap the images. Check the area of interest, its CRS and its axis order.")


def in_degrees(aoi: str | Box) -> shapely.Geometry | None:
    """The area in longitudes from -180 to 180, to search a catalog with. None if it has no known place there."""
    degrees = _wkt("EPSG:4326")
    _, shape, crs = _read(aoi, Grid(1, 1, Affine.identity(), degrees))
    if is_in_degrees(crs):
        if not shapely.box(-TURN, -90, TURN, 90).covers(shape):
            return None
    elif crs:
        shape = shapely.segmentize(shape, shape.length / 200)
        x, y = reproject(shapely.get_coordinates(shape).T, crs, degrees)
        if not np.isfinite(x).all():
            return None
        shape = shapely.set_coordinates(shape, np.stack([x % TURN if np.ptp(x) > TURN / 2 else x, y], axis=1))
    else:
        return None
    return shapely.intersection(_on_every_turn(shapely.make_valid(shape)), shapely.box(-TURN / 2, -90, TURN / 2, 90))


def placed(shape: shapely.Geometry, crs: str | None, grid: Grid) -> Outline | None:
    """Polygons in `crs`, which is WKT, on the grid. None if no part of them has a place near it."""
    if is_in_degrees(crs):
        shape = _on_every_turn(shape)
    (shape,) = _in_pixels(np.array([shape]), crs, grid)
    return None if shape is None or shape.is_empty else Outline(shapely.make_valid(shape).buffer(0))


def placed_each(features: Features, grid: Grid) -> Placed:
    """The polygons that reach the grid, each kept apart from the others."""
    refuse_unplaceable(features.label, features.crs, grid, "its polygons")
    turns = (-TURN, 0, TURN) if is_in_degrees(features.crs) else (0,)
    copies = [shapely.transform(features.polygons, partial(np.add, [turn, 0])) for turn in turns]
    polygons, index = polygons_in(_in_pixels(np.concatenate(copies), features.crs, grid))
    return Placed(polygons, np.tile(features.owners, len(turns))[index]).near(grid.window)


def _in_pixels(shapes: Shapes, crs: str | None, grid: Grid) -> Shapes:
    """Their parts around the grid. A shape that has no place in its projection becomes None."""
    if crs == grid.crs:
        points = np.array(~grid.transform @ tuple(shapely.get_coordinates(shapes).T))
    else:
        # In degrees, a grid's longitudes hold in any datum, and their turn is the one that counts.
        both = is_in_degrees(crs) and is_in_degrees(grid.crs)
        shapes = shapely.intersection(shapes, _footprint(grid, 0.02)) if both else _near(shapes, crs, grid)
        if shapely.is_empty(shapes).all():
            return shapes
        # A straight side is a curve in another projection. One length for all keeps neighbours' sides together.
        west, south, east, north = shapely.total_bounds(shapes)
        longest = min(east - west + north - south, shapely.length(shapes).sum() / 2) / 1000
        shapes = shapely.segmentize(shapes, longest or 1)
        points = ground_to_pixels(shapely.get_coordinates(shapes).T, crs, grid)
    moved: Shapes = shapely.set_coordinates(shapes.copy(), np.nan_to_num(points.T))
    moved[shapely.get_coordinates(shapes, return_index=True)[1][~np.isfinite(points).all(axis=0)]] = None
    return moved


def _on_every_turn(shape: shapely.Geometry) -> shapely.Geometry:
    """An area with its copies a turn to the east and west, so that halves that were cut at 180 degrees meet again."""
    return shapely.union_all([translate(shape, turn) for turn in (-TURN, 0, TURN)])


def _footprint(grid: Grid, margin: float = 0) -> shapely.Geometry:
    """The grid in its own coordinates, with a margin that never takes it all round the world."""
    corners = [(0, 0), (grid.width, 0), (grid.width, grid.height), (0, grid.height)]
    footprint = shapely.Polygon([grid.transform @ corner for corner in corners])
    if not margin:
        return footprint
    west, east = (middle_longitude(grid) + side * (TURN / 2 - 1e-6) for side in (-1, 1))
    return shapely.clip_by_rect(footprint.buffer(margin, join_style="mitre"), west, -90, east, 90)


def _near(shape: Shapes, crs: str | None, grid: Grid) -> Shapes:
    """The part of `shape` around the grid. The far parts of a country may have no place in the grid's projection."""
    around = grid.window.grown(max(grid.window.shape) // 20 + 2)
    cols, rows = np.meshgrid(np.linspace(around.left, around.right, 41), np.linspace(around.top, around.bottom, 41))
    points = reproject(np.array(grid.transform @ tuple(np.reshape([cols, rows], (2, -1)))), grid.crs, crs)
    if not np.isfinite(points).all():
        return shape
    xs, (west, south), (east, north) = points[0], points.min(axis=1), points.max(axis=1)
    width = east - west
    parts = [shapely.box(west, south, east, north)]
    if west < 0 < east and np.abs(np.diff(xs.reshape(cols.shape))).max() > 0.9 * width:  # across the antimeridian
        if np.abs(xs).min() < width / 4:  # around a pole
            return shape
        end = TURN / 2 if is_in_degrees(crs) else width
        parts = [shapely.box(xs[xs > 0].min(), south, end, north), shapely.box(-end, south, xs[xs < 0].max(), north)]
    return np.asarray(shapely.intersection(shape, shapely.union_all(parts)))


def _box(box: Box, grid: Grid) -> tuple[shapely.Geometry, str | None]:
    """Without a CRS, a box is in the images' coordinates if it meets them there, and otherwise in degrees."""
    west, south, east, north = box.bounds
    shape = shapely.box(west, south, east if west < east else east + TURN, north)
    if box.crs:
        return shape, _wkt(box.crs)
    meets = west < east and shape.intersects(_footprint(grid))
    could_be_degrees = grid.crs and shapely.box(-TURN / 2, -90, TURN, 90).covers(shape)
    return shape, _wkt("EPSG:4326") if could_be_degrees and not meets else grid.crs


def _wkt(crs: str) -> str:
    try:
        with applied({}):
            return str(CRS.from_user_input(crs).to_wkt())
    except CRSError:
        raise InputError(f"The area of interest's CRS, {crs}, is not known. Give one such as EPSG:4326.") from None
