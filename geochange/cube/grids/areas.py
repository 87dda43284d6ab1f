"""The true size of pixels: square metres on the WGS 84 ellipsoid, whatever the grid's projection and units."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
import rasterio
from affine import Affine
from numpy.typing import NDArray
from rasterio.crs import CRS

from geochange.core.pixels import Bytes, Flags
from geochange.cube.grids.overlap import reproject
from geochange.grid import Grid, Window

Doubles = NDArray[np.float64]

_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.694_379_990_14e-3
_TOLERANCE = 1e-4  # of a typical pixel's area
_MOST_NODES = 20_000
_LARGEST_CELL = 256, 512
_FEWEST_COUNTED = 4096  # pixels in a cell; smaller ones are quicker weighted one by one


@dataclass(frozen=True, eq=False)
class PixelAreas:
    """Areas measured at a lattice of nodes, and interpolated to cells so small that their pixels are alike.

    Every area is a whole multiple of `quantum`, a power of two. So sums are exact in floating point, and do not depend
    on their order or on how a scene is cut into windows.
    """

    shape: tuple[int, int]
    nodes: Doubles
    cell: tuple[int, int]
    quantum: float

    @classmethod
    def of(cls, grid: Grid) -> PixelAreas | None:
        """None if the grid has no place on the Earth."""
        if grid.crs is None or (nodes := _lattice(grid)) is None:
            return None
        shape = grid.height, grid.width
        bits = min(30, 52 - grid.window.size.bit_length())
        quantum = 2.0 ** (math.frexp(nodes.max())[1] - bits)
        return cls(shape, nodes, (_cell_side(nodes, shape, 0), _cell_side(nodes, shape, 1)), quantum)

    def total(self, flags: Flags, window: Window) -> float:
        """The area of the true pixels of `flags`, which covers `window`."""
        if not window.size:
            return 0.0
        areas, rows, cols = self._cells(window)
        running = cv2.integral(flags.view(np.uint8))[np.ix_(rows, cols)]
        counts = np.diff(np.diff(running, axis=0), axis=1)
        return float((areas.ravel() * counts.ravel()).sum())

    def by_value(self, values: Bytes, window: Window, where: Flags | None = None) -> Doubles:
        """The area of each of the 256 values in `values`, which covers `window`, over the true pixels of `where`."""
        if self.cell[0] * self.cell[1] < _FEWEST_COUNTED:
            weights = self.weights(window) if where is None else self.weights(window) * where
            return np.bincount(values.ravel(), weights.ravel(), 256).astype(np.float64)
        (areas, rows, cols), sums = self._cells(window), np.zeros(256)
        for (row, col), area in np.ndenumerate(areas):
            cell = np.s_[rows[row] : rows[row + 1], cols[col] : cols[col + 1]]
            sums += area * count_values(values[cell], None if where is None else where[cell])
        return sums

    def weights(self, window: Window) -> Doubles:
        """The area of each pixel of `window`."""
        areas, rows, cols = self._cells(window)
        return areas.repeat(np.diff(cols), axis=1).repeat(np.diff(rows), axis=0)

    def _cells(self, window: Window) -> tuple[Doubles, NDArray[np.intp], NDArray[np.intp]]:
        """A pixel's area in each cell that `window` touches, and the cells' edges within the window."""
        areas, edges = self.nodes, []
        for axis, (start, stop) in enumerate([(window.top, window.bottom), (window.left, window.right)]):
            side, length, count = self.cell[axis], self.shape[axis], self.nodes.shape[axis]
            lines = np.arange(start - start % side, stop + side, side)
            edges.append(lines.clip(start, stop) - start)
            centres = (lines[:-1] + np.minimum(lines[1:], length) - 1) / 2
            place = centres * (count - 1) / max(length - 1, 1)
            below = np.minimum(place.astype(np.intp), count - 2)
            share = np.expand_dims(place - below, 1 - axis)
            areas = areas.take(below, axis) * (1 - share) + areas.take(below + 1, axis) * share
        return np.rint(areas / self.quantum) * self.quantum, edges[0], edges[1]


def count_values(values: Bytes, where: Flags | None = None) -> Doubles:
    """How often each of the 256 occurs. OpenCV counts in float32, which is exact for a cell."""
    counts = np.zeros(256)
    for cell in Window(0, 0, *values.shape).split(*_LARGEST_CELL):
        part, chosen = values[cell.slices], None if where is None else where[cell.slices].view(np.uint8)
        if chosen is None and not part.any():
            counts[0] += part.size
        else:
            counts += cv2.calcHist([part], [0], chosen, [256], [0, 256]).ravel()
    return counts


def _cell_side(nodes: Doubles, shape: tuple[int, int], axis: int) -> int:
    step = max(shape[axis] - 1, 1) / (nodes.shape[axis] - 1)
    slope = np.abs(np.diff(nodes, axis=axis)).max() / step / nodes.mean()
    side = _LARGEST_CELL[axis]
    while side > 1 and slope * side / 2 > _TOLERANCE:
        side //= 2
    return side


def _lattice(grid: Grid) -> Doubles | None:
    """Pixel areas at even steps from the first pixel to the last, close enough for straight lines between them."""
    counts = [9, 9]
    while (nodes := _measure(grid, *counts)) is not None:
        errors = [
            np.abs(np.diff(nodes, 2, axis)).max() / 8 / nodes.mean() if counts[axis] < 2 * length else 0
            for axis, length in enumerate((grid.height, grid.width))
        ]
        if max(errors) < _TOLERANCE / 10 or 2 * nodes.size > _MOST_NODES:
            break
        counts[int(np.argmax(errors))] = 2 * counts[int(np.argmax(errors))] - 1
    return nodes


def _measure(grid: Grid, height: int, width: int) -> Doubles | None:
    """Cross a pixel's two axes in Earth-centred space, where neither a pole nor the antimeridian is special."""
    cols, rows = np.meshgrid(np.linspace(0.5, grid.width - 0.5, width), np.linspace(0.5, grid.height - 0.5, height))
    reach = 0.25
    cols, rows = np.stack([cols - reach, cols + reach, cols, cols]), np.stack([rows, rows, rows - reach, rows + reach])
    x, y = transformed(grid.transform, cols, rows)
    lon, lat = np.radians(to_degrees(grid, x.ravel(), y.ravel())).reshape(2, *x.shape)
    with np.errstate(invalid="ignore"):
        lat[np.abs(lat) > np.radians(91)] = np.nan  # metres that are labelled as degrees
        normal = _RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * np.sin(lat) ** 2)
        across = normal * np.cos(lat)
        up = normal * (1 - _ECCENTRICITY_SQUARED) * np.sin(lat)
        points = np.stack([across * np.cos(lon), across * np.sin(lon), up], axis=-1)
        areas: Doubles = np.linalg.norm(np.cross(points[1] - points[0], points[3] - points[2]), axis=-1)
    if not (areas > 0).any():
        return None
    if (off_earth := np.isnan(areas)).any():  # the corners of a world map
        from scipy import ndimage

        areas = areas[tuple(ndimage.distance_transform_edt(off_earth, return_distances=False, return_indices=True))]
    return areas / (2 * reach) ** 2


def transformed(transform: Affine, x: Doubles, y: Doubles) -> tuple[Doubles, Doubles]:
    a, b, c, d, e, f = transform.a, transform.b, transform.c, transform.d, transform.e, transform.f
    return a * x + b * y + c, d * x + e * y + f


def to_degrees(grid: Grid, x: Doubles, y: Doubles) -> Doubles:
    """Longitudes and latitudes; NaN off the Earth, and everywhere if the grid's CRS does not lead to any."""
    with rasterio.Env():
        placed = grid.crs and ((crs := CRS.from_user_input(grid.crs)).is_projected or crs.is_geographic)
    return reproject(np.array([x, y]), grid.crs, "EPSG:4326") if placed else np.full((2, len(x)), np.nan)
