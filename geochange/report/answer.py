"""The answer that the report leads with: the legend of its map, and the table by class and zone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from geochange.core.classing import MapClass
from geochange.grid import Grid
from geochange.results import ZoneAreas

if TYPE_CHECKING:
    from geochange.cube.grids.features import Placed

MOST_ZONES = 200  # in the table, and drawn on the map
_MOST_NAMED = 25


@dataclass(frozen=True)
class Answer:
    """`verb` says what happened to the changed ground. `zones` is empty if the job has none, and `borders` are
    their polygons on the grid.
    """

    grid: Grid
    classes: Sequence[MapClass]
    zones: ZoneAreas
    borders: Placed | None = None
    verb: str = "changed"

    @property
    def columns(self) -> list[str]:
        """The classes that any zone holds."""
        return [one.name for one in self.classes if any(areas[one.name] for areas in self.zones.values())]

    @property
    def rows(self) -> list[tuple[str, dict[str, float], float]]:
        """The zones with the most change first, each with its areas and its changed area."""
        rows = [
            (zone, areas, sum(areas[one.name] for one in self.classes if one.is_change))
            for zone, areas in self.zones.items()
        ]
        return sorted(rows, key=lambda row: -row[2])[:MOST_ZONES]

    def drawn_zones(self) -> tuple[str, list[tuple[float, float, str]]]:
        """The borders as an SVG path in percent of the map's sides, and the place of each name that has room."""
        if not self.borders or len(np.unique(self.borders.owners)) > MOST_ZONES:
            return "", []
        import shapely

        scaled = shapely.transform(self.borders.polygons, lambda xy: 100 * xy / [self.grid.width, self.grid.height])
        shapes = shapely.simplify(shapely.clip_by_rect(scaled, -1, -1, 101, 101), 0.1)
        rings = shapely.get_rings(shapely.get_parts(shapes[shapely.area(shapes) > 0.05]))
        path = "".join("M" + " ".join(f"{x:.2f},{y:.2f}" for x, y in ring.coords) for ring in rings)
        by_size, names = np.argsort(shapely.area(shapes)), list(self.zones)
        largest = {names[self.borders.owners[n]]: shapes[n] for n in by_size if shapes[n].area > 100}
        places = [(*shape.point_on_surface().coords[0], name) for name, shape in largest.items()]
        return path, places if len(places) <= _MOST_NAMED else []

    def colour(self, name: str) -> str:
        return next(f"#{bytes(one.colour).hex()}" for one in self.classes if one.name == name)


def in_words(name: str) -> str:
    """A class's name for a reader. One that has capitals of its own stays as it was typed."""
    return name.replace("_", " ").capitalize() if name.islower() else name
