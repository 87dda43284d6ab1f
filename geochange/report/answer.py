"""The answer that the report leads with: the legend of its map, and the table by class and zone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from geochange.core.classing import MapClass
from geochange.grid import Grid
from geochange.results import ZoneAreas

MOST_ZONES = 200


@dataclass(frozen=True)
class Answer:
    """`verb` says what happened to the changed ground. `zones` is empty if the job has none."""

    grid: Grid
    classes: Sequence[MapClass]
    zones: ZoneAreas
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

    def colour(self, name: str) -> str:
        return next(f"#{bytes(one.colour).hex()}" for one in self.classes if one.name == name)


def in_words(name: str) -> str:
    """A class's name for a reader. One that has capitals of its own stays as it was typed."""
    return name.replace("_", " ").capitalize() if name.islower() else name


def hectares(square_metres: float) -> str:
    """One unit for a whole table, in which no area rounds to none unless it is."""
    return "0" if not square_metres else "<0.01" if square_metres < 50 else f"{square_metres / 1e4:,.2f}"
