"""The area of interest: reading its outline, and telling which pixels lie inside it."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.features import rasterize
from shapely.affinity import translate

from geochange.config.inputs import Box
from geochange.config.secrets import redact
from geochange.core.pixels import Flags
from geochange.cube.grids.longitudes import TURN, is_in_degrees, middle_longitude
from geochange.cube.grids.overlap import ground_to_pixels, reproject
from geochange.errors import InputError
from geochange.grid import SAME_PLACE, Grid, Window
from geochange.sources.aliases import alias
from geochange.sources.gdal import applied
from geochange.sources.vectors import LAYER, vector_in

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
        top, left, bottom, right = window.grown(1)
        part = shapely.clip_by_rect(self.shape, left, top, right, bottom)
        if part.is_empty:
            return np.zeros(window.shape, bool)
        place = Affine.translation(left, top)
        with applied({}):
            inside = rasterize([part], window.grown(1).shape, transform=place, dtype="uint8")
        return np.asarray(inside[1:-1, 1:-1] > 0)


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


def read_outline(aoi: str | Box, grid: Grid) -> Outline:
    if isinstance(aoi, Box):
        label, (shape, crs) = f"The box {list(aoi.bounds)}", _box(aoi, grid)
    else:
        label, (shape, crs) = redact(aoi), _vector_file(aoi)
    if (crs is None) != (grid.crs is None):
        lacking = f"{label} has no CRS" if crs is None else f"The images have no CRS, but {label} has one"
        raise InputError(f"{lacking}, so the area of interest cannot be placed. Restore the missing CRS (.prj).")

    if (outline := placed(shape, crs, grid)) and (frame := outline.frame(grid)).size:
        if min(frame.shape) <= 2 and not outline.covers(frame).any():
            raise InputError(f"{label} holds the centre of no pixel. Draw a larger area of interest.")
        return outline
    raise InputError(f"{label} does not overlap the images. Check the area of interest, its CRS and its axis order.")


def placed(shape: shapely.Geometry, crs: str | None, grid: Grid) -> Outline | None:
    """Polygons in `crs`, which is WKT, on the grid. None if no part of them has a place near it."""
    if is_in_degrees(crs):
        shape = _on_every_turn(shape)
    if crs == grid.crs:
        points = np.array(~grid.transform @ tuple(shapely.get_coordinates(shape).T))
    else:
        # In degrees, a grid's longitudes hold in any datum, and their turn is the one that counts.
        both = is_in_degrees(crs) and is_in_degrees(grid.crs)
        shape = shapely.intersection(shape, _footprint(grid, 0.02)) if both else _near(shape, crs, grid)
        shape = shapely.segmentize(shape, shape.length / 2000 or 1)  # a straight side is a curve in another projection
        points = ground_to_pixels(shapely.get_coordinates(shape).T, crs, grid)
    if not points.size or not np.isfinite(points).all():
        return None
    return Outline(shapely.make_valid(shapely.set_coordinates(shape, points.T)).buffer(0))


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


def _near(shape: shapely.Geometry, crs: str | None, grid: Grid) -> shapely.Geometry:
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
    return shapely.intersection(shape, shapely.union_all(parts))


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


def _vector_file(aoi: str) -> tuple[shapely.Geometry, str | None]:
    import pyogrio
    import pyogrio.raw

    path, _, layer = aoi.partition(LAYER)
    inner = alias(vector_in(path, layer))
    try:
        with warnings.catch_warnings(action="ignore"):
            layers = [layer] if layer else _area_layers(pyogrio.list_layers(inner))
            if len(layers) > 1:
                names = ", ".join(layers)
                raise InputError(redact(f"{path} has several layers ({names}). Choose one: {path}{LAYER}{layers[0]}"))
            meta, _, shapes, _ = pyogrio.raw.read(inner, layer=layers[0] if layers else 0, columns=[], force_2d=True)
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise InputError(redact(f"Cannot read the area of interest {path}: {error}")) from None
    found = shapely.from_wkb([] if shapes is None else shapes, on_invalid="ignore")
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(found)))
    polygons = parts[shapely.area(parts) > 0]
    if not polygons.size:
        raise InputError(f"{redact(path)} holds no polygon. An area of interest needs one; buffer points or lines.")
    return shapely.union_all(polygons), _wkt(meta["crs"]) if meta["crs"] else None


def _area_layers(layers: np.ndarray) -> list[str]:
    return [name for name, kind in layers if kind and not any(word in kind for word in ("Point", "Line"))]
