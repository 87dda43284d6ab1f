"""What makes a picture a map: coordinates along its edges, a scale bar and the way north."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator
from pyproj import Geod

from geochange.cube.grids.areas import Doubles, to_degrees, transformed
from geochange.grid import Grid

Mark = tuple[float, str]  # a share of the map's side, and its label

_MOST_TICKS = 5
_LONGEST_BAR = 0.3  # of the map's width


@dataclass(frozen=True)
class MapFrame:
    """`aspect` is width over height, on the ground. `north` is in degrees, clockwise from up.

    A map with no place on the Earth has pixel numbers along its edges, and neither `bar` nor `north`.
    """

    aspect: float
    bottom: list[Mark]
    left: list[Mark]
    bar: Mark | None = None
    north: float | None = None

    @classmethod
    def of(cls, grid: Grid) -> MapFrame:
        along, ellipsoid = np.linspace(0, 1, 101), Geod(ellps="WGS84")

        def degrees(across: Doubles | float, down: Doubles | float) -> Doubles:
            cols, rows = np.broadcast_arrays(np.multiply(across, grid.width), np.multiply(down, grid.height))
            return to_degrees(grid, *transformed(grid.transform, cols, rows))

        # A small cross at the centre gives the scale.
        lon, lat = degrees(np.array([0.5, 0.51, 0.5]), np.array([0.5, 0.5, 0.49]))
        bearings, _, (width, height) = ellipsoid.inv(lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:])
        width, height = 100 * width, 100 * height
        aspect = width / height if width > 0 and height > 0 else grid.width / grid.height
        counts = [max(1, round(_MOST_TICKS * min(ratio, 1))) for ratio in (aspect, 1 / aspect)]
        if not (width > 0 and height > 0):
            sides = (_ticks(along * side, count) for side, count in zip((grid.width, grid.height), counts, strict=True))
            bottom, left = ([(place, f"{value:,.0f}") for place, value in ticks if value % 1 == 0] for ticks in sides)
            return cls(aspect, bottom, left)
        # A mirrored grid turns the other way.
        north = -bearings[1] * math.copysign(1, math.sin(math.radians(bearings[0] - bearings[1])))
        is_sideways = abs(math.sin(math.radians(north))) > math.sqrt(0.5)
        bottom = _graticule(degrees(along, 1.0), counts[0], is_latitude=is_sideways)
        left = _graticule(degrees(0.0, along), counts[1], is_latitude=not is_sideways)
        return cls(aspect, bottom, left, _bar(width), float(north))


def _graticule(edge: Doubles, count: int, *, is_latitude: bool) -> list[Mark]:
    """Where round latitudes, or longitudes, cross an edge that is given as (longitude, latitude) at even steps."""
    values = edge[1] if is_latitude else np.unwrap(edge[0], period=360)
    marks = []
    for place, value in _ticks(values, count):
        value = round(value if is_latitude else (value + 180) % 360 - 180, 8)
        side = "" if value in (0, -180) else ("NS" if is_latitude else "EW")[value < 0]
        marks.append((place, f"{abs(value):.10g}°{side}"))
    return marks


def _ticks(values: Doubles, count: int) -> list[tuple[float, float]]:
    if not np.isfinite(values).any():
        return []
    ticks = []
    for tick in MaxNLocator(count, steps=[1, 2, 5], min_n_ticks=1).tick_values(np.nanmin(values), np.nanmax(values)):
        for step in np.flatnonzero((values[:-1] <= tick) != (values[1:] <= tick))[:1]:
            place = (step + (tick - values[step]) / (values[step + 1] - values[step])) / (len(values) - 1)
            ticks += [(float(place), float(tick))] if np.isfinite(place) else []
    return ticks


def _bar(width: float) -> Mark:
    power = 10.0 ** math.floor(math.log10(_LONGEST_BAR * width))
    metres = max(step * power for step in (1, 2, 5) if step == 1 or step * power <= _LONGEST_BAR * width)
    return metres / width, f"{metres / 1000:,g} km" if metres >= 1000 else f"{metres:g} m"
