"""The ground of a map that was given as examples. A tag records it, so that it is never used to judge that map."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from geochange.core.pixels import Flags

_TAG = "GEOCHANGE_EXAMPLES"


@dataclass(frozen=True)
class ExampleGround:
    """`pixels` are rows and columns of the map, and `polygons` are well-known text in its pixels."""

    pixels: Sequence[Sequence[int]] = ()
    polygons: Sequence[str] = ()

    @classmethod
    def tagged(cls, tags: Mapping[str, str]) -> ExampleGround:
        return cls(**json.loads(tags.get(_TAG, "{}")))

    def tags(self) -> dict[str, str]:
        return {_TAG: json.dumps(vars(self))}

    def holds(self, rows: NDArray[Any], cols: NDArray[Any]) -> Flags:
        """Which of these pixels are on it."""
        clicked = set(map(tuple, self.pixels))
        flags = np.array([pixel in clicked for pixel in zip(rows.tolist(), cols.tolist(), strict=True)], bool)
        if self.polygons:
            centres = shapely.points(cols + 0.5, rows + 0.5)
            flags[shapely.STRtree(centres).query(shapely.from_wkt(self.polygons), "intersects")[1]] = True
        return flags
