"""Longitudes repeat every 360 degrees: 240 is -120, and a map of the whole world has no left or right end."""

import math

from affine import Affine

from geochange.grid import SAME_PLACE, Grid, Window

TURN = 360.0
_SPARE = 8  # columns repeated at each end of a turned world, for resampling


def is_in_degrees(crs: str | None) -> bool:
    """`crs` is WKT."""
    return str(crs).startswith("GEOG")


def middle_longitude(grid: Grid) -> float:
    return float((grid.transform @ (grid.width / 2, grid.height / 2))[0])


def turns_between(source: Grid, target: Grid) -> Affine:
    """The whole turns that bring the longitudes of `source` nearest to those of `target`."""
    if not (is_in_degrees(source.crs) and is_in_degrees(target.crs)):
        return Affine.identity()
    return Affine.translation(TURN * round((middle_longitude(target) - middle_longitude(source)) / TURN), 0)


def world_width(grid: Grid) -> int | None:
    """The columns in one turn, if the grid goes all round the world. Some repeat their first column at the end."""
    if not is_in_degrees(grid.crs) or grid.transform.b or grid.transform.d:
        return None
    columns = TURN / abs(grid.transform.a)
    return round(columns) if abs(columns - round(columns)) < 10 * SAME_PLACE and round(columns) <= grid.width else None


def world_around(grid: Grid, width: int, column: float) -> Window:
    """The window of one turn, with `column` at its middle. Its columns count on past the grid's ends."""
    left = round(column if math.isfinite(column) else width / 2) - width // 2
    return Window(0, left - _SPARE, grid.height, left + width + _SPARE)
