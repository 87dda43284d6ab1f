"""The output grid: the ground that all inputs share, on the coarsest of their grids."""

import math
from collections.abc import Sequence

import numpy as np
from affine import Affine
from numpy.typing import NDArray
from rasterio.warp import transform

from geochange.cube.grids.longitudes import (
    TURN,
    is_in_degrees,
    middle_longitude,
    turns_between,
    world_around,
    world_width,
)
from geochange.errors import InputError
from geochange.grid import SAME_PLACE, Grid, Window
from geochange.sources.gdal import applied, is_gdal_error
from geochange.sources.raster import Raster

Points = NDArray[np.float64]  # (2, n): columns, then rows; or x, then y

_SAME_SIZE = 1.01


def reproject(points: Points, source: str | None, target: str | None) -> Points:
    """Coordinates in another CRS; NaN for a point that has none there."""
    if source == target or not points.size:
        return points
    try:
        with applied({}):
            moved = np.array(transform(source, target, *points))
    except Exception as error:
        if not is_gdal_error(error):
            raise
        # One point outside the projection's domain fails rasterio's whole call.
        from pyproj import Transformer
        from pyproj.exceptions import ProjError

        try:
            moved = np.array(Transformer.from_crs(source, target, always_xy=True).transform(*points))
        except ProjError:
            return np.full_like(points, np.nan)
    return np.where(np.isfinite(moved).all(0), moved, np.nan)


def to_pixels(points: Points, source: Grid, target: Grid) -> Points:
    """Where points, given in the pixels of `source`, fall in the pixels of `target`."""
    return ground_to_pixels(np.array(source.transform @ tuple(points)), source.crs, target)


def ground_to_pixels(points: Points, crs: str | None, target: Grid) -> Points:
    """Where points, given as coordinates in `crs`, fall in the pixels of `target`."""
    x, y = reproject(points, crs, target.crs)
    if is_in_degrees(target.crs):  # its longitudes may run on past 180
        x = x - TURN * np.round((x - middle_longitude(target)) / TURN)
    return np.array(~target.transform @ (x, y))


def outline(window: Window, count: int) -> Points:
    cols, rows = np.linspace(window.left, window.right, count), np.linspace(window.top, window.bottom, count)
    sides = (cols, window.top), (cols, window.bottom), (window.left, rows), (window.right, rows)
    return np.concatenate([np.broadcast_arrays(*side) for side in sides], axis=1, dtype=float)


def affine_between(source: Grid, target: Grid) -> Affine | None:
    """The straight map from the pixels of one grid to those of the other, if there is one.

    Two spellings of one CRS are told apart from two projections by what they do, not by their text.
    """
    direct: Affine = ~target.transform @ turns_between(source, target) @ source.transform
    if source.crs != target.crs:
        points = outline(source.window, 5)
        straight = np.array(direct @ tuple(points))
        if not np.abs(to_pixels(points, source, target) - straight).max() < SAME_PLACE:
            return None
    return direct


def is_parallel(affine: Affine, source: Grid) -> bool:
    """Whether `affine` keeps the rows of `source` as rows."""
    return bool(abs(affine.b) * source.height + abs(affine.d) * source.width < SAME_PLACE)


def turned_towards(grid: Grid, other: Grid) -> Window:
    """If `grid` is of the whole world, the window of it that has `other` in its middle. Otherwise its own window."""
    if (width := world_width(grid)) is None:
        return grid.window
    (column,), _ = to_pixels(np.array([[other.width / 2], [other.height / 2]]), other, grid)
    return world_around(grid, width, column)


def shared_window(grid: Grid, other: Grid) -> Window:
    """The part of `grid` that `other` covers; the box around it where their sides are not parallel."""
    other = other.cropped(turned_towards(other, grid))
    affine = affine_between(other, grid)
    if affine and is_parallel(affine, other):
        cols, rows = affine @ tuple(outline(other.window, 2))
        # A pixel counts if its centre is covered.
        edges = rows.min(), cols.min(), rows.max(), cols.max()
        return Window(*(math.ceil(edge - 0.5) for edge in edges)).clipped(grid.window)

    ours, theirs = outline(grid.window, 500), outline(other.window, 500)
    arrived = to_pixels(theirs, other, grid)
    # Far outside its zone, a projection can fold a point back into view.
    genuine = np.abs(to_pixels(arrived, grid, other) - theirs).max(0) < 1
    covered = [ours[:, _inside(to_pixels(ours, grid, other), other)], arrived[:, _inside(arrived, grid) & genuine]]
    cols, rows = np.concatenate(covered, axis=1)
    if not cols.size:
        return Window(0, 0, 0, 0)
    return Window(round(rows.min()), round(cols.min()), round(rows.max()), round(cols.max()))


def _inside(points: Points, grid: Grid) -> NDArray[np.bool_]:
    return np.asarray(((points >= 0) & (points <= [[grid.width], [grid.height]])).all(0))


def covered_share(grid: Grid, others: Sequence[Grid]) -> float:
    """The share of `grid` that lies on all the others, to about a percent."""
    box = grid.window
    for other in others:
        box = box.clipped(shared_window(grid, other))
    steps = (np.arange(100) + 0.5) / 100
    points = np.reshape(np.meshgrid(box.left + steps * box.shape[1], box.top + steps * box.shape[0]), (2, -1))
    covered = np.all([_inside(to_pixels(points, grid, other), other) for other in others], axis=0)
    return float(covered.mean() * box.size / grid.window.size)


def pixel_ratio(grid: Grid, other: Grid) -> tuple[float, float]:
    """How many pixels of `other` one pixel of `grid` spans, down and across, at the centre of `grid`."""
    steps = np.array([[0.0, 0, 1], [0, 1, 0]]) + np.array([[grid.width / 2], [grid.height / 2]])
    moved = to_pixels(steps, grid, other)
    down, across = np.nan_to_num(np.hypot(*(moved[:, 1:] - moved[:, :1])), nan=1.0)
    return float(down), float(across)


def refuse_unrelated(first: Raster, other: Raster) -> None:
    """Raise unless the two can be put on one grid."""
    placed = [(r.grid.crs is not None, r.grid.transform != Affine.identity()) for r in (first, other)]
    if placed[0] != placed[1]:
        lacking, whole = (first, other) if placed[0] < placed[1] else (other, first)
        what = "CRS" if any(min(placed)) else "georeferencing"
        raise InputError(
            f"{whole.label} is georeferenced, but {lacking.label} has no {what}.\n"
            "Export it again with its coordinates, or restore its .prj, .tfw or .aux.xml file."
        )
    if not any(placed[0]) and first.grid.window != other.grid.window:
        sizes = " and ".join(f"{r.label} is {r.grid.width} x {r.grid.height}" for r in (first, other))
        raise InputError(f"Images with no georeferencing must be the same size, but {sizes}.")
    if not shared_window(first.grid, other.grid).size:
        raise InputError(
            f"{first.label} and {other.label} do not overlap.\n"
            "Check that they show one place, and that each CRS is right."
        )


def common_grid(rasters: Sequence[Raster]) -> Grid:
    coarsest = rasters[0].grid
    for raster in rasters[1:]:
        refuse_unrelated(rasters[0], raster)
        shared = coarsest.cropped(shared_window(coarsest, raster.grid))
        if math.sqrt(math.prod(pixel_ratio(shared, raster.grid))) * _SAME_SIZE < 1:
            coarsest = raster.grid
    for regional in [raster.grid for raster in rasters if not world_width(raster.grid)][:1]:
        coarsest = coarsest.cropped(turned_towards(coarsest, regional))
    window = coarsest.window
    for raster in rasters:
        window = window.clipped(shared_window(coarsest, raster.grid))
    if not window.size:
        raise InputError(f"{' and '.join(r.label for r in rasters)} do not overlap by a whole pixel.")
    return coarsest.cropped(window)
