"""The pixels and the area of each class, in all and by zone. Areas add exactly, so blocks may come in any order."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from geochange.core.pixels import Bytes, Flags
from geochange.cube.grids.areas import Doubles, PixelAreas, count_values
from geochange.grid import Window

if TYPE_CHECKING:
    from geochange.cube.grids.features import Placed


@dataclass
class Census:
    """Each is by the value of the class map. `zones` is by the zone's number first."""

    pixels: Counter[int] = field(default_factory=Counter)
    areas: Doubles = field(default_factory=lambda: np.zeros(256))
    zones: dict[int, dict[int, float]] = field(default_factory=dict)

    @classmethod
    def of(
        cls, classes: Bytes, outside: Flags | None, block: Window, areas: PixelAreas | None, zones: Placed | None
    ) -> Census:
        """Ground `outside` the map's outline is in no total, but a zone that holds it counts it as unseen."""
        census = cls(Counter({value: int(count) for value, count in enumerate(count_values(classes)) if count}))
        if areas:
            census.areas = areas.by_value(classes, block, None if outside is None else ~outside)
        if areas and zones:
            from geochange.cube.grids.zones import areas_by_zone

            census.zones = areas_by_zone(zones, classes, block, areas)
        return census

    def add(self, other: Census) -> None:
        self.pixels += other.pixels
        self.areas += other.areas
        for number, areas in other.zones.items():
            totals = self.zones.setdefault(number, defaultdict(float))
            for value, area in areas.items():
                totals[value] += area
