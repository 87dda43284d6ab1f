"""Where a date's fill lies on the output grid. Its bands may be stored on several other grids."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from geochange.core.fill import Fill, flagged
from geochange.core.pixels import Flags
from geochange.grid import Window
from geochange.sources.raster import Stored

if TYPE_CHECKING:
    from geochange.cube.reader import BandGroup


def find_fill(
    fill: Fill, bands: Sequence[tuple[BandGroup, Stored, Window]], window: Window, shift: tuple[int, int]
) -> Flags | None:
    """`bands` are each band's group, its stored values and the window of the file that they hold."""
    wider = window.grown(fill.halo)
    groups: dict[tuple[BandGroup, Window], list[Stored]] = defaultdict(list)
    for group, values, held in bands:
        groups[group, held].append(values)

    def where(test: Callable[[Stored], Flags], in_any: bool) -> Flags | None:
        found = []
        for (group, held), stored in groups.items():
            view = group.placement.at(wider)
            there = view.source.clipped(held)
            if (flags := flagged([values[there.within(held)] for values in stored], test, in_any)) is not None:
                found.append(view.touched(flags, there))
            elif not in_any:
                return None
        return reduce(np.logical_or if in_any else np.logical_and, found) if found else None

    flags = fill.find(where, wider.moved(*shift))
    return None if flags is None else flags[window.within(wider)]
